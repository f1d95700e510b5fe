#include "client/analysis/call_path.h"

#include <string.h>

#include "client/analysis/keyed.h"

const char *file_short_name(const struct model *model, uint32_t file)
{
	return path_short_name(model->files.items[file].path);
}

void call_path_user(const struct model *model, uint32_t stack, frame_list *frames)
{
	must(stack_expand(model, stack, frames));
	size_t count = frames->count;
	while (count && model_function_in_kernel(model, frames->items[count - 1].function))
		count--;
	if (count)
		frames->count = count;
}

static bool starts_with_any(const char *text, const char *const *prefixes)
{
	while (*prefixes && strncmp(text, *prefixes, strlen(*prefixes)) != 0)
		prefixes++;
	return *prefixes != NULL;
}

bool function_is_standard(const struct function *function)
{
	static const char *const spaces[] = {
		"std::",	 "__gnu_cxx::",	 "__gthread", "core::", "alloc::",
		"__libc_start_", "start_thread", "__clone",   "clone3", NULL
	};
	// A template's name begins with its return type.
	const char *name = function->name + (*function->name == '<');
	const char *start = name + strcspn(name, "<(");
	while (start > name && start[-1] != ' ')
		start--;
	return starts_with_any(start, spaces);
}

static bool is_plumbing(const struct model *model, const struct frame *frame)
{
	static const char *const libraries[] = { "libc.so",   "libc-2",	 "libpthread",
						 "ld-linux",  "ld-musl", "libsystem_",
						 "libstdc++", "[vdso]",	 NULL };
	static const char *const scheduler[] = { "schedule",	  "__schedule", "io_schedule",
						 "bpf_",	  "__bpf_",	"__traceiter_",
						 "ret_from_fork", NULL };
	const struct function *function = &model->functions.items[frame->function];
	if (model_function_in_kernel(model, frame->function))
		return starts_with_any(function->name, scheduler);
	return function_is_standard(function) ||
	       starts_with_any(file_short_name(model, function->file), libraries);
}

void call_path_own(const struct model *model, uint32_t stack, frame_list *frames)
{
	call_path_user(model, stack, frames);
	if (!frames->count)
		return;
	struct frame *items = frames->items;
	size_t end = frames->count;
	while (end && is_plumbing(model, &items[end - 1]))
		end--;
	if (!end)
		return;
	bool in_kernel = model_function_in_kernel(model, items[end - 1].function);

	// The entry point is in the program itself, but it calls the library straight away.
	size_t first = end > 2 && is_plumbing(model, &items[1]);
	while (is_plumbing(model, &items[first]))
		first++;
	frames->count = MIN(end + !in_kernel, frames->count) - first;
	memmove(items, items + first, frames->count * sizeof(*items));
}

uint32_t call_path_innermost_own(const struct model *model, uint32_t stack, frame_list *frames)
{
	call_path_own(model, stack, frames);
	if (!frames->count)
		return 0;
	const struct frame *last = &frames->items[frames->count - 1];
	return last[frames->count > 1 && is_plumbing(model, last) ? -1 : 0].function;
}
