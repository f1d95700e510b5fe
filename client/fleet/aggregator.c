#include "client/fleet/aggregator.h"

#define XXH_INLINE_ALL
#include <xxhash.h>

#include "base/clock.h"
#include "client/fleet/sql_text.h"

static struct aggregator *aggregator_of(struct observer *observer)
{
	return CONTAINER_OF(observer, struct aggregator, observer);
}

static struct batch *open_batch(struct aggregator *aggregator)
{
	return &aggregator->batches.items[aggregator->batches.count - 1];
}

static char *copy_text(const char *text)
{
	char *copy = strdup(text);
	must(copy ? 0 : -ENOMEM);
	return copy;
}

static uint32_t find_row(struct aggregator *aggregator, uint32_t actor)
{
	const struct pass *pass = aggregator->observer.pass;
	const struct team *team = &pass->model->teams.items[pass->actors.items[actor].team];
	const char *command = *team->name ? team->name : "[unknown]";
	const char *cgroup = pass->model->cgroups.items[team->cgroup];
	const char *args = aggregator->with_args ? team->args : "";
	struct batch *batch = open_batch(aggregator);
	struct batch_row *row = KEYED_AT(
		&batch->rows, id_mix_text(id_mix_text(id_mix_text(0, command), cgroup), args));
	if (!row->command) {
		row->command = copy_text(command);
		row->cgroup = copy_text(cgroup);
		row->args = copy_text(args);
	}
	return (uint32_t)(row - batch->rows.items);
}

static inline uint32_t row_of(struct aggregator *aggregator, uint32_t actor)
{
	uint32_t *number = ARRAY_AT(&aggregator->row_numbers, actor);
	if (UNLIKELY(!*number))
		*number = find_row(aggregator, actor) + 1;
	return *number - 1;
}

static void add_stack(struct aggregator *aggregator, struct unnamed_stack share)
{
	share.batch = (uint32_t)aggregator->batches.count - 1;
	share.key = id_mix(id_mix(0, key_pair(share.row, share.stack)),
			   key_pair(share.batch, share.is_offcpu));
	struct unnamed_stack *sum = KEYED_AT(&aggregator->unnamed, share.key);
	share.count += sum->count;
	share.total_ns += sum->total_ns;
	*sum = share;
}

static void take_interval(struct observer *observer, const struct interval *interval)
{
	struct aggregator *aggregator = aggregator_of(observer);
	if (!interval->selected || interval->brief)
		return;
	uint32_t index = row_of(aggregator, interval->actor);
	struct batch_row *row = &open_batch(aggregator)->rows.items[index];
	int64_t ns = interval->end - interval->start;
	if (interval->state == STATE_RUNNING) {
		row->run_ns += ns;
	} else if (interval->state != STATE_BLOCKED) {
		row->runnable_ns += ns;
		if (interval_is_measured(interval))
			latencies_add(&row->run_queue, interval->end - interval->since);
	} else if (ns) {
		row->blocked_ns += ns;
		if (model_has(observer->pass->model, PROFILERD_OFFCPU_EVENTS))
			add_stack(aggregator, (struct unnamed_stack){ .row = index,
								      .stack = interval->stack,
								      .is_offcpu = true,
								      .count = !interval->partial,
								      .total_ns = ns });
	}
}

static void take_event(struct observer *observer, const struct event *event, uint32_t actor)
{
	struct aggregator *aggregator = aggregator_of(observer);
	if (event->kind == EVENT_LOSS)
		open_batch(aggregator)->lost_events +=
			observer->pass->model->losses.items[event->loss].count;
	if (event->kind == EVENT_LOSS || !observer->pass->actors.items[actor].selected)
		return;
	uint32_t index = row_of(aggregator, actor);
	if (event->kind == EVENT_SAMPLE) {
		add_stack(aggregator, (struct unnamed_stack){ .row = index,
							      .stack = event->sample.stack,
							      .count = event->sample.weight });
		return;
	}
	struct batch_row *row = &open_batch(aggregator)->rows.items[index];
	row->io_bytes += io_request_bytes(event->io);
	latencies_add(&row->io, MAX(event->time - event->io->start_time, 0));
}

