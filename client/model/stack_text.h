// Turns a stack into its frames, or into folded text.
#pragma once

#include "client/model/model.h"

// Start with { 0 } and reuse it. Its owner frees `items`.
typedef ARRAY(struct frame) frame_list;
typedef ARRAY(char) text_buffer;

// Replaces `frames` with those of `stack`, outermost first, inlined calls included.
// Returns 0 or -ENOMEM.
int stack_expand(const struct model *model, uint32_t stack, frame_list *frames);

// Replaces `text` with "outermost;...;leaf" and a NUL, which `count` leaves out. Kernel frames end
// in "_[k]", and a stack that is not whole begins with "[truncated]". Stack 0 gives "".
// Returns 0 or -ENOMEM.
int stack_fold(const struct model *model, uint32_t stack, text_buffer *text);

// Appends a name as one field of a folded line: printable, and with ':' for ';'.
int folded_append_name(text_buffer *text, const char *name);
