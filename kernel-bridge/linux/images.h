// Keeps each wanted process's images in step with its executable mappings. A function that returns
// false has started errands to open files, and must be called again after them.
#pragma once

#include "kernel-bridge/linux/mapping.h"
#include "kernel-bridge/linux/task.h"

struct capture;

int images_add_kernel(struct capture *capture); // Returns 0 or -ENOMEM.

// Starts or stops tracking, by what is wanted of the process.
void images_review(struct capture *capture, struct process *process);
// Stops tracking, and drops the images without events.
void images_discard(struct capture *capture, struct process *process);
void images_inherit(struct capture *capture, struct process *process,
		    const struct process *creator);

bool images_handle_mapping(struct capture *capture, struct process *process,
			   const struct mapping *mapping);

// The kernel maps a new program before it reports the exec, so those mappings wait for that.
void images_begin_exec(struct process *process);
bool images_prepare_program(struct capture *capture, struct process *process);
void images_begin_program(struct capture *capture, struct process *process);
void images_end_exec(struct process *process);

// Nothing reports an unmapping, but it changes the process's count of executable pages.
void images_check_size(struct capture *capture, struct process *process, uint64_t executable_pages);
void images_reread(struct capture *capture, struct process *process);
