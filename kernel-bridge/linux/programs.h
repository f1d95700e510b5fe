// Loads the BPF programs once, shares their memory, and attaches them while they are wanted.
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "base/array.h"
#include "base/error.h"
#include "kernel-bridge/bridge.h"
#include "kernel-bridge/linux/bpf/records.h"

// Beside the WANT_ bits: the programs that follow tasks, which every demand needs.
#define WANT_TASKS 0x100

// A BPF ring buffer. Its data is mapped twice in a row, so that no record wraps.
struct ring_buffer {
	int fd;
	size_t size;
	uint64_t *consumed;
	const uint64_t *produced;
	const uint8_t *data;
};

struct programs {
	struct capture_bpf *skeleton;
	uint32_t cpu_count;
	uint32_t pid_namespace; // ours, by its inode
	uint32_t attached; // WANT_ bits
	bool samples_can_copy;
	ARRAY(uint64_t) watched_keys;

	// Shared with the programs; output.bpf.h describes them.
	struct cpu_state *cpu_states;
	struct sched_record *sched_rings;
	uint32_t sched_ring_slots;
	struct ring_buffer *rings; // RING_KINDS for each CPU
	struct ring_buffer doorbell;
	struct stack_scratch *sleeper_stack;
	uint8_t *wanted_everywhere, *wanted_by_process;
	__u64 *sample_period_ns, *quota_page_cost_ns, *new_program_time;
	__u32 *scan_mode;

	int sample_fd, read_sleeper_fd, scan_link_fd;
};

// Needs root. After a failure too, call programs_deinit(), which also accepts a zeroed struct.
int programs_init(struct programs *programs, const uint8_t *syscall_traits, struct error *err);
void programs_deinit(struct programs *programs);

// Attaches the programs that `wants` need, and detaches all others. With 0, they also forget what
// was wanted and what they have told.
int programs_attach(struct programs *programs, uint32_t wants, struct error *err);
int programs_watch(struct programs *programs, const struct bridge_watch *watches, size_t count,
		   struct error *err);

// Adds up, by loss_kind, the events that came while their program was already running on that CPU.
void programs_count_misses(const struct programs *programs, uint64_t counts_ret[LOSS_KINDS]);

uint32_t wants_of_flags(uint32_t flags);
