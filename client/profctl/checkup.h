// What `profctl doctor` finds.
#pragma once

#include <stddef.h>

#include "base/macros.h"

enum verdict {
	VERDICT_OK,
	VERDICT_LIMITED, // profiling works, with less to show
	VERDICT_FAILED,
};

struct checkup {
	struct finding {
		const char *subject;
		enum verdict verdict;
		char text[1024]; // as in a struct error, a remedy follows on lines that begin "  "
	} findings[32];
	size_t count;
};

void checkup_add(struct checkup *checkup, const char *subject, enum verdict verdict,
		 const char *format, ...) PRINTF_LIKE(4);

// Looks at the operating system's version and settings.
void checkup_system(struct checkup *checkup);

// Reaches the daemon, and captures each kind of event for this process.
void checkup_capture(struct checkup *checkup, const char *socket_path);
