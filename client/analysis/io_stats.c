#include "client/analysis/io_stats.h"

static void account_depth(struct io_figures *device, int64_t time)
{
	device->request_ns += device->depth * (time - device->depth_since);
	device->busy_ns += device->depth ? time - device->depth_since : 0;
	device->depth_since = time;
}

static void count_request(struct io_figures *figures, const struct event *event)
{
	const struct io_request *request = event->io;
	figures->requests[MIN(request->operation, IO_OPERATION_COUNT - 1)]++;
	figures->read_bytes += request->operation == PROFILERD_IO_READ ? request->transferred : 0;
	figures->written_bytes +=
		request->operation == PROFILERD_IO_WRITE ? request->transferred : 0;
	figures->failures += request->status != 0;
	must(histogram_add(&figures->latencies, event->time - request->start_time,
			   request->start_time));
}

static void take_event(struct observer *observer, const struct event *event, uint32_t actor)
{
	struct io_stats *stats = CONTAINER_OF(observer, struct io_stats, observer);
	struct io_figures *device = KEYED_AT(&stats->devices, event->io->device);
	account_depth(device, event->time);
	if (event->kind == EVENT_IO_BEGIN) {
		if (++device->depth > device->max_depth) {
			device->max_depth = device->depth;
			device->max_depth_time = event->time;
		}
		return;
	}
	device->depth -= device->depth > 0;
	if (event->time - event->io->start_time < observer->pass->selection->min_duration_ns)
		return;
	count_request(device, event);
	bool writeback = event->io->flags & PROFILERD_IO_WRITEBACK;
	count_request(KEYED_AT(&stats->actors, key_pair(actor, writeback)), event);
}

static void finish(struct observer *observer, int64_t start, int64_t end)
{
	struct io_stats *stats = CONTAINER_OF(observer, struct io_stats, observer);
	ARRAY_FOREACH(&stats->devices, device)
		account_depth(device, end);
	if (end >= observer->pass->selection->until)
		KEYED_SORT(&stats->devices, request_ns);
}

void io_stats_observe(struct io_stats *stats, struct pass *pass)
{
	stats->observer = (struct observer){
		.kinds = EVENT_BIT(EVENT_IO_BEGIN) | EVENT_BIT(EVENT_IO_END),
		.event = take_event,
		.period_ended = finish,
	};
	pass_add(pass, &stats->observer);
}

void io_table_deinit(io_table *table)
{
	ARRAY_FOREACH(table, figures)
		histogram_deinit(&figures->latencies);
	keyed_deinit(table);
}

void io_stats_deinit(struct io_stats *stats)
{
	io_table_deinit(&stats->devices);
	io_table_deinit(&stats->actors);
}

io_table io_stats_by(const struct io_stats *stats, enum group_by by)
{
	AUTO(grouping_deinit) struct grouping grouping = { stats->observer.pass, by };
	io_table table = { 0 };
	ARRAY_FOREACH(&stats->actors, part) {
		uint32_t group = grouping_of_actor(&grouping, key_high(part->key));
		struct io_figures *sum = KEYED_AT(&table, key_pair(group, key_low(part->key)));
		for (size_t i = 0; i < IO_OPERATION_COUNT; i++)
			sum->requests[i] += part->requests[i];
		sum->read_bytes += part->read_bytes;
		sum->written_bytes += part->written_bytes;
		sum->failures += part->failures;
		must(histogram_merge(&sum->latencies, &part->latencies));
	}
	KEYED_SORT(&table, latencies.total);
	return table;
}
