#include "client/analysis/rivals.h"

// A delay that outlasts this many turns is shared out like its last ones.
#define TURNS_KEPT 32

struct cpu_turns {
	struct turn {
		int64_t start;
		uint32_t actor;
	} ring[TURNS_KEPT];
	uint64_t count;
};

static void begin_turn(struct observer *observer, const struct interval *interval)
{
	if (interval->state != STATE_RUNNING)
		return;
	struct rivals *rivals = CONTAINER_OF(observer, struct rivals, observer);
	struct cpu_turns *cpu = ARRAY_AT(&rivals->cpus, interval->cpu);
	cpu->ring[cpu->count++ % TURNS_KEPT] = (struct turn){ interval->start, interval->actor };
	*ARRAY_AT(&rivals->last_cpus, interval->thread) = interval->cpu;
}

static void share_out_delay(struct observer *observer, const struct interval *delay)
{
	if (!delay->selected || delay->brief || delay->spans_loss)
		return;
	struct rivals *rivals = CONTAINER_OF(observer, struct rivals, observer);
	uint16_t last_cpu = *ARRAY_AT(&rivals->last_cpus, delay->thread);
	const struct cpu_turns *cpu =
		ARRAY_AT(&rivals->cpus, delay->state == STATE_PREEMPTED ? last_cpu : delay->cpu);

	uint64_t oldest = cpu->count - MIN(cpu->count, TURNS_KEPT);
	int64_t known_since = oldest ? cpu->ring[oldest % TURNS_KEPT].start : delay->start;
	double scale = 1;
	if (known_since > delay->start && known_since < delay->end)
		scale = (double)(delay->end - delay->start) / (double)(delay->end - known_since);

	int64_t until = delay->end;
	for (uint64_t i = cpu->count; i > oldest && until > delay->start; i--) {
		const struct turn *turn = &cpu->ring[(i - 1) % TURNS_KEPT];
		int64_t from = MAX(turn->start, delay->start);
		if (from < until && turn->actor != delay->actor)
			tally_add(&rivals->pairs, key_pair(delay->actor, turn->actor),
				  (int64_t)((double)(until - from) * scale));
		until = from;
	}
}

void rivals_observe(struct rivals *rivals, struct pass *pass)
{
	rivals->observer = (struct observer){
		.sees_all = true,
		.states = STATE_BIT(STATE_WOKEN) | STATE_BIT(STATE_PREEMPTED),
		.interval_ended = share_out_delay,
		.interval_began = begin_turn,
	};
	pass_add(pass, &rivals->observer);
}

void rivals_deinit(struct rivals *rivals)
{
	free(rivals->cpus.items);
	free(rivals->last_cpus.items);
	keyed_deinit(&rivals->pairs);
}

crowd_table rivals_of(const struct rivals *rivals, enum group_by by, uint32_t group)
{
	AUTO(grouping_deinit) struct grouping grouping = { rivals->observer.pass, by };
	AUTO(keyed_deinit) tally actors = { 0 };
	ARRAY_FOREACH(&rivals->pairs, pair) {
		if (grouping_of_actor(&grouping, key_high(pair->key)) == group)
			tally_add(&actors, key_low(pair->key), pair->total);
	}
	return crowds_of(grouping.pass, &actors, NULL);
}
