// The unprivileged process, which handles everything that clients, processes and files supply.
#pragma once

#include "daemon/config.h"

// What the monitor and the engine tell each other, beside the bridge's own messages.
struct control_message {
	enum {
		CONTROL_READY,
		CONTROL_FAILED, // `error`
		CONTROL_CONFIG, // `config`, to the engine
		CONTROL_PING, // which the engine sends back
	} type;
	union {
		struct error error;
		struct config config;
	};
};

struct engine_sockets {
	int listener;
	int control, bridge; // to the monitor
};

// Call as root, with one thread. Returns the exit status.
int engine_run(const struct engine_sockets *sockets, const struct config *config, pid_t monitor);
