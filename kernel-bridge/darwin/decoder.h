// Turns kdebug records and findings into a census and the bridge's events. It makes no system
// call, so it serves a live Mac and a file on any system alike.
//
// The decoder has two halves. kd_parser_take() and its like fill a queue with facts, and tell
// nothing. kd_decoder_tell() applies those that are old enough to be complete.
#pragma once

#include "base/clock.h"
#include "kernel-bridge/bridge.h"
#include "kernel-bridge/census_change.h"
#include "kernel-bridge/darwin/parser.h"
#include "kernel-bridge/wait_table.h"

// Team 0 has only stand-ins, so kernel_task, whose pid is 0, is given an id that no process has.
#define KD_KERNEL_TASK_ID (KD_MAX_PID + 1)

// The longest that a fact waits for later records. A wait's stack comes only once its thread runs
// again.
#define KD_LOOKAHEAD_NS (100 * NS_PER_MS)
#define KD_MAX_WAITING_FACTS (1 << 20)

#define KD_WAIT_SLOTS 8

// What is known of a file behind images, and one place where it was last seen mapped.
struct kd_file {
	struct image_file file;
	uint32_t holders;
	int64_t released_at;
	int32_t pid;
	uint64_t address, inode;
};

struct kd_team {
	struct team team;
	int32_t pid;
	uint32_t execs;
	uint32_t wanted; // flags, beyond those wanted everywhere
	uint32_t scan; // counts the lists of its regions
	bool has_regions, awaits_regions;
	bool has_values; // that no snapshot has shown
	uint64_t values[4]; // of its last KD_TASK_VALUES
};

// A sample whose user stack has yet to come.
struct kd_held_sample {
	struct kd_stack *stack;
	uint32_t cpu;
};

struct kd_task {
	struct thread thread;
	uint64_t tid;
	uint32_t execs; // of its team, when it was added or itself called exec
	uint32_t survey; // the last that it was alive in
	uint32_t open_requests; // synchronous ones
	int64_t blocked_at;
	struct wait_entry *wait;
	uint64_t slot_keys[KD_WAIT_SLOTS]; // the wait object of the stack in each slot

	ARRAY(struct kd_held_sample) held;
	int64_t held_since;
	TAILQ_ENTRY(kd_task) in_holding;

	// From its last sample.
	struct profilerd_thread_snapshot values;
	bool has_times; // that no snapshot has shown
};

struct kd_decoder_config {
	struct bridge_sink sink;
	struct kd_timebase timebase;
	uint32_t cpu_count; // at most KD_MAX_CPUS
	size_t max_threads, max_images_per_team;
	// A file has no system to ask: its records alone name threads, and make snapshots.
	bool is_file;
	bool lacks_stacks;
};

struct kd_decoder {
	struct kd_decoder_config config;
	struct kd_parser parser;
	struct census_keeper keeper;

	// The owner sets these through kd_decoder_want().
	uint32_t flags, flags_everywhere;
	uint64_t sample_period_ns;

	// What the owner should ask the system for, and then clear.
	bool wants_survey;
	ARRAY(int32_t) wants_regions;
	uint64_t lost;

	uint64_t ready_until; // the number of a fact
	int64_t previous_time;
	struct team kernel;
	struct kd_task idle, stranger;
	struct id_map tasks, task_ids; // by tid, and by the id on the wire
	uint32_t survey;
	bool has_gap, survey_mends; // since the last survey; before the present one
	struct kd_process *found; // the process whose threads the survey is listing
	struct wait_table waits;
	TAILQ_HEAD(, kd_task) holding; // those with held samples, the longest held first
	struct id_map files, files_by_number;
	uint32_t last_file;
	size_t sweep_files_at;
	struct kd_region shared_cache;
	struct id_map disks, requests;
	uint64_t last_request;
	int64_t snapshot_period_ns, snapshot_due;
	bool has_new_values; // in a file, since the last round of snapshots
};

// Returns 0 or -ENOMEM. The decoder must not move afterwards, and needs deinit either way.
int kd_decoder_init(struct kd_decoder *decoder, const struct kd_decoder_config *config);
void kd_decoder_deinit(struct kd_decoder *decoder);
// Empties the census and the queue without events, and keeps what it knows of files.
void kd_decoder_clear(struct kd_decoder *decoder);

void kd_decoder_want(struct kd_decoder *decoder, const struct bridge_demand *demand);
void kd_decoder_want_team(struct kd_decoder *decoder, const struct team *team, uint32_t flags);

// Says that every record up to `time` has been taken.
static inline void kd_decoder_reach(struct kd_decoder *decoder, int64_t time)
{
	decoder->parser.time = MAX(decoder->parser.time, MIN(time, KD_MAX_TIME));
}

// Makes all that has been taken ready, and queues a BRIDGE_SYNCED or BRIDGE_ENDED behind it.
#define KD_END_OF_FILE 0
void kd_decoder_sync(struct kd_decoder *decoder, uint64_t ticket);

// Applies up to `max_facts` that are ready. Ends with BRIDGE_PROGRESS, and returns whether more
// is ready.
bool kd_decoder_tell(struct kd_decoder *decoder, size_t max_facts);

// Returns NULL for a file that is no longer kept.
const struct kd_file *kd_decoder_find_file(const struct kd_decoder *decoder, uint32_t number);

// Two operations of any bridge on this decoder. kperf reads a thread's stack only while it runs.
void kd_read_no_sleepers(struct bridge *bridge, const struct team *team);
int kd_find_no_cgroup(struct bridge *bridge, const char *path, uint64_t *id_ret, struct error *err);

static inline struct kd_team *kd_team_of(const struct team *team)
{
	return CONTAINER_OF(team, struct kd_team, team);
}

static inline bool kd_team_is_wanted(const struct kd_decoder *decoder, const struct team *team,
				     uint32_t flags)
{
	return decoder->flags_everywhere & flags || kd_team_of(team)->wanted & flags;
}
