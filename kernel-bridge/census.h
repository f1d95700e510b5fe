// The teams, threads, images and devices that exist as of the last event. The daemon reads them;
// only a back end changes them, through census_change.h.
#pragma once

#include <stdbool.h>
#include <sys/queue.h>

#include "base/array.h"
#include "base/id_map.h"
#include "protocol/profilerd_records.h"

// Decides which ordinary user may see a team.
struct team_owner {
	uint64_t capabilities;
	uint32_t uid, gid;
	bool is_private; // not dumpable, or its ids differ among themselves
};

// The contents behind images. Its number is good for bridge_open_file().
struct image_file {
	uint32_t number;
	uint32_t build_id_size;
	uint8_t build_id[PROFILERD_BUILD_ID_MAX];
};

// One executable mapping. It never changes.
struct image {
	int32_t id;
	int32_t type; // B_APP_IMAGE and so on
	uint64_t start, end;
	uint64_t file_offset;
	uint32_t device;
	uint64_t inode;
	struct image_file *file; // NULL for generated code, and where the file cannot be opened
	char path[];
};

// It has room at both ends, since address spaces grow downwards as often as upwards.
struct image_list {
	struct image **items;
	size_t count;
	struct image **room;
	size_t capacity;
};

struct wait_object {
	uint64_t key; // above 0, and never reused
	uint16_t type; // THREAD_BLOCK_TYPE_*
	enum profilerd_wait_kind kind;
	uint64_t address; // of a futex
	const char *syscall, *name; // either can be empty
};

struct thread {
	// Small, and reused once the thread is removed: an index for the daemon's own tables.
	uint32_t slot;
	int32_t id;
	struct team *team;
	// These four are current only while the team's scheduling is wanted.
	uint8_t state; // B_THREAD_*
	uint8_t priority;
	uint32_t cpu; // when RUNNING
	const struct wait_object *wait_object; // when WAITING; never NULL then

	uint32_t flags; // PROFILERD_TASK_*
	int64_t start_time;
	int64_t end_time; // once removed; it can be earlier than that event
	char name[B_OS_NAME_LENGTH];
	TAILQ_ENTRY(thread) in_team;
};

struct team {
	uint32_t slot; // as for a thread
	int32_t id;
	int32_t parent_id; // 0 if unknown
	int32_t inner_pid;
	uint32_t flags; // PROFILERD_TASK_*
	int64_t start_time, end_time; // as for a thread
	int32_t exit_code, signal; // as in struct profilerd_team_exit
	struct team_owner owner;
	char name[B_OS_NAME_LENGTH];
	char *args; // joined by spaces; at most 32 KiB
	char *cgroup; // a path; empty on a system without cgroups
	ARRAY(uint64_t) cgroup_ids; // of its cgroup and those above, but for the root

	TAILQ_HEAD(, thread) threads;
	// By address. Kept only while the team's images, samples or off-CPU stacks are wanted.
	struct image_list images;
	TAILQ_ENTRY(team) in_census;
};

struct device {
	int32_t id; // from 1
	char name[32];
};

// Slots that no real thread or team has.
enum {
	IDLE_THREAD_SLOT,
	STRANGER_THREAD_SLOT,
	KERNEL_TEAM_SLOT = 0,
};

struct census {
	uint32_t cpu_count; // one more than the highest CPU number

	// Team 0 owns the kernel's images, and these two threads, which stand for many.
	struct team *kernel;
	struct thread *idle;
	struct thread *stranger; // any thread that the census lacks, as in another pid namespace

	TAILQ_HEAD(, team) teams; // without the kernel, in the order in which they were added
	struct id_map teams_by_id;
	ARRAY(struct device *) devices; // each is added just before its first request
};

static inline const struct team *census_find_team(const struct census *census, int32_t id)
{
	return id_map_get(&census->teams_by_id, (uint32_t)id);
}
