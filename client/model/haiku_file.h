// Haiku's recording file: this header, then events framed as in a ring.
#pragma once

#include <string.h>

#include "client/model/model.h"

#define HAIKU_FILE_SIGNATURE "Haiku debug events"
#define HAIKU_FILE_VERSION 1
#define HAIKU_FILE_HOST_ORDER 0x1

struct haiku_file_header {
	char signature[32];
	uint32_t version;
	uint32_t flags;
	uint32_t event_mask; // subscription flags
	uint32_t reserved;
};

static inline bool haiku_names_idle_thread(const char *name)
{
	return strncmp(name, "idle thread", strlen("idle thread")) == 0;
}

// Returns the nearest of Haiku's THREAD_BLOCK_TYPE_*.
static inline uint16_t haiku_wait_type(const struct wait_object *object)
{
	switch (object->kind) {
	case PROFILERD_WAIT_FUTEX:
		return THREAD_BLOCK_TYPE_MUTEX;
	case PROFILERD_WAIT_SLEEP:
		return THREAD_BLOCK_TYPE_SNOOZE;
	case PROFILERD_WAIT_OTHER:
		return THREAD_BLOCK_TYPE_OTHER;
	default:
		return THREAD_BLOCK_TYPE_CONDITION_VARIABLE;
	}
}
