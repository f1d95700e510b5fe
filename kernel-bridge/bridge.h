// Facts from the operating system in, time-ordered events out. One capture serves the union of all
// subscriptions. A bridge belongs to one thread, and none of its calls waits.
//
// To start a subscription: bridge_set_demand(), then bridge_sync(). When that comes back, the
// census is whole: bridge_want_team() for each team in a scope, and bridge_sync() once more. When
// that comes back, capture is running and the census holds their states and images.
#pragma once

#include <sys/types.h>

#include "base/error.h"
#include "kernel-bridge/bridge_event.h"

// Flags here are a subscription's, and these. Teams and threads are followed whenever any is set.
enum {
	// An ordinary user watches: changes of owner are looked for, and stack copies are limited.
	BRIDGE_GUARDED = 0x10000,
	// Someone who sees everything wants stacks, which lifts that limit.
	BRIDGE_UNMETERED = 0x20000,
};

struct bridge_watch {
	bool is_user;
	uint64_t id; // a uid, or from bridge_find_cgroup()
	uint32_t flags;
};

struct bridge_demand {
	// What anyone wants of any team. With 0 the bridge costs nothing, and empties the census
	// without events.
	uint32_t flags;
	uint32_t flags_everywhere; // what is wanted of every team
	uint64_t sample_period_ns;
	int64_t snapshot_period_ns;
	uint64_t user_stack_rate; // bytes a second for each user; past it, stacks are cut short
	int64_t latency_ns; // the longest that an event may wait for bridge_run()
	// A team that comes under one of these is captured at once, before the daemon hears of it.
	const struct bridge_watch *watches;
	size_t watch_count;
};

#define BRIDGE_MAX_GROUPS 1024

// An ordinary user, with whose rights a file is to be opened.
struct bridge_user {
	uid_t uid;
	gid_t gid;
	uint32_t group_count;
	gid_t groups[BRIDGE_MAX_GROUPS];
};

struct bridge_counters {
	uint64_t lost, late; // as in struct profilerd_status
};

struct bridge {
	const struct bridge_operations *operations;
	const struct census *census;
	int fd; // when readable, call bridge_run(); -1 for a replay
	struct bridge_counters counters;
	bool cannot_tell_owners; // so nothing is safe to show an ordinary user
	// A replay's events wait for their readers, and its samples have the period that they have.
	bool is_replay;
	int64_t replay_sample_period_ns;
};

struct bridge_operations {
	void (*destroy)(struct bridge *bridge);
	int (*set_demand)(struct bridge *bridge, const struct bridge_demand *demand,
			  struct error *err);
	void (*want_team)(struct bridge *bridge, const struct team *team, uint32_t flags);
	void (*read_sleepers)(struct bridge *bridge, const struct team *team);
	uint64_t (*sync)(struct bridge *bridge);
	int64_t (*run)(struct bridge *bridge);
	int (*open_file)(struct bridge *bridge, uint32_t number, const struct bridge_user *user,
			 uint64_t ticket);
	int (*find_cgroup)(struct bridge *bridge, const char *path, uint64_t *id_ret,
			   struct error *err);
};

struct bridge_config {
	struct bridge_sink sink;
	int monitor_socket; // of bridge_socket_type; bridge_monitor() serves the other end
	size_t max_threads, max_images_per_team; // those beyond are counted as lost
};

extern const int bridge_socket_type; // SOCK_SEQPACKET, or where there is none, SOCK_STREAM

// Makes this system's bridge. It needs root, reads no outside input, and starts no thread; all
// later calls work without privileges.
int bridge_create(struct bridge **bridge_ret, const struct bridge_config *config,
		  struct error *err);

// Does, as root, the few things that the bridge in process `engine` asks for. Returns once the
// other end of `socket` is closed.
void bridge_monitor(int socket, pid_t engine);

static inline void bridge_destroy(struct bridge *bridge)
{
	bridge->operations->destroy(bridge);
}

// On failure the earlier demand stays in force. -EOPNOTSUPP and -ERANGE name what the system lacks.
static inline int bridge_set_demand(struct bridge *bridge, const struct bridge_demand *demand,
				    struct error *err)
{
	return bridge->operations->set_demand(bridge, demand, err);
}

// Sets what is wanted of one team, beyond what is wanted everywhere. A forked team starts with its
// creator's flags, and gains those of watches: call this when a team is added, execs, moves or
// changes its owner, and when a subscription to it starts or ends.
static inline void bridge_want_team(struct bridge *bridge, const struct team *team, uint32_t flags)
{
	bridge->operations->want_team(bridge, team, flags);
}

// Asks for a BRIDGE_BLOCKED_STACK of each of the team's waiting threads, for a subscriber that
// did not see them block. They come a moment later.
static inline void bridge_read_sleepers(struct bridge *bridge, const struct team *team)
{
	bridge->operations->read_sleepers(bridge, team);
}

// Returns the ticket of a BRIDGE_SYNCED, which follows every event up to now and whatever the
// census still had to learn. Tickets rise, and one event answers all up to its own. Needs a demand.
static inline uint64_t bridge_sync(struct bridge *bridge)
{
	return bridge->operations->sync(bridge);
}

// Delivers the events that are ready. Returns the time by which to call again, or INT64_MAX. Any
// other call on the bridge that brings that time forward makes `fd` readable.
static inline int64_t bridge_run(struct bridge *bridge)
{
	return bridge->operations->run(bridge);
}

// Opens an image's file afresh, read-only, and answers with BRIDGE_FILE_OPENED. `user` is NULL for
// a caller who may see everything. Gives -ENOENT for a file that is no longer kept.
static inline int bridge_open_file(struct bridge *bridge, uint32_t number,
				   const struct bridge_user *user, uint64_t ticket)
{
	return bridge->operations->open_file(bridge, number, user, ticket);
}

// `path` is as in /proc/PID/cgroup, or below a mount of cgroup2. The root, which holds every team,
// has id 0.
static inline int bridge_find_cgroup(struct bridge *bridge, const char *path, uint64_t *id_ret,
				     struct error *err)
{
	return bridge->operations->find_cgroup(bridge, path, id_ret, err);
}
