// Reads any bytes as a ring. Each event that is understood must become one well-formed map.
#include <assert.h>

#include "base/cleanup.h"
#include "protocol/event_table.h"
#include "protocol/message.h"
#include "protocol/ring.h"

static void convert(const struct system_profiler_event_header *event)
{
	// A copy of its own, so that ASan sees a read past the event's end.
	AUTO_FREE struct system_profiler_event_header *copy = malloc(sizeof(*event) + event->size);
	memcpy(copy, event, sizeof(*event) + event->size);
	if (!event_describe(copy))
		return;

	AUTO(message_writer_deinit) struct message_writer writer;
	message_writer_init(&writer);
	message_put_event(&writer, copy, copy->cpu);

	struct error err;
	AUTO(message_deinit) struct message message = { 0 };
	int parsed = message_parse(&message, writer.buffer.data, writer.buffer.size, &err);
	assert(parsed == 0 && message_find(&message, "event"));
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size)
{
	// Narrower than a ring's header, so that most inputs name a stretch that exists.
	uint16_t start_and_size[2];
	if (size < sizeof(struct system_profiler_buffer_header))
		return 0;
	memcpy(start_and_size, bytes, sizeof(start_and_size));

	struct profilerd_events events;
	if (!ring_events(bytes, size, start_and_size[0], start_and_size[1], &events))
		return 0;
	const struct system_profiler_event_header *event;
	while ((event = profilerd_events_next(&events)))
		convert(event);
	return 0;
}
