// The part of a stack that its program's author would recognise.
#pragma once

#include "base/text.h"
#include "client/model/stack_text.h"

// Replaces `frames` with the stack's user frames, outermost first. A stack that never leaves the
// kernel keeps its kernel frames.
void call_path_user(const struct model *model, uint32_t stack, frame_list *frames);

// The same, less the standard libraries' start-up code and insides: the path begins with main() or
// a thread's function, and ends with the library function that the program called.
void call_path_own(const struct model *model, uint32_t stack, frame_list *frames);

// Returns the program's own function that is nearest to the leaf, or 0. It overwrites `frames`.
uint32_t call_path_innermost_own(const struct model *model, uint32_t stack, frame_list *frames);

// Whether it is start-up code, or from the standard library of C++ or Rust, which is compiled into
// programs.
bool function_is_standard(const struct function *function);

static inline const char *frame_name(const struct model *model, const struct frame *frame)
{
	return model->functions.items[frame->function].name;
}

// The file's name without its directory.
const char *file_short_name(const struct model *model, uint32_t file);
