libprofilerd(3)

# NAME

libprofilerd - subscribe to the events of profilerd

# SYNOPSIS

```
#include <profilerd.h>

cc client.c $(pkg-config --cflags --libs profilerd)
```

# DESCRIPTION

The library connects to *profilerd*(8), and reads its events from shared memory
without copying them. *profilerd-protocol*(7) describes the flags, the events
and what every stream promises. _profilerd_control.h_ has the options and the
status, and _profilerd_wire.h_ and _profilerd_records.h_ the events' structs.

Within a batch, *profilerd_events_next*() returns each event's header and then
NULL, and *profilerd_event_payload*() the struct that follows a header.

A program built against one release runs with every later _libprofilerd.so.0_.

# INTERFACE

```
@GENERATED@
```

# EXAMPLE

```
struct profilerd *connection = profilerd_create();
struct profilerd_options options = {
	.size = sizeof(options),
	.flags = B_SYSTEM_PROFILER_SAMPLING_EVENTS,
};
if (!connection || profilerd_connect(connection, NULL) < 0 ||
    profilerd_subscribe(connection, &options, NULL) < 0)
	errx(1, "%s", connection ? profilerd_error(connection) : "no memory");

struct profilerd_batch batch = { 0 };
while (!batch.end && profilerd_read(connection, -1, &batch) == 0) {
	const struct system_profiler_event_header *event;
	while ((event = profilerd_events_next(&batch.events)))
		printf("event %d on CPU %d\\n", event->event, event->cpu);
}
profilerd_destroy(connection);
```

# SEE ALSO

*profilerd*(8), *profilerd-protocol*(7), *profctl*(1)
