#include "client/model/code_map.h"

#include <search.h>
#include <string.h>

#include "base/macros.h"
#include "client/model/location_names.h"

// A variable lies at most this far beyond the code of its file.
#define DATA_MAX_DISTANCE ((uint64_t)4 << 30)

// The locations seen in one file, in the kernel, or in one process's generated code.
struct code_file {
	uint32_t row;
	struct id_map locations; // by offset in a file, else by address
	struct id_map replaced_at; // by address: when the location there stops being right
};

static uint64_t file_key(enum file_kind kind, uint32_t number)
{
	return (uint64_t)kind << 32 | number;
}

static void forget_files(struct code_map *map)
{
	ID_MAP_FOREACH(&map->files, entry) {
		struct code_file *file = entry->pointer;
		id_map_deinit(&file->locations);
		id_map_deinit(&file->replaced_at);
		free(file);
	}
	id_map_deinit(&map->files);
}

void code_map_deinit(struct code_map *map)
{
	forget_files(map);
	address_space_deinit(&map->kernel);
	free(map->jobs.items);
}

void code_map_ask(struct code_map *map, struct name_job job)
{
	job.model_number = map->model_number;
	if (ARRAY_PUSH(&map->jobs, job) < 0)
		map->model->out_of_memory = true;
}

static uint32_t generator_of(struct code_map *map, struct address_space *space)
{
	if (!space->generator) {
		space->generator = ++map->last_generator;
		code_map_ask(map, (struct name_job){ NOTE_GENERATOR, .source = space->generator,
						     .process = space->process });
	}
	return space->generator;
}

static int compare_images(const void *left, const void *right)
{
	const struct image *a = left, *b = right;
	if (a->start != b->start)
		return a->start < b->start ? -1 : 1;
	return (a->id > b->id) - (a->id < b->id);
}

void code_map_remove_image(struct address_space *space, int32_t id)
{
	struct image *image = id_map_get(&space->images, (uint32_t)id);
	if (!image)
		return;
	tdelete(image, &space->by_address, compare_images);
	id_map_remove(&space->images, (uint32_t)id);
	free(image);
}

static bool insert_image(struct address_space *space, struct image image)
{
	code_map_remove_image(space, image.id);
	struct image *kept = malloc(sizeof(*kept));
	if (!kept || id_map_set(&space->images, (uint32_t)image.id, kept) < 0) {
		free(kept);
		return false;
	}
	*kept = image;
	return tsearch(kept, &space->by_address, compare_images);
}

void address_space_deinit(struct address_space *space)
{
	ID_MAP_FOREACH(&space->images, entry) {
		tdelete(entry->pointer, &space->by_address, compare_images);
		free(entry->pointer);
	}
	id_map_deinit(&space->images);
}

void code_map_add_image(struct code_map *map, struct address_space *space,
			const struct profilerd_image_detail *detail,
			const struct system_profiler_image_info *info)
{
	char path[B_PATH_NAME_LENGTH + 1], build_id[2 * PROFILERD_BUILD_ID_MAX + 1] = "";
	snprintf(path, sizeof(path), "%.*s", B_PATH_NAME_LENGTH, info->name);
	for (size_t i = 0; i < MIN(detail->build_id_size, PROFILERD_BUILD_ID_MAX); i++) {
		build_id[2 * i] = "0123456789abcdef"[detail->build_id[i] >> 4];
		build_id[2 * i + 1] = "0123456789abcdef"[detail->build_id[i] & 0xf];
	}
	if (space == &map->kernel && strcmp(path, "[vsyscall]") != 0) {
		map->kernel_image = map->kernel_image ?: info->id;
		return;
	}
	if (jit_is_dump_path(path))
		code_map_ask(map,
			     (struct name_job){ NOTE_JIT_DUMP, .source = generator_of(map, space),
						.text = model_intern_string(map->model, path) });

	bool generated = info->type == B_ADD_ON_IMAGE;
	struct image image = {
		.start = info->text,
		.size = detail->size,
		.file_offset = detail->file_offset,
		.id = info->id,
		.number = generated ? generator_of(map, space) : detail->file,
		.file = { model_intern_string(map->model, generated ? "[jit]" : path),
			  model_intern_string(map->model, build_id),
			  generated ? FILE_GENERATED : FILE_PROGRAM },
	};
	if (!insert_image(space, image))
		map->model->out_of_memory = true;
}

void code_map_clear_space(struct code_map *map, struct address_space *space)
{
	if (space->generator)
		code_map_ask(map,
			     (struct name_job){ NOTE_GENERATOR_ENDED, .source = space->generator });
	address_space_deinit(space);
	space->generator = 0;
}

struct search {
	uint64_t address;
	struct image **before;
};

static int steer_search(const void *key, const void *node)
{
	const struct search *search = key;
	struct image *image = (struct image *)node;
	if (image->start > search->address)
		return -1;
	*search->before = image;
	return search->address - image->start >= image->size;
}

// Returns the last image that starts at or below `address`.
static struct image *image_before(struct address_space *space, uint64_t address)
{
	struct image *before = NULL;
	if (space)
		tfind(&(struct search){ address, &before }, &space->by_address, steer_search);
	return before;
}

static bool image_holds(const struct image *image, uint64_t address)
{
	return image && address - image->start < image->size;
}

static struct code_file *find_file(struct code_map *map, struct file description, uint32_t number)
{
	// A file that cannot be opened is known only by its path.
	uint64_t key = number ? file_key(description.kind, number)
			      : file_key(FILE_UNKNOWN, model_intern_file(map->model, description));
	struct code_file *file = id_map_get(&map->files, key);
	if (file)
		return file;
	if (!(file = calloc(1, sizeof(*file))) || id_map_set(&map->files, key, file) < 0) {
		free(file);
		map->model->out_of_memory = true;
		return NULL;
	}
	file->row = model_intern_file(map->model, description);
	return file;
}

