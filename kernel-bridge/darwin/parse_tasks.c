// The records of threads, processes and images, with the strings that belong to them.
#include <string.h>

#include "base/cleanup.h"
#include "kernel-bridge/darwin/parser.h"

void kd_parser_forget_programs(struct kd_parser *parser)
{
	id_map_free_all(&parser->programs);
}

static void *copy_with_nul(const void *bytes, size_t size)
{
	char *copy = calloc(1, size + 1);
	return copy && size ? memcpy(copy, bytes, size) : copy;
}

static void keep_program(struct kd_parser *parser, struct kd_process *process)
{
	struct kd_process *earlier = id_map_get(&parser->programs, (uint32_t)process->pid);
	bool is_kept = id_map_set(&parser->programs, (uint32_t)process->pid, process) == 0;
	free(is_kept ? earlier : process);
}

void kd_parser_take_finding(struct kd_parser *parser, enum kd_finding_type type, const void *bytes,
			    size_t size)
{
	if (type >= KD_FINDING_TYPES || size < kd_finding_size(type))
		return;
	void *copy = copy_with_nul(bytes, MIN(size, kd_finding_size(type) + KD_ARGS_SIZE));
	if (copy && type == KD_FOUND_PROGRAM) {
		keep_program(parser, copy);
		return;
	}
	struct kd_fact *fact = copy ? kd_parser_add(parser, KD_FACT_FINDING) : NULL;
	if (!fact) {
		parser->skipped += !copy;
		free(copy);
		return;
	}
	fact->id = type;
	fact->data = copy;
	// A survey does not say who has each CPU, and the next record from there will.
	for (uint32_t i = 0; type == KD_FOUND_SURVEY_ENDED && i < parser->cpu_count; i++)
		parser->cpus[i].has_told_thread = false;
}

static void on_new_thread(struct kd_parser *parser, struct kd_trail *trail,
			  const struct kd_record *record)
{
	if (!record->args[0] || record->args[1] > KD_MAX_PID)
		return;
	struct kd_fact *fact = kd_parser_add_at(parser, KD_FACT_NEW_THREAD, record);
	if (!fact)
		return;
	fact->tid = record->args[0];
	fact->created.creator = record->tid;
	fact->created.pid = (int32_t)record->args[1];
	trail->unnamed = parser->facts.added;
}

static void on_exec(struct kd_parser *parser, struct kd_trail *trail,
		    const struct kd_record *record)
{
	if (record->args[0] > KD_MAX_PID)
		return;
	struct kd_fact *fact = kd_parser_add_at(parser, KD_FACT_EXEC, record);
	if (!fact)
		return;
	struct kd_process blank = { .pid = (int32_t)record->args[0] };
	const struct kd_process *found = id_map_get(&parser->programs, record->args[0]);
	fact->args[0] = found != NULL;
	fact->data = copy_with_nul(found ?: &blank,
				   sizeof(blank) + (found ? strlen(kd_process_args(found)) : 0));
	trail->unnamed = parser->facts.added;
}

static void on_process_name(struct kd_parser *parser, struct kd_trail *trail,
			    enum kd_fact_kind kind, const struct kd_record *record)
{
	struct kd_fact *fact = kd_facts_find(&parser->facts, TAKE(trail->unnamed, 0));
	if (!fact || fact->kind != kind)
		return;
	if (kind == KD_FACT_NEW_THREAD) {
		fact->data = copy_with_nul(record->args, KD_NAME_SIZE);
		return;
	}
	struct kd_process *process = fact->data;
	if (!process)
		return;
	// By the time that it was asked, the process may have been running yet another program.
	if (strncmp(process->name, (const char *)record->args, KD_SHORT_NAME_LENGTH) != 0)
		*(char *)kd_process_args(process) = '\0';
	memcpy(process->name, record->args, KD_NAME_SIZE);
}

