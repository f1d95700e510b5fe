// Joins records into facts. One thing can take many records, on one CPU or in one thread, and its
// last can come long after its first. Records that make no sense where they stand are skipped.
#pragma once

#include "base/id_map.h"
#include "kernel-bridge/darwin/facts.h"

// What a thread has begun to say.
struct kd_trail {
	uint64_t tid;
	uint16_t call; // the one that it is in
	bool has_owner;
	bool owes_samples, has_waited; // what `awaited` is for
	uint64_t futex, wait_event;

	struct kd_user_stack *awaited;
	struct kd_stack *last_event; // sampled at an event, since it entered the kernel
	uint64_t wakeup; // the numbers of facts that may yet be completed
	uint64_t unnamed, image;

	char *text; // its last string
	size_t text_length;
	uint64_t text_id;
};

struct kd_frames {
	uint32_t flags, count, received;
	bool is_present;
	uint64_t items[KD_MAX_USER_FRAMES];
};

// The records of one sample, which no other record on that CPU interrupts.
struct kd_block {
	uint64_t tid; // 0 between blocks
	uint32_t samplers, flags;
	bool follows_wait;
	struct kd_frames kernel, user;
};

struct kd_cpu {
	struct kd_trail *trail; // the one last used here
	uint64_t outgoing, incoming; // between a switch and its dispatch
	uint8_t old_priority, new_priority;
	bool has_told_thread, in_interrupt;
	uint64_t waited; // the thread whose next sample is that of its wait
	struct kd_block block;
};

struct kd_parser {
	struct kd_facts facts;
	struct kd_timebase timebase;
	uint32_t cpu_count;
	size_t max_threads;
	// Whether the user stack of a sample that an event caused counts as a sample.
	bool takes_event_samples;
	bool takes_values, takes_wait_stacks;

	int64_t time; // of the latest fact
	uint64_t late, skipped; // facts out of order; those beyond memory or max_threads
	struct kd_cpu *cpus;
	struct id_map trails, idle_threads; // by tid
	struct id_map programs; // struct kd_process, by pid
};

// The caller has set the first group of members in a zeroed parser. Returns 0 or -ENOMEM.
int kd_parser_init(struct kd_parser *parser);
void kd_parser_deinit(struct kd_parser *parser);

void kd_parser_take(struct kd_parser *parser, const struct kd_record *records, size_t count);
// Copies a finding of any size, and skips one that is too short for its type.
void kd_parser_take_finding(struct kd_parser *parser, enum kd_finding_type type, const void *bytes,
			    size_t size);
// Forgets whatever is half said, after a gap in the records.
void kd_parser_restart(struct kd_parser *parser);

// The rest is for the parser's own files, and the decoder.

// Adds a fact at the time of the latest. Returns NULL when out of memory.
static inline struct kd_fact *kd_parser_add(struct kd_parser *parser, enum kd_fact_kind kind)
{
	struct kd_fact *fact = kd_facts_add(&parser->facts);
	if (UNLIKELY(!fact)) {
		parser->skipped++;
		return NULL;
	}
	fact->time = parser->time;
	fact->kind = kind;
	return fact;
}

// Adds a fact with a record's time, thread and CPU.
static inline struct kd_fact *kd_parser_add_at(struct kd_parser *parser, enum kd_fact_kind kind,
					       const struct kd_record *record)
{
	int64_t time = kd_ticks_to_ns(parser->timebase, record->ticks);
	parser->late += time < parser->time;
	parser->time = MAX(time, parser->time);
	struct kd_fact *fact = kd_parser_add(parser, kind);
	if (LIKELY(fact)) {
		fact->tid = record->tid;
		fact->cpu = (uint8_t)record->cpu;
	}
	return fact;
}

// The same, with its id and arguments too.
struct kd_fact *kd_parser_pass_on(struct kd_parser *parser, enum kd_fact_kind kind,
				  const struct kd_record *record);

// Returns NULL when there is no room for another.
struct kd_trail *kd_parser_trail(struct kd_parser *parser, uint64_t tid);
void kd_parser_forget_thread(struct kd_parser *parser, uint64_t tid);
void kd_parser_note_idle(struct kd_parser *parser, uint64_t tid);

static inline struct kd_trail *kd_parser_own_trail(struct kd_parser *parser, struct kd_cpu *cpu,
						   const struct kd_record *record)
{
	if (UNLIKELY(!cpu->trail || cpu->trail->tid != record->tid))
		cpu->trail = kd_parser_trail(parser, record->tid);
	return cpu->trail;
}

// parse_samples.c
void kd_parse_sample_record(struct kd_parser *parser, struct kd_cpu *cpu,
			    const struct kd_record *record);
struct kd_stack *kd_take_wait_stack(struct kd_trail *trail); // Can return NULL.

// parse_tasks.c
void kd_parse_task_record(struct kd_parser *parser, const struct kd_record *record);
void kd_parser_forget_programs(struct kd_parser *parser);
