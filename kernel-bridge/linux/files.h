// The ELF files behind mappings: opened once, and kept for a while after their last image.
// Each has its unwind rules loaded when a stack first needs them.
#pragma once

#include <sys/stat.h>

#include "kernel-bridge/bridge.h"
#include "kernel-bridge/linux/mapping.h"
#include "kernel-bridge/linux/task.h"
#include "kernel-bridge/linux/unwind/unwind.h"

#define FILE_RETENTION_NS (10 * NS_PER_S)

struct capture;

struct files {
	struct id_map by_number, by_contents;
	struct id_map aliases; // by what a mapping says of its file
	uint32_t last_number;
	struct image_file *vdso, *kernel;
};

enum file_answer {
	FILE_FOUND,
	FILE_OPENING, // ask again after the errand that this started
	FILE_LATE, // still opening, but the stream cannot wait; images_reread() follows
	FILE_NOT_ELF,
	FILE_UNREADABLE,
};

int files_init(struct files *files, struct error *err);
void files_deinit(struct files *files);

enum file_answer files_find(struct capture *capture, const struct process *process,
			    const struct mapping *mapping, struct image_file **file_ret);

// Both accept NULL.
void file_hold(struct image_file *file);
void file_release(struct image_file *file, int64_t now);

// UNWIND_PENDING means: ask again after the errand that this started.
enum unwind_code_kind files_rules(struct capture *capture, struct image_file *file,
				  struct unwind_rules **rules_ret);

// Closes files that nothing has used for a while. Returns true if any is left to close later.
bool files_tidy(struct capture *capture, int64_t now);
