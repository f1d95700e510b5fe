// Restates scheduling so that a reader which trusts every event is never misled, also at the edges
// of the range, after a loss, and where only some threads are selected:
// - A CPU opens with a switch of a runner to itself, and the one that leaves it last took it.
// - No runner is on two CPUs, and exactly one wake-up ends each wait.
// - No thread is still running at the end.
//
// A runner is a thread's track, or one of each CPU's two stand-ins, which never wait.
#pragma once

#include "client/export/tracks.h"

struct runner {
	uint32_t track; // 0 for a stand-in
	uint16_t cpu; // its latest
	uint8_t state; // B_THREAD_*, or THREAD_STATE_UNKNOWN
	uint8_t priority;
	bool is_idle;
};

struct schedule_switch {
	int64_t time;
	uint16_t cpu;
	uint32_t previous, next; // runners; the state of `previous` is already the new one
	uint32_t wait_object;
};

// The caller sets the first four members.
struct schedule {
	const struct tracks *tracks;
	void (*switched)(struct schedule *schedule, const struct schedule_switch *change);
	void (*woken)(struct schedule *schedule, const struct event *cause, uint32_t runner);
	// Optional. A thread's track has its first holder, or has lost its last.
	void (*track_changed)(struct schedule *schedule, uint32_t track, bool ended);

	struct observer observer;
	ARRAY(struct runner) runners; // the tracks, by their indexes, and then the stand-ins
	ARRAY(uint32_t) running; // by CPU; 0 until it has opened
};

void schedule_observe(struct schedule *schedule, struct pass *pass);
void schedule_deinit(struct schedule *schedule);

// Returns the runner that is a CPU's idle thread, or that stands for all others without a track.
static inline uint32_t schedule_stand_in(const struct schedule *schedule, uint16_t cpu,
					 bool is_idle)
{
	return (uint32_t)schedule->tracks->threads.count + 2 * cpu + is_idle;
}
