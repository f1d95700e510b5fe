#include "client/import/folded_stacks.h"

#include "client/analysis/call_tree.h"

#define NAME_BYTES_MAX (64 * KIB)
#define FRAMES_MAX 65536

void folded_stacks_deinit(struct folded_stacks *folded)
{
	id_map_deinit(&folded->threads);
	id_map_deinit(&folded->locations);
	free(folded->name.items);
}

static const char *intern(struct folded_stacks *folded, struct span span)
{
	char *text = ARRAY_AT(&folded->name, length_of(span)) - length_of(span);
	memcpy(text, span.start, length_of(span));
	text[length_of(span)] = '\0';
	return model_intern_string(folded->model, text);
}

static uint32_t thread_named(struct folded_stacks *folded, const char *name)
{
	struct model *model = folded->model;
	uint32_t thread = (uint32_t)id_map_get_number(&folded->threads, (uintptr_t)name);
	if (thread)
		return thread;
	int32_t id = (int32_t)model->threads.count;
	struct team team = { .pid = id,
			     .flags = PROFILERD_TASK_PRESENT,
			     .exit_code = -1,
			     .start_time = FOLDED_START_TIME,
			     .end_time = TIME_NEVER,
			     .name = name };
	thread = model_put_thread(model, (struct thread){ 0, id, id, model_put_team(model, team),
							  team.flags, FOLDED_START_TIME, TIME_NEVER,
							  name });
	must(id_map_set_number(&folded->threads, (uintptr_t)name, thread));
	return thread;
}

// Knows our own marks: "_[k]" for the kernel, and "libc.so.6+0x891f0" for a frame without a symbol.
static uint32_t add_location(struct folded_stacks *folded, const char *text)
{
	struct model *model = folded->model;
	struct span name = { text, text + strlen(text) };
	struct file file = { "[imported]", .kind = FILE_PROGRAM };
	if (length_of(name) > 4 && strcmp(name.end - 4, "_[k]") == 0) {
		name.end -= 4;
		file = (struct file){ "[kernel]", .kind = FILE_KERNEL };
	}
	struct function function = { intern(folded, name) };
	const char *offset = strstr(function.name, "+0x");
	function.named = !offset || offset[3 + strspn(offset + 3, "0123456789abcdef")];
	if (!function.named && offset > function.name && file.kind == FILE_PROGRAM)
		file.path = intern(folded, (struct span){ function.name, offset });
	function.file = model_intern_file(model, file);
	struct frame frame = { model_intern_function(model, function) };
	return model_intern_location(model, function.file, 0, &frame, 1);
}

static uint32_t location_named(struct folded_stacks *folded, const char *name)
{
	uint32_t location = (uint32_t)id_map_get_number(&folded->locations, (uintptr_t)name);
	if (!location) {
		location = add_location(folded, name);
		must(id_map_set_number(&folded->locations, (uintptr_t)name, location));
	}
	return location;
}

uint32_t folded_thread(struct folded_stacks *folded, struct span name)
{
	name = trimmed(name);
	if (length_of(name) > NAME_BYTES_MAX)
		return 0;
	return thread_named(folded, length_of(name) ? intern(folded, name) : "[unknown]");
}

bool folded_stack(struct folded_stacks *folded, struct span frames, uint32_t *stack_ret)
{
	uint32_t stack = 0;
	uint8_t end = PROFILERD_STACK_WHOLE;
	for (size_t depth = 0; length_of(frames); depth++) {
		struct span field = trimmed(take_until(&frames, ';'));
		if (length_of(field) > NAME_BYTES_MAX || depth == FRAMES_MAX)
			return false;
		const char *name = intern(folded, field);
		if (depth == 0 && strcmp(name, mark_name(MARK_TRUNCATED)) == 0)
			end = PROFILERD_STACK_NO_RULES;
		else if (*name)
			stack = model_intern_stack(
				folded->model,
				(struct stack){ stack, location_named(folded, name), end });
	}
	if (!stack && end != PROFILERD_STACK_WHOLE)
		stack = model_intern_stack(folded->model, (struct stack){ .end = end });
	*stack_ret = stack;
	return true;
}
