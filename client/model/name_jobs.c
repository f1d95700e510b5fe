#include "client/model/name_jobs.h"

#include <stdlib.h>
#include <string.h>

static const char *copy_text(char **room, const char *text)
{
	char *copy = *room;
	if (text)
		*room = stpcpy(copy, text) + 1;
	return text ? copy : NULL;
}

void name_answer_add(name_answer_list *answers, struct name_answer answer,
		     const struct symbol_frame *frames)
{
	size_t size = answer.frame_count * sizeof(*frames) + 1;
	for (size_t i = 0; i < answer.frame_count; i++)
		size += strlen(frames[i].function ?: "") + strlen(frames[i].source_file ?: "") + 2;
	if (!(answer.frames = malloc(size)))
		return;
	char *room = (char *)(answer.frames + answer.frame_count);
	for (size_t i = 0; i < answer.frame_count; i++) {
		answer.frames[i].function = copy_text(&room, frames[i].function);
		answer.frames[i].source_file = copy_text(&room, frames[i].source_file);
		answer.frames[i].line = frames[i].line;
	}
	if (ARRAY_PUSH(answers, answer) < 0)
		free(answer.frames);
}

void name_answer_add_location(name_answer_list *answers, const struct name_job *job,
			      uint64_t address, const struct symbol *symbol)
{
	name_answer_add(answers,
			(struct name_answer){ ANSWER_LOCATION, job->model_number, job->row,
					      .address = address, .start = symbol->start,
					      .frame_count = symbol->frame_count },
			symbol->frames);
}
