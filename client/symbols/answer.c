#include "client/symbols/answer.h"

#include <stdlib.h>
#include <string.h>

#include "base/macros.h"
#include "base/text.h"

static char *clean_copy(const char *text)
{
	if (!text || !text[0])
		return NULL;
	size_t length = strnlen(text, SYMBOL_NAME_MAX);
	size_t size = MIN(TEXT_CLEAN_SIZE(length), SYMBOL_NAME_MAX + 1);
	char *copy = malloc(size);
	if (copy)
		text_clean(copy, size, text, length, TEXT_UTF8);
	return copy;
}

static void drop_last_frame(struct symbol *symbol)
{
	struct symbol_frame *frame = &symbol->frames[--symbol->frame_count];
	free((char *)frame->function);
	free((char *)frame->source_file);
}

void answer_deinit(struct answer *answer)
{
	while (answer->symbol.frame_count)
		drop_last_frame(&answer->symbol);
}

void answer_begin(struct answer *answer, uint64_t start)
{
	answer_deinit(answer);
	answer->symbol.start = start;
	answer->symbol.module = NULL;
}

void answer_add_frame(struct answer *answer, const char *function, const char *source_file,
		      uint32_t line)
{
	struct symbol *symbol = &answer->symbol;
	size_t count = symbol->frame_count;
	// Only the outermost frame may lack a name.
	if (count == SYMBOL_FRAMES_MAX || (count && !symbol->frames[count - 1].function))
		drop_last_frame(symbol);
	char *source_copy = clean_copy(source_file);
	symbol->frames[symbol->frame_count++] = (struct symbol_frame){
		.function = clean_copy(function),
		.source_file = source_copy,
		.line = source_copy ? line : 0,
	};
}

void answer_name_function(struct answer *answer, const char *function)
{
	answer_finish(answer);
	struct symbol_frame *frame = &answer->symbol.frames[answer->symbol.frame_count - 1];
	free((char *)frame->function);
	frame->function = clean_copy(function);
}

const struct symbol *answer_finish(struct answer *answer)
{
	if (!answer->symbol.frame_count)
		answer_add_frame(answer, NULL, NULL, 0);
	return &answer->symbol;
}
