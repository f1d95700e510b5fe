#include "daemon/transport.h"

#include <inttypes.h>

#include "base/clock.h"
#include "protocol/event_table.h"

// The kernel's rings are drained in bursts that can be larger than a subscriber's ring, and no
// reader gets a turn during one. So a reader that keeps up may fall this far behind, for this long.
#define BACKLOG_SIZE (8 * MIB)
#define BACKLOG_NS (250 * NS_PER_MS)

#define WRITE_SIZE (64 * KIB)

void transport_prepare(struct subscription *subscription, int64_t now)
{
	struct outlet *outlet = &subscription->view.outlet;
	if (!outlet_staged(outlet) || outlet->exempt)
		subscription->backlog_time = now;
	bool is_reading = subscription->is_asking ||
			  (subscription->has_asked && now - subscription->batch_time < BACKLOG_NS);
	bool keeps_up = is_reading && now - subscription->backlog_time < BACKLOG_NS;
	outlet_allow_backlog(outlet, keeps_up ? BACKLOG_SIZE : 0);
}

int64_t transport_due_time(struct subscription *subscription)
{
	struct outlet *outlet = &subscription->view.outlet;
	bool has_ended = subscription->state == SUBSCRIPTION_ENDED;
	outlet_flush(outlet);
	if (!subscription->ring)
		return outlet_staged(outlet) || (has_ended && !subscription->has_sent_end)
			       ? 0
			       : INT64_MAX;
	if (!subscription->is_asking)
		return INT64_MAX;
	if (has_ended || outlet_staged(outlet) || outlet->ring.size > outlet->capacity / 2)
		return 0;
	if (!outlet->ring.size && subscription->reported_drops == subscription->view.dropped)
		return INT64_MAX;
	return subscription->batch_time + subscription->terms.latency_ms * NS_PER_MS;
}

bool transport_is_due(struct subscription *subscription, int64_t now)
{
	// A little early, so that the bridge's wake-up serves for the reader's too.
	return transport_due_time(subscription) <=
	       now + subscription->terms.latency_ms * NS_PER_MS / 32;
}

int transport_ask(struct subscription *subscription, uint64_t bytes_read, struct error *err)
{
	if (bytes_read > subscription->batch_size || bytes_read % 4 != 0)
		return error_set(err, -EINVAL,
				 "'bytes_read' is %" PRIu64
				 ", and must be a multiple of 4 up to the last reply's size, %zu",
				 bytes_read, subscription->batch_size);
	subscription->batch_size -= bytes_read;
	subscription->has_asked = subscription->is_asking = true;
	outlet_release(&subscription->view.outlet, bytes_read);
	transport_prepare(subscription, clock_now_ns());
	view_catch_up(&subscription->view);
	return 0;
}

struct next_buffer_reply transport_take_batch(struct subscription *subscription, int64_t now)
{
	struct view *view = &subscription->view;
	outlet_flush(&view->outlet);
	struct next_buffer_reply batch = {
		.start = view->outlet.ring.start,
		.size = view->outlet.ring.size,
		.dropped = view->dropped - subscription->reported_drops,
		.end = subscription->state == SUBSCRIPTION_ENDED && !outlet_staged(&view->outlet),
	};
	subscription->is_asking = false;
	subscription->batch_size = batch.size;
	subscription->batch_time = now;
	subscription->reported_drops = view->dropped;
	return batch;
}

static void write_event(struct subscription *subscription, struct message_writer *writer,
			const struct system_profiler_event_header *event)
{
	if (event_record_type(event) == PROFILERD_RECORD_CPU_NUMBER) {
		const struct profilerd_cpu_number *record = profilerd_event_payload(event);
		subscription->next_cpu = record->number;
		return;
	}
	message_put_event(writer, event, subscription->next_cpu ?: event->cpu);
	subscription->next_cpu = 0;
}

void transport_write_events(struct subscription *subscription, struct message_writer *writer)
{
	struct outlet *outlet = &subscription->view.outlet;
	struct profilerd_events events = { outlet->queue + outlet->head, outlet_staged(outlet) };
	while (events.left && writer->buffer.size < WRITE_SIZE && !writer->failed)
		write_event(subscription, writer, profilerd_events_next(&events));
	outlet_release(outlet, outlet_staged(outlet) - events.left);
	view_catch_up(&subscription->view);

	if (subscription->state == SUBSCRIPTION_ENDED && !outlet_staged(outlet)) {
		message_put_string(message_begin_map(writer), "event", "end");
		subscription->has_sent_end = true;
	}
}
