#include "client/model/stack_text.h"

#include <string.h>

#include "base/text.h"

static const struct location *location_of(const struct model *model, uint32_t stack)
{
	return &model->locations.items[model->stacks.items[stack].location];
}

int stack_expand(const struct model *model, uint32_t stack, frame_list *frames)
{
	const struct stack *stacks = model->stacks.items;
	size_t count = 0;
	for (uint32_t at = stack; stacks[at].location; at = stacks[at].caller)
		count += location_of(model, at)->frame_count;
	if (ARRAY_RESERVE(frames, count) < 0)
		return -ENOMEM;

	frames->count = count;
	for (uint32_t at = stack; count; at = stacks[at].caller) {
		const struct location *location = location_of(model, at);
		for (size_t i = location->frame_count; i-- && count;)
			frames->items[--count] = model->frames.items[location->first_frame + i];
	}
	return 0;
}

static int append(text_buffer *text, const char *piece)
{
	size_t length = strlen(piece);
	if (ARRAY_RESERVE(text, text->count + length + 1) < 0)
		return -ENOMEM;
	memcpy(text->items + text->count, piece, length + 1);
	text->count += length;
	return 0;
}

int folded_append_name(text_buffer *text, const char *name)
{
	size_t length = strlen(name);
	if (ARRAY_RESERVE(text, text->count + TEXT_CLEAN_SIZE(length)) < 0)
		return -ENOMEM;
	char *field = text->items + text->count;
	text->count += text_clean(field, TEXT_CLEAN_SIZE(length), name, length, TEXT_PRINTABLE);
	while ((field = strchr(field, ';')))
		*field = ':';
	return 0;
}

int stack_fold(const struct model *model, uint32_t stack, text_buffer *text)
{
	AUTO(array_cleanup) frame_list frames = { 0 };
	bool whole = model->stacks.items[stack].end == PROFILERD_STACK_WHOLE;
	text->count = 0;
	if (stack_expand(model, stack, &frames) < 0 || append(text, whole ? "" : "[truncated]") < 0)
		return -ENOMEM;

	for (size_t i = 0; i < frames.count; i++) {
		uint32_t function = frames.items[i].function;
		if (append(text, text->count ? ";" : "") < 0 ||
		    folded_append_name(text, model->functions.items[function].name) < 0 ||
		    append(text, model_function_in_kernel(model, function) ? "_[k]" : "") < 0)
			return -ENOMEM;
	}
	return 0;
}
