#include "client/symbols/go_frames.h"

#include "base/go_elf.h"

#define INLINE_DEPTH_MAX 256

void go_frames_load(struct go_frames *frames, struct elf_file *file)
{
	go_elf_load(&frames->table, file);
	if (frames->table.function_data)
		frames->function_data = elf_file_read_from(file, frames->table.function_data);
}

void go_frames_deinit(struct go_frames *frames)
{
	go_table_deinit(&frames->table);
	bytes_free(&frames->function_data);
}

bool go_frames_lookup(const struct go_frames *frames, uint64_t address, struct answer *answer)
{
	const struct go_table *table = &frames->table;
	struct go_function function;
	if (!go_table_find(table, address, &function))
		return false;
	answer->symbol.start = function.entry;
	for (int depth = 0;; depth++) {
		struct go_inlined_call call;
		bool is_inlined = depth < INLINE_DEPTH_MAX &&
				  go_table_inlined_call(table, &frames->function_data, &function,
							address, &call);
		struct go_place place = go_table_place(table, &function, address);
		answer_add_frame(answer, is_inlined ? call.name : function.name, place.file,
				 place.line);
		if (!is_inlined)
			return true;
		address = call.caller_address;
	}
}
