// Joins the kernel's reports of a block request: who submitted it, when the device got it, and how
// it ended.
#pragma once

#include "base/id_map.h"
#include "kernel-bridge/linux/bpf/records.h"

struct capture;

struct block_io {
	struct id_map submissions; // by bio
	struct id_map requests; // those in flight, by the kernel's address
	struct id_map disks; // by device number
	uint64_t last_key;
};

void block_io_clear(struct block_io *io); // without events
void block_io_handle(struct capture *capture, uint32_t cpu, const struct io_record *record);

// Ends every request in flight, since its end may have been lost.
void block_io_give_up(struct capture *capture);
// Forgets submissions that were merged into others, and so never issued.
void block_io_tidy(struct capture *capture);
