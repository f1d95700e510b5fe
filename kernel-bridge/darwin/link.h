// The two halves of the live back end, and what they say to each other on a stream socket.
//
// Every read of the trace needs root, so the monitor reads it. It passes the records on without
// decoding them, and the engine, which has no privileges, does the rest.
#pragma once

#include "kernel-bridge/bridge.h"
#include "kernel-bridge/darwin/trace.h"

// As bridge_create() and bridge_monitor(). The engine uses `system` only while it is created.
int kd_live_create(struct bridge **bridge_ret, const struct kd_system *system,
		   const struct bridge_config *config, struct error *err);
void kd_monitor(int socket, const struct kd_system *system);

// From the engine. Each is answered in its turn, after the records up to then.
struct kd_request {
	enum kd_request_type {
		KD_ASK_CONFIGURE, // `settings`
		KD_ASK_SURVEY,
		KD_ASK_REGIONS, // `pid`
		KD_ASK_SNAPSHOTS, // `pid`
		KD_ASK_ECHO,
		KD_ASK_SYNC, // `ticket`
		KD_ASK_OPEN, // `ticket`, `pid`, `address` and `inode`; its answer can come later
	} type;
	int32_t pid;
	uint64_t ticket, address, inode;
	struct kd_trace_settings settings;
};

// From the monitor. `size` bytes follow, and zeros up to a multiple of 8.
struct kd_message {
	enum kd_message_type {
		KD_SAY_RECORDS, // `value` is the time that they reach, or 0
		KD_SAY_FINDING, // `value` is its type
		KD_SAY_CONFIGURED, // `value` is 0, or an errno and a message follows
		KD_SAY_ECHO,
		KD_SAY_SYNCED, // `value` is the ticket
		KD_SAY_OPENED, // the same, and the descriptor comes with it
		KD_SAY_NOT_OPENED,
	} type;
	uint32_t size;
	uint64_t value;
};

#define KD_RECORDS_PER_MESSAGE 16384
#define KD_MESSAGE_MAX_SIZE \
	(sizeof(struct kd_message) + KD_RECORDS_PER_MESSAGE * sizeof(struct kd_record))
#define KD_SOCKET_BUFFER_SIZE (2 << 20) // The default is 8 KiB.
