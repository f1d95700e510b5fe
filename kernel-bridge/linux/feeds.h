// The rings that the BPF programs fill, as sources for the merge. Records are handled in place.
#pragma once

#include "kernel-bridge/linux/programs.h"
#include "kernel-bridge/merge.h"

struct capture;

struct feed {
	struct merge_source source;
	struct capture *capture;
	uint32_t cpu;
	uint64_t head,
		tail; // private copies: what there is to take in this round, and what is taken
	const struct ring_buffer *ring; // NULL for a scheduling ring
	const struct sched_record *slots;
	uint64_t slot_mask;
};

struct feeds {
	struct feed *items;
	size_t count;
};

int feeds_init(struct capture *capture); // Returns 0 or -ENOMEM.
void feeds_deinit(struct feeds *feeds);

// Drops what the rings hold, and joins the merge.
int feeds_start(struct capture *capture);

// Takes in what has been written so far. Returns true if a ring is nearly full.
bool feeds_open_round(struct capture *capture);
// Frees what was taken. With `listen`, the programs may ring the doorbell again.
void feeds_close_round(struct capture *capture, bool listen);
