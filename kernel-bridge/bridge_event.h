// What a bridge tells the daemon. Events come in time order, and the census already shows each
// one's effect, except that what is removed is still there. Pointers last for the one call.
#pragma once

#include "kernel-bridge/census.h"

enum bridge_event_type {
	// `team`, and `creator`: who forked it, or for one found alive its parent; else NULL. Its
	// threads and images follow. A scan can find a team before its parent.
	BRIDGE_TEAM_ADDED,
	BRIDGE_TEAM_EXEC, // its images are gone, and the main thread has the team's new name
	BRIDGE_TEAM_MOVED, // to another cgroup
	BRIDGE_TEAM_OWNER_CHANGED,
	BRIDGE_TEAM_REMOVED, // after its threads; its images go with it

	// `team` and `thread`. One can be added in any state, and removed without a last switch.
	BRIDGE_THREAD_ADDED,
	BRIDGE_THREAD_RENAMED,
	BRIDGE_THREAD_STATE_FOUND, // read afresh, as it was not followed or events were lost
	BRIDGE_THREAD_REMOVED,

	BRIDGE_IMAGE_ADDED, // `team` and `image`
	BRIDGE_IMAGE_REMOVED,
	BRIDGE_KERNEL_SYMBOL, // `symbol`

	// `thread` takes `cpu` from `previous`, whose state says why it left. As the kernel reports
	// them: only where one side is wanted, and with gaps.
	BRIDGE_SWITCH,
	// `thread` and `wakeup`. Only for a thread that was WAITING or SUSPENDED.
	BRIDGE_WAKEUP,

	BRIDGE_SAMPLE, // `thread`, `cpu` and `stack`
	BRIDGE_BLOCKED_STACK, // `thread`, which is WAITING, and `stack`; can come twice for a wait

	BRIDGE_DEVICE_ADDED, // `device`
	BRIDGE_IO_SCHEDULED, // `thread`, the submitter or else the stranger, and `io`
	BRIDGE_IO_OPERATION_STARTED, // `io`; pairs of these two come between SCHEDULED and FINISHED
	BRIDGE_IO_OPERATION_FINISHED,
	BRIDGE_IO_FINISHED,

	BRIDGE_THREAD_SNAPSHOT, // `thread` and `thread_snapshot`; those of a round share one time
	BRIDGE_TASK_SNAPSHOT, // `team` and `task_snapshot`

	BRIDGE_LOST, // `loss`; the bridge then mends the census, with events of the kinds above
	BRIDGE_PROGRESS, // ends each bridge_run(): no later event is older
	BRIDGE_SYNCED, // `ticket`, from bridge_sync()
	BRIDGE_FILE_OPENED, // `opened`, from bridge_open_file(); its time means nothing
	BRIDGE_ENDED, // a replay has no more events
};

struct bridge_wakeup {
	// The census's idle thread for an interrupt, and NULL if unknown.
	const struct thread *waker;
	// With off-CPU stacks, as in struct profilerd_blocked_time; else duration_ns is -1.
	int64_t duration_ns;
	uint16_t slot;
	bool inferred;
};

struct bridge_stack {
	const uint64_t *frames; // as in SAMPLES; at most BRIDGE_MAX_FRAMES
	uint32_t frame_count, kernel_frames;
	enum profilerd_stack_end end;
	uint64_t period_ns; // of a sample: the CPU time that it stands for
};

#define BRIDGE_MAX_FRAMES 4096

struct bridge_io {
	const struct device *device;
	uint64_t request, operation; // keys, never reused
	enum profilerd_io_operation kind;
	uint16_t flags; // PROFILERD_IO_*
	int64_t submit_time;
	uint64_t offset, length; // of the request or operation; a discard has its true length
	int32_t status; // when finished: 0 or B_IO_ERROR
	uint64_t transferred;
};

struct bridge_loss {
	uint32_t flags; // the kinds of event
	uint64_t count;
	int64_t start_time; // the event's time is the end
};

struct bridge_symbol {
	uint64_t address;
	uint32_t size;
	const char *name;
};

struct bridge_opened {
	uint64_t ticket;
	int fd; // for the daemon to close; or a negative errno
};

struct bridge_event {
	enum bridge_event_type type;
	uint32_t cpu;
	int64_t time;
	const struct team *team;
	const struct thread *thread;
	union {
		const struct team *creator;
		const struct image *image;
		const struct thread *previous;
		const struct bridge_wakeup *wakeup;
		const struct bridge_stack *stack;
		const struct device *device;
		const struct bridge_io *io;
		const struct profilerd_thread_snapshot *thread_snapshot;
		const struct profilerd_task_snapshot *task_snapshot;
		const struct bridge_loss *loss;
		const struct bridge_symbol *symbol;
		const struct bridge_opened *opened;
		uint64_t ticket;
	};
};

// While it handles an event, the daemon may call bridge_want_team(), bridge_read_sleepers(),
// bridge_sync() and bridge_open_file(), but not bridge_set_demand().
struct bridge_sink {
	void (*deliver)(void *context, const struct bridge_event *event);
	void *context;
};