static void forget_actors(struct aggregator *aggregator)
{
	free(aggregator->row_numbers.items);
	memset(&aggregator->row_numbers, 0, sizeof(aggregator->row_numbers));
}

// Intervals follow the stream's clock, which the wall clock can drift from or leave behind. So each
// takes the name of the nearest one on the wall clock, but never that of the one before.
static void end_batch(struct observer *observer, int64_t start, int64_t end)
{
	struct aggregator *aggregator = aggregator_of(observer);
	const struct pass *pass = observer->pass;
	int64_t interval_s = pass->period_ns / NS_PER_S;
	int64_t nearest_s = (model_wall_time(pass->model, start) + pass->period_ns / 2) /
			    pass->period_ns * interval_s;
	struct batch *batch = open_batch(aggregator);
	batch->wall_s = MAX(batch->wall_s, nearest_s);
	batch->covered_ns = end - MAX(start, pass->selection->since);
	struct batch next = { .wall_s = batch->wall_s + interval_s };
	must(ARRAY_PUSH(&aggregator->batches, next));
	forget_actors(aggregator);
}

void aggregator_observe(struct aggregator *aggregator, struct pass *pass, int64_t interval_s)
{
	must(ARRAY_PUSH(&aggregator->batches, (struct batch){ 0 }));
	aggregator->observer = (struct observer){
		.sees_all = true, // for losses, which are nobody's
		.interval_ended = take_interval,
		.kinds = EVENT_BIT(EVENT_SAMPLE) | EVENT_BIT(EVENT_IO_END) | EVENT_BIT(EVENT_LOSS),
		.event = take_event,
		.period_ended = end_batch,
	};
	pass->period_ns = interval_s * NS_PER_S;
	pass->period_start -= model_wall_time(pass->model, pass->period_start) % pass->period_ns;
	pass_add(pass, &aggregator->observer);
}

void aggregator_deinit(struct aggregator *aggregator)
{
	ARRAY_FOREACH(&aggregator->batches, batch)
		batch_deinit(batch);
	free(aggregator->batches.items);
	free(aggregator->row_numbers.items);
	keyed_deinit(&aggregator->unnamed);
	free(aggregator->frames.items);
	free(aggregator->text.items);
}

// With its command in it, a stack is all that a flame graph has to group by.
static void fold(struct aggregator *aggregator, const char *command, uint32_t stack)
{
	must(stack_fold(aggregator->observer.pass->model, stack, &aggregator->frames));
	aggregator->text.count = 0;
	must(folded_append_name(&aggregator->text, command));
	sql_add(&aggregator->text, "%s%s", aggregator->frames.count ? ";" : "",
		aggregator->frames.items);
}

void aggregator_settle(struct aggregator *aggregator)
{
	const text_buffer *text = &aggregator->text;
	ARRAY_FOREACH(&aggregator->unnamed, share) {
		struct batch *batch = &aggregator->batches.items[share->batch];
		struct batch_row *row = &batch->rows.items[share->row];
		fold(aggregator, row->command, share->stack);
		struct stack_text *stack =
			KEYED_AT(&batch->stacks, XXH3_64bits(text->items, text->count));
		stack->text = stack->text ?: copy_text(text->items);
		struct tally_row *sum =
			KEYED_AT(share->is_offcpu ? &row->offcpu : &row->cpu, stack->key);
		sum->count += share->count;
		sum->total += share->total_ns;
	}
	keyed_deinit(&aggregator->unnamed);
	forget_actors(aggregator);
}

bool aggregator_take(struct aggregator *aggregator, struct batch *batch_ret)
{
	if (!aggregator_has_batch(aggregator))
		return false;
	aggregator_settle(aggregator);
	*batch_ret = aggregator->batches.items[0];
	memmove(aggregator->batches.items, aggregator->batches.items + 1,
		--aggregator->batches.count * sizeof(*batch_ret));
	return true;
}
