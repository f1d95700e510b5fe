// Runs the task iterator: to find what is alive, to read states afresh, and to take snapshots.
#pragma once

#include <stdbool.h>
#include <stdint.h>

struct capture;

struct scans {
	uint32_t requested; // SCAN_ bits
	uint32_t running; // one at a time, since they share their mode and their buffer
};

static inline void scans_request(struct scans *scans, uint32_t mode)
{
	scans->requested |= mode;
}

void scans_start_next(struct capture *capture);

// Whether the census has nothing more to learn from scans.
bool scans_are_settled(const struct scans *scans);
