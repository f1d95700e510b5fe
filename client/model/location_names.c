#include "client/model/location_names.h"

#include "base/range_table.h"
#include "client/symbols/hex.h"
#include "client/symbols/process_files.h"

void location_name(struct model *model, uint32_t location, uint64_t address, uint64_t start,
		   const struct symbol_frame *innermost_first, size_t count)
{
	uint32_t file = model->locations.items[location].file;
	struct frame frames[SYMBOL_FRAMES_MAX];
	for (size_t i = 0; i < count; i++) {
		const struct symbol_frame *from = &innermost_first[count - 1 - i];
		struct function function = { from->function, file, true };
		frames[i] = (struct frame){
			function.name ? model_intern_function(model, function)
				      : model_intern_nameless_function(model, file, start),
			model_intern_source(model, from->source_file),
			from->line,
		};
	}
	model_name_location(model, location, address, frames, count);
}

static struct symbol_file *open_by_build_id(struct symbolizer *symbolizer, const struct file *file)
{
	uint8_t id[PROFILERD_BUILD_ID_MAX];
	size_t size = hex_parse_bytes(file->build_id, id, sizeof(id));
	// The program itself may still be there, and know where its debug file is.
	AUTO_CLOSE int root = process_root_open(0);
	struct symbol_file_origin origin = { .fd = size ? process_file_open(root, file->path) : -1,
					     .path = file->path,
					     .build_id = id,
					     .build_id_size = size };
	return symbol_file_open(symbolizer, &origin);
}

static void name_again(struct model *model, uint32_t id, struct symbol_file *file,
		       struct naming_result *result)
{
	const struct location *location = &model->locations.items[id];
	const struct frame *frames = &model->frames.items[location->first_frame];
	bool had_name = model->functions.items[frames[0].function].named;
	bool had_line = frames[location->frame_count - 1].line;
	if (had_name && had_line)
		return;
	const struct symbol *symbol = symbol_file_lookup(file, location->address);
	bool has_name = symbol->frames[symbol->frame_count - 1].function;
	bool gains_line = has_name && !had_line && symbol->frames[0].line;
	result->unnamed += !had_name && !has_name;
	result->gained_names += !had_name && has_name;
	result->gained_lines += gains_line;
	if (gains_line || (has_name && !had_name))
		location_name(model, id, location->address, symbol->start, symbol->frames,
			      symbol->frame_count);
}

int locations_name_again(struct model *model, struct symbolizer *symbolizer,
			 struct naming_result *results)
{
	// One file at a time, since debug files are large.
	AUTO(range_table_deinit) struct range_table by_file = { 0 };
	if (ARRAY_RESERVE(&by_file.ranges, model->locations.count) < 0)
		return -ENOMEM;
	for (uint32_t id = 1; id < model->locations.count; id++) {
		uint32_t file = model->locations.items[id].file;
		if (model->files.items[file].kind == FILE_PROGRAM)
			range_table_add(&by_file, (struct range){ .start = file, .value = id });
	}
	range_table_sort(&by_file);

	const struct range *entries = by_file.ranges.items;
	for (size_t i = 0; i < by_file.ranges.count;) {
		uint64_t row = entries[i].start;
		struct symbol_file *file = open_by_build_id(symbolizer, &model->files.items[row]);
		if (!file)
			return -ENOMEM;
		for (; i < by_file.ranges.count && entries[i].start == row; i++)
			name_again(model, (uint32_t)entries[i].value, file, &results[row]);
		symbol_file_close(file);
	}
	return model->out_of_memory ? -ENOMEM : 0;
}