// A thread refers only to its own last string, so no other process can supply or change that.
static void on_string(struct kd_trail *trail, const struct kd_record *record)
{
	size_t skipped = 0;
	if (record->id & KD_START) {
		trail->text_id = record->args[1];
		trail->text_length = 0;
		skipped = 2;
	}
	if (!trail->text && !(trail->text = malloc(KD_PATH_SIZE)))
		return;
	size_t length = MIN(sizeof(record->args) - skipped * sizeof(uint64_t),
			    KD_PATH_SIZE - 1 - trail->text_length);
	memcpy(trail->text + trail->text_length, &record->args[skipped], length);
	trail->text_length += length;
}

static void on_image(struct kd_parser *parser, struct kd_trail *trail,
		     const struct kd_record *record)
{
	// A library in the shared cache has no file system, and the cache's image stands for it.
	trail->image = 0;
	if (record->id == KD_IMAGE_MAPPED && !record->args[3])
		return;
	struct kd_fact *fact = kd_parser_add_at(parser, KD_FACT_IMAGE, record);
	struct kd_region *region = fact ? calloc(1, sizeof(*region)) : NULL;
	if (!region)
		return;
	memcpy(region->uuid, record->args, KD_UUID_SIZE);
	region->start = record->args[2];
	region->device = (uint32_t)record->args[3];
	fact->id = record->id;
	fact->data = region;
	trail->image = parser->facts.added;
}

static void on_image_file(struct kd_parser *parser, struct kd_trail *trail,
			  const struct kd_record *record)
{
	struct kd_fact *fact = kd_facts_find(&parser->facts, TAKE(trail->image, 0));
	AUTO_FREE char *text = TAKE_PTR(trail->text);
	size_t length = TAKE(trail->text_length, 0);
	if (!fact)
		return;
	struct kd_region *region = fact->data;
	region->inode = record->args[0];
	if (text && record->args[1] == trail->text_id)
		memcpy(region->path, text, length);
}

static void on_thread_gone(struct kd_parser *parser, const struct kd_record *record)
{
	struct kd_fact *fact = kd_parser_add_at(parser, KD_FACT_THREAD_GONE, record);
	if (fact)
		fact->tid = record->args[0];
	kd_parser_forget_thread(parser, record->args[0]);
}

static void parse_with_trail(struct kd_parser *parser, struct kd_trail *trail,
			     const struct kd_record *record)
{
	switch (KD_EVENT(record->id)) {
	case KD_NEW_THREAD:
		on_new_thread(parser, trail, record);
		break;
	case KD_NEW_THREAD_NAME:
		on_process_name(parser, trail, KD_FACT_NEW_THREAD, record);
		break;
	case KD_EXEC:
		on_exec(parser, trail, record);
		break;
	case KD_EXEC_NAME:
		on_process_name(parser, trail, KD_FACT_EXEC, record);
		break;
	case KD_STRING:
		on_string(trail, record);
		break;
	case KD_IMAGE_MAPPED:
	case KD_IMAGE_UNMAPPED:
	case KD_SHARED_CACHE:
		on_image(parser, trail, record);
		break;
	case KD_IMAGE_FILE:
		on_image_file(parser, trail, record);
		break;
	default:
		break;
	}
}

void kd_parse_task_record(struct kd_parser *parser, const struct kd_record *record)
{
	if (KD_EVENT(record->id) == KD_EVENTS_LOST) {
		kd_parser_restart(parser);
		kd_parser_add_at(parser, KD_FACT_LOST, record);
	} else if (record->id == KD_THREAD_GONE) {
		on_thread_gone(parser, record);
	} else if (record->id == (KD_PROCESS_EXIT | KD_START)) {
		kd_parser_pass_on(parser, KD_FACT_EXIT_STATUS, record);
	} else if (KD_EVENT(record->id) == KD_THREAD_NAME) {
		// The first record holds as much of the name as Haiku's events do.
		if (record->id & KD_START)
			kd_parser_pass_on(parser, KD_FACT_THREAD_NAME, record);
	} else {
		struct kd_trail without_room = { 0 };
		parse_with_trail(parser, kd_parser_trail(parser, record->tid) ?: &without_room,
				 record);
		free(without_room.text);
	}
}
