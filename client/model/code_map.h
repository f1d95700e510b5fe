// Turns a stream's addresses into a model's locations and stacks. It follows each process's
// images, asks for the name of each new location, and applies the answers.
#pragma once

#include "client/model/model.h"
#include "client/model/name_jobs.h"

struct image {
	uint64_t start, size, file_offset;
	int32_t id;
	uint32_t number; // the daemon's for its file, or 0
	struct file file; // The strings are the model's.
	struct code_file *locations; // found when it is first needed
};

// The code of one process. Zeroed, it has none.
struct address_space {
	struct jit_process process;
	struct id_map images; // by id; it owns them
	void *by_address; // a tree of the same, for tsearch()
	uint32_t generator; // not 0 once it has generated code
};

// The caller sets `model`, and zeroes the rest. Failures show in model->out_of_memory.
struct code_map {
	struct model *model;
	name_job_list jobs; // for the caller to pass on

	struct address_space kernel;
	int32_t kernel_image;
	struct id_map files; // struct code_file
	uint32_t last_generator, model_number, unknown_location;
};

struct raw_stack {
	const profilerd_address *frames; // leaf first
	size_t count, kernel_frames;
	uint16_t end;
	int64_t time; // CLOCK_MONOTONIC
};

void code_map_deinit(struct code_map *map);

void code_map_add_image(struct code_map *map, struct address_space *space,
			const struct profilerd_image_detail *detail,
			const struct system_profiler_image_info *info);
void code_map_remove_image(struct address_space *space, int32_t id);
void address_space_deinit(struct address_space *space);
void code_map_clear_space(struct code_map *map, struct address_space *space);

// `space` can be NULL.
uint32_t code_map_stack(struct code_map *map, struct address_space *space,
			const struct raw_stack *raw);

// Names a futex after the global variable that holds it, if there is one.
void code_map_name_futex(struct code_map *map, struct address_space *space, uint32_t wait_object);

void code_map_ask(struct code_map *map, struct name_job job);
void code_map_apply(struct code_map *map, name_answer_list *answers); // Empties the list.

// Goes on in another model, once no job is under way. Then move each space, while the old one
// lasts.
void code_map_move(struct code_map *map, struct model *model);
void code_map_move_space(struct code_map *map, struct address_space *space);
