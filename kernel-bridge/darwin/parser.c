#include "kernel-bridge/darwin/parser.h"

#include <string.h>

#include "base/cleanup.h"
#include "kernel-bridge/darwin/calls.h"

int kd_parser_init(struct kd_parser *parser)
{
	parser->cpus = calloc(parser->cpu_count, sizeof(*parser->cpus));
	return parser->cpus ? 0 : -ENOMEM;
}

static void destroy_trail(struct kd_trail *trail)
{
	kd_stack_destroy(trail->last_event);
	kd_user_stack_release(trail->awaited);
	free(trail->text);
	free(trail);
}

void kd_parser_restart(struct kd_parser *parser)
{
	ID_MAP_FOREACH(&parser->trails, entry)
		destroy_trail(entry->pointer);
	id_map_deinit(&parser->trails);
	for (uint32_t i = 0; parser->cpus && i < parser->cpu_count; i++) {
		memset(&parser->cpus[i], 0, offsetof(struct kd_cpu, block));
		parser->cpus[i].block.tid = 0;
	}
}

void kd_parser_deinit(struct kd_parser *parser)
{
	kd_parser_restart(parser);
	kd_parser_forget_programs(parser);
	kd_facts_clear(&parser->facts);
	id_map_deinit(&parser->idle_threads);
	free(parser->cpus);
}

struct kd_trail *kd_parser_trail(struct kd_parser *parser, uint64_t tid)
{
	struct kd_trail *trail = id_map_get(&parser->trails, tid);
	if (LIKELY(trail) || parser->trails.count >= parser->max_threads)
		return trail;
	if (!(trail = calloc(1, sizeof(*trail))) || id_map_set(&parser->trails, tid, trail) < 0) {
		free(trail);
		return NULL;
	}
	trail->tid = tid;
	return trail;
}

void kd_parser_forget_thread(struct kd_parser *parser, uint64_t tid)
{
	struct kd_trail *trail = id_map_get(&parser->trails, tid);
	if (!trail)
		return;
	for (uint32_t i = 0; i < parser->cpu_count; i++)
		if (parser->cpus[i].trail == trail)
			parser->cpus[i].trail = NULL;
	id_map_remove(&parser->trails, tid);
	destroy_trail(trail);
}

void kd_parser_note_idle(struct kd_parser *parser, uint64_t tid)
{
	if (parser->idle_threads.count < parser->max_threads)
		(void)id_map_set_number(&parser->idle_threads, tid, 1);
}

struct kd_fact *kd_parser_pass_on(struct kd_parser *parser, enum kd_fact_kind kind,
				  const struct kd_record *record)
{
	struct kd_fact *fact = kd_parser_add_at(parser, kind, record);
	if (fact) {
		fact->id = record->id;
		memcpy(fact->args, record->args, sizeof(fact->args));
	}
	return fact;
}

// Only the dispatch says why the outgoing thread left, so that is when the switch is told. The two
// records come from two threads in turn, which a process cannot imitate for others' threads.
static void on_dispatch(struct kd_parser *parser, struct kd_cpu *cpu,
			const struct kd_record *record)
{
	uint64_t outgoing = TAKE(cpu->outgoing, 0);
	if (!outgoing || record->args[0] != outgoing || record->tid != cpu->incoming ||
	    record->tid == outgoing)
		return;
	cpu->in_interrupt = false;
	if (record->args[2] & KD_STATE_IDLE)
		kd_parser_note_idle(parser, outgoing);
	struct kd_fact *fact = kd_parser_add_at(parser, KD_FACT_SWITCH, record);
	if (!fact)
		return;
	fact->tid = outgoing;
	fact->left.next_tid = record->tid;
	fact->left.state = (uint8_t)record->args[2];
	fact->left.priority = cpu->old_priority;
	fact->left.next_priority = cpu->new_priority;
	struct kd_trail *trail = id_map_get(&parser->trails, outgoing);
	if (!trail)
		return;
	fact->left.call = trail->call;
	fact->left.futex = trail->futex;
	fact->left.event = trail->wait_event;
	trail->wakeup = 0;
	if (!(fact->left.state & KD_STATE_RUN))
		trail->wait_event = 0;
}

