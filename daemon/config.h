// The daemon's settings. profilerd.conf describes each.
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

#include "base/error.h"

#define CONFIG_NAME_SIZE 64
#define NO_GROUP ((gid_t)-1)

#define RING_SIZE_MIN (64 * KIB)

// It holds no pointers: the monitor sends it to the engine as it is.
struct config {
	char user[CONFIG_NAME_SIZE], group[CONFIG_NAME_SIZE];
	int64_t nice;
	bool ordinary_users;
	int64_t idle_exit_ms;

	int64_t max_request_size, max_request_pids, request_timeout_ms;
	int64_t max_connections, root_connections;
	int64_t max_threads, max_images;
	int64_t max_ring_size, default_ring_size, max_stack_depth;
	int64_t user_connections, user_subscriptions, user_ring_size, user_sample_rate,
		user_stack_rate;

	// What the names stand for.
	uid_t engine_uid;
	gid_t engine_gid;
	gid_t full_view_group; // or NO_GROUP
	bool root_only; // a daemon that was started on demand
};

extern const char config_default_path[];

// A NULL `path` is the default one, which need not exist. On failure *config_ret is untouched.
int config_load(struct config *config_ret, const char *path, struct error *err);
