// The root process. It starts the engine, does the few privileged things that the bridge asks for,
// and answers signals and the service manager. It reads nothing that a client has written.
#pragma once

#include "daemon/config.h"
#include "daemon/listener.h"

struct monitor_options {
	const char *config_path; // NULL for the default
	bool is_quiet; // the engine is to log nothing
	void (*on_ready)(void *context);
	void *context;
};

// Returns once the engine has ended: 0 if that was on request, or because it was idle.
int monitor_run(struct listener *listener, const struct config *config,
		const struct monitor_options *options, struct error *err);

// Points the standard streams at /dev/null.
void monitor_silence(void);