// `job` says how to name it. Without a source there is nothing to ask.
static uint32_t add_location(struct code_map *map, struct code_file *file, struct name_job job)
{
	job.row = model_add_location(map->model, file->row, job.address);
	if (!job.row || id_map_set_number(&file->locations, job.address, job.row) < 0)
		map->model->out_of_memory = true;
	else if (job.source)
		code_map_ask(map, job);
	else
		location_name(map->model, job.row, job.address, job.address,
			      &(struct symbol_frame){ 0 }, 1);
	return job.row;
}

static uint32_t kernel_location(struct code_map *map, struct code_file *kernel, uint64_t address,
				int64_t time)
{
	return (uint32_t)id_map_get_number(&kernel->locations, address)
		       ?: add_location(map, kernel,
				       (struct name_job){ NAME_IN_KERNEL,
							  .source = (uint32_t)map->kernel_image,
							  .address = address, .time = time });
}

static uint32_t user_location(struct code_map *map, const struct address_space *space,
			      struct image *image, uint64_t address, int64_t time)
{
	if (!image_holds(image, address)) {
		if (!map->unknown_location)
			map->unknown_location = model_add_location(map->model, 0, 0);
		return map->unknown_location;
	}
	if (!image->locations && !(image->locations = find_file(map, image->file, image->number)))
		return 0;
	struct code_file *file = image->locations;
	bool generated = image->file.kind == FILE_GENERATED;
	if (!generated)
		address += image->file_offset - image->start;

	int64_t replaced_at = (int64_t)id_map_get_number(&file->replaced_at, address);
	uint32_t known = (uint32_t)id_map_get_number(&file->locations, address);
	if (known && (!replaced_at || time < replaced_at))
		return known;
	id_map_remove(&file->replaced_at, address);
	return add_location(map, file,
			    (struct name_job){ generated ? NAME_GENERATED : NAME_IN_FILE,
					       .source = image->number, .address = address,
					       .time = time, .text = image->file.path,
					       .build_id = image->file.build_id,
					       .process.pid = space ? space->process.pid : 0 });
}

uint32_t code_map_stack(struct code_map *map, struct address_space *space,
			const struct raw_stack *raw)
{
	struct stack stack = { .end = (uint8_t)MIN(raw->end, PROFILERD_STACK_UNSUPPORTED) };
	if (!raw->count)
		return stack.end ? model_intern_stack(map->model, stack) : 0;

	size_t at = raw->count;
	for (struct image *image = NULL; at > raw->kernel_frames; at--) {
		uint64_t address = raw->frames[at - 1] - (at - 1 > raw->kernel_frames);
		if (!image_holds(image, address))
			image = image_before(space, address);
		if (!image_holds(image, address))
			image = image_before(&map->kernel, address);
		stack.location = user_location(map, space, image, address, raw->time);
		stack.caller = model_intern_stack(map->model, stack);
	}
	struct file description = { "[kernel]", "", FILE_KERNEL };
	struct code_file *kernel = at ? find_file(map, description, 1) : NULL;
	for (; kernel && at; at--) {
		stack.location =
			kernel_location(map, kernel, raw->frames[at - 1] - (at > 1), raw->time);
		stack.caller = model_intern_stack(map->model, stack);
	}
	return stack.caller;
}

void code_map_name_futex(struct code_map *map, struct address_space *space, uint32_t wait_object)
{
	uint64_t address = map->model->wait_objects.items[wait_object].address;
	const struct image *image = image_before(space, address);
	if (image && image->number && image->file.kind == FILE_PROGRAM &&
	    address - image->start < DATA_MAX_DISTANCE)
		code_map_ask(map, (struct name_job){ NAME_VARIABLE, wait_object, image->number,
						     image->file_offset, address - image->start,
						     .text = image->file.path,
						     .build_id = image->file.build_id,
						     .process.pid = space->process.pid });
}

static void apply(struct code_map *map, const struct name_answer *answer)
{
	struct model *model = map->model;
	if (answer->kind == ANSWER_LOCATION) {
		location_name(model, answer->row, answer->address, answer->start, answer->frames,
			      answer->frame_count);
	} else if (answer->kind == ANSWER_VARIABLE) {
		model->wait_objects.items[answer->row].name =
			model_intern_string(model, answer->frames[0].function);
		model_note_change(model, MODEL_WAIT_OBJECTS, answer->row);
	} else {
		struct code_file *file =
			id_map_get(&map->files, file_key(FILE_GENERATED, answer->source));
		if (file && id_map_get_number(&file->locations, answer->address) == answer->row &&
		    id_map_set_number(&file->replaced_at, answer->address,
				      (uint64_t)answer->until) < 0)
			model->out_of_memory = true;
	}
}

void code_map_apply(struct code_map *map, name_answer_list *answers)
{
	for (size_t i = 0; i < answers->count; i++) {
		if (answers->items[i].model_number == map->model_number)
			apply(map, &answers->items[i]);
		free(answers->items[i].frames);
	}
	answers->count = 0;
}

void code_map_move(struct code_map *map, struct model *model)
{
	forget_files(map);
	map->model = model;
	map->model_number++;
	map->unknown_location = 0;
	code_map_ask(map, (struct name_job){ NOTE_NEW_MODEL });
	code_map_move_space(map, &map->kernel);
}

void code_map_move_space(struct code_map *map, struct address_space *space)
{
	ID_MAP_FOREACH(&space->images, entry) {
		struct image *image = entry->pointer;
		image->file.path = model_intern_string(map->model, image->file.path);
		image->file.build_id = model_intern_string(map->model, image->file.build_id);
		image->locations = NULL;
	}
}
