#include "client/analysis/profile.h"

#include "client/model/stack_text.h"

const char *const profile_view_names[] = { "cpu", "offcpu", "wall", NULL };

uint32_t profile_view_flag(enum profile_view view)
{
	return view == PROFILE_CPU ? HAS_SAMPLES : HAS_SCHEDULING;
}

static void add_to(profile_table *table, struct profile_entry part)
{
	struct profile_entry *entry = KEYED_AT(table, part.key);
	part.time_ns += entry->time_ns;
	part.count += entry->count;
	*entry = part;
}

static inline void add(struct profile *profile, struct profile_piece piece)
{
	uint64_t key = id_mix(id_mix(0, key_pair(piece.actor, piece.stack)), piece.state);
	if (profile->take)
		profile->take(profile, &piece);
	else
		add_to(&profile->entries,
		       (struct profile_entry){ key, piece.time_ns, piece.count, piece.actor,
					       piece.stack, piece.state });
	profile->total_ns += piece.time_ns;
}

static void take_sample(struct observer *observer, const struct event *event, uint32_t actor)
{
	struct profile *profile = CONTAINER_OF(observer, struct profile, observer);
	profile->samples += event->sample.weight;
	add(profile,
	    (struct profile_piece){
		    .end = event->time,
		    .time_ns = event->sample.weight * observer->pass->model->info.interval_ns,
		    .count = event->sample.weight,
		    .thread = event->thread,
		    .actor = actor,
		    .stack = event->sample.stack,
		    .cpu = event->cpu,
		    .state = STATE_RUNNING,
		    .is_sample = true,
	    });
}

static void add_intervals(struct observer *observer, const struct interval *like, int64_t time_ns,
			  uint64_t count)
{
	if (like->brief || !time_ns)
		return;
	add(CONTAINER_OF(observer, struct profile, observer),
	    (struct profile_piece){
		    .end = like->end,
		    .time_ns = time_ns,
		    .count = count,
		    .thread = like->thread,
		    .cpu = like->cpu,
		    .actor = like->actor,
		    .stack = like->stack,
		    .state = state_is_runnable(like->state) ? STATE_WOKEN : like->state,
	    });
}

static void take_interval(struct observer *observer, const struct interval *interval)
{
	add_intervals(observer, interval, interval->end - interval->start, !interval->partial);
}

static void take_sum(struct observer *observer, const struct interval *like,
		     const struct packed_histogram *lengths)
{
	add_intervals(observer, like, lengths->total, lengths->count);
}

void profile_observe(struct profile *profile, struct pass *pass, enum profile_view view)
{
	uint32_t states = STATE_BIT(STATE_BLOCKED);
	if (view == PROFILE_WALL)
		states |= STATE_BIT(STATE_WOKEN) | STATE_BIT(STATE_PREEMPTED);
	if (view == PROFILE_WALL && !model_has(pass->model, HAS_SAMPLES))
		states |= STATE_BIT(STATE_RUNNING);
	profile->view = view;
	profile->observer = (struct observer){
		.states = states,
		.interval_ended = view == PROFILE_CPU ? NULL : take_interval,
		.intervals_summed = take_sum,
		.kinds = view == PROFILE_OFFCPU ? 0 : EVENT_BIT(EVENT_SAMPLE),
		.event = take_sample,
	};
	pass_add(pass, &profile->observer);
}

void profile_observe_pieces(struct profile *profile, struct pass *pass, enum profile_view view,
			    profile_taker *take)
{
	profile->take = take;
	profile_observe(profile, pass, view);
}

void profile_deinit(struct profile *profile)
{
	keyed_deinit(&profile->entries);
}

// Stacks that differ only in their lines read alike, and get the same key.
static uint64_t stack_key(const struct model *model, const struct profile_entry *entry,
			  frame_list *frames)
{
	uint64_t key = id_mix(0, key_pair(entry->state, model->stacks.items[entry->stack].end));
	must(stack_expand(model, entry->stack, frames));
	ARRAY_FOREACH(frames, frame)
		key = id_mix(key, frame->function);
	return key;
}

profile_table profile_by(const struct profile *profile, enum group_by by)
{
	AUTO(grouping_deinit) struct grouping grouping = { profile->observer.pass, by };
	AUTO(array_cleanup) frame_list frames = { 0 };
	profile_table table = { 0 };
	ARRAY_FOREACH(&profile->entries, entry) {
		struct profile_entry part = *entry;
		part.actor = grouping_of_actor(&grouping, entry->actor);
		part.key = by == BY_STACK ? stack_key(grouping.pass->model, entry, &frames)
					  : part.actor;
		add_to(&table, part);
	}
	KEYED_SORT(&table, time_ns);
	return table;
}