static void on_made_runnable(struct kd_parser *parser, const struct kd_cpu *cpu,
			     const struct kd_record *record)
{
	struct kd_fact *fact = kd_parser_add_at(parser, KD_FACT_WAKEUP, record);
	if (!fact)
		return;
	fact->tid = record->args[0];
	fact->woken.waker = cpu->in_interrupt ? 0 : record->tid;
	fact->woken.priority = (uint8_t)record->args[1];
	struct kd_trail *trail =
		parser->takes_wait_stacks ? kd_parser_trail(parser, fact->tid) : NULL;
	if (!trail)
		return;
	fact->stack = kd_take_wait_stack(trail);
	trail->wakeup = parser->facts.added;
	trail->wait_event = 0;
}

static inline void parse_scheduling(struct kd_parser *parser, struct kd_cpu *cpu,
				    const struct kd_record *record)
{
	switch (KD_EVENT(record->id)) {
	case KD_SWITCH:
	case KD_HANDOFF:
		cpu->outgoing = record->tid;
		cpu->incoming = record->args[1];
		cpu->old_priority = (uint8_t)record->args[2];
		cpu->new_priority = (uint8_t)record->args[3];
		break;
	case KD_DISPATCH:
		on_dispatch(parser, cpu, record);
		break;
	case KD_MADE_RUNNABLE:
		on_made_runnable(parser, cpu, record);
		break;
	case KD_WAIT:
		if (kd_parser_own_trail(parser, cpu, record))
			cpu->trail->wait_event = record->args[0];
		break;
	case KD_IDLE:
		kd_parser_note_idle(parser, record->tid);
		break;
	default:
		break;
	}
}

static inline void parse_call(struct kd_parser *parser, struct kd_cpu *cpu,
			      const struct kd_record *record)
{
	struct kd_trail *trail = kd_parser_own_trail(parser, cpu, record);
	if (!trail)
		return;
	trail->call = record->id & KD_START ? kd_call_number(record->id) : 0;
	int argument = kd_calls[trail->call].futex_argument;
	trail->futex = argument ? record->args[argument - 1] : 0;
	trail->wait_event = 0;
}

static inline void parse(struct kd_parser *parser, const struct kd_record *record)
{
	uint32_t subclass = KD_SUBCLASS(record->id);
	// These can carry the id of a thread other than their writer, or none.
	if (UNLIKELY(subclass >> 8 == KD_TRACE_DATA >> 8)) {
		kd_parse_task_record(parser, record);
		return;
	}
	if (UNLIKELY(record->cpu >= parser->cpu_count || !record->tid))
		return;
	struct kd_cpu *cpu = &parser->cpus[record->cpu];
	if (UNLIKELY(!cpu->has_told_thread))
		cpu->has_told_thread = kd_parser_add_at(parser, KD_FACT_RUNNING, record);

	switch (subclass) {
	case KD_SCHEDULING:
		parse_scheduling(parser, cpu, record);
		break;
	case KD_SYSTEM_CALLS:
	case KD_MACH_TRAPS:
		parse_call(parser, cpu, record);
		break;
	case KD_INTERRUPTS:
		if (KD_EVENT(record->id) == KD_INTERRUPT)
			cpu->in_interrupt = record->id & KD_START;
		break;
	case KD_SAMPLES:
	case KD_SAMPLED_THREADS:
	case KD_SAMPLED_STACKS:
	case KD_SAMPLED_TASKS:
	case KD_SAMPLED_WAITS:
		kd_parse_sample_record(parser, cpu, record);
		break;
	case KD_DISK:
		kd_parser_pass_on(parser, KD_FACT_DISK, record);
		break;
	case KD_PROCESSES:
	case KD_IMAGES:
		kd_parse_task_record(parser, record);
		break;
	default:
		break;
	}
}

void kd_parser_take(struct kd_parser *parser, const struct kd_record *records, size_t count)
{
	for (size_t i = 0; i < count; i++)
		parse(parser, &records[i]);
	kd_parser_forget_programs(parser);
}
