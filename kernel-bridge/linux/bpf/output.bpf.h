// Who wants what, and the rings that carry records to the daemon.
#pragma once

#include "kernel-bridge/linux/bpf/arch.bpf.h"

// Set before loading.
const volatile __u32 sched_ring_slots = 1; // for each CPU; a power of two
const volatile __u32 ring_sizes[RING_KINDS] = { 0 };
const volatile __u8 syscall_traits[SYSCALL_LIMIT] = { 0 };

// Set by the daemon as subscriptions come and go; a new process starts with its creator's byte.
__u8 wanted_everywhere = 0;
__u8 wanted_by_process[PID_LIMIT] = { 0 };

struct {
	__uint(type, BPF_MAP_TYPE_ARRAY);
	__uint(map_flags, BPF_F_MMAPABLE);
	__type(key, __u32);
	__type(value, struct cpu_state);
} cpu_states SEC(".maps");

// Every CPU's ring of scheduling records, one after the other. Their hooks cannot interrupt one
// another, so these need none of the locking of a BPF ring buffer.
struct {
	__uint(type, BPF_MAP_TYPE_ARRAY);
	__uint(map_flags, BPF_F_MMAPABLE);
	__type(key, __u32);
	__type(value, struct sched_record);
} sched_rings SEC(".maps");

struct ring_buffer_map {
	__uint(type, BPF_MAP_TYPE_RINGBUF);
	__uint(max_entries, 65536);
};

// RING_KINDS for each CPU. They never wake the daemon: the doorbell does, when one is filling up.
struct {
	__uint(type, BPF_MAP_TYPE_ARRAY_OF_MAPS);
	__type(key, __u32);
	__array(values, struct ring_buffer_map);
} rings SEC(".maps");

struct ring_buffer_map doorbell SEC(".maps");

static __always_inline __u32 wanted(struct task_struct *task)
{
	return wanted_everywhere | wanted_by_process[task->tgid & (PID_LIMIT - 1)];
}

static __always_inline __u32 traits_of(__u32 syscall)
{
	barrier_var(syscall);
	return syscall_traits[syscall & (SYSCALL_LIMIT - 1)];
}

static __always_inline __u64 mix(__u64 hash, __u64 value)
{
	hash = (hash ^ value) * 0x9e3779b97f4a7c15ULL;
	return hash ^ hash >> 32;
}

static __always_inline struct cpu_state *this_cpu_state(void)
{
	__u32 cpu = bpf_get_smp_processor_id();
	return bpf_map_lookup_elem(&cpu_states, &cpu);
}

static void ring_doorbell(void)
{
	struct cpu_state *state = this_cpu_state();
	if (!state || state->rang_doorbell)
		return;
	state->rang_doorbell = 1;
	__u64 nothing = 0;
	bpf_ringbuf_output(&doorbell, &nothing, sizeof(nothing), BPF_RB_FORCE_WAKEUP);
}

static __always_inline void count_loss(enum loss_kind kind)
{
	struct cpu_state *state = this_cpu_state();
	if (!state)
		return;
	if (!state->losses[kind].first_time)
		state->losses[kind].first_time = bpf_ktime_get_ns();
	__sync_fetch_and_add(&state->losses[kind].count, 1);
}

// Returns this CPU's ring, unless it is more than `eighths` full.
static __always_inline void *ring_with_room(enum ring_kind kind, __u64 eighths)
{
	__u32 index = bpf_get_smp_processor_id() * RING_KINDS + kind;
	void *ring = bpf_map_lookup_elem(&rings, &index);
	if (!ring)
		return NULL;
	__u64 used = bpf_ringbuf_query(ring, BPF_RB_AVAIL_DATA);
	if (used > ring_sizes[kind] / 8)
		ring_doorbell();
	return used <= ring_sizes[kind] / 8 * eighths ? ring : NULL;
}

// Half of the ring is kept for the records of tasks, which are the last to be shed.
static __always_inline bool send_event(struct record *record, __u64 size, enum loss_kind kind)
{
	void *ring = ring_with_room(RING_EVENTS, kind == LOSS_TASKS ? 8 : 4);
	record->time = bpf_ktime_get_ns();
	return ring && bpf_ringbuf_output(ring, record, size, BPF_RB_NO_WAKEUP) == 0;
}

struct scratch {
	union {
		struct task_record task;
		struct file_record file;
	};
	char room[CGROUP_CHAIN_MAX + ARGS_MAX + 512];
};

// The first is the scan's, which can sleep and migrate, but runs once at a time.
struct {
	__uint(type, BPF_MAP_TYPE_ARRAY);
	__type(key, __u32);
	__type(value, struct scratch);
} scratches SEC(".maps");

static __always_inline struct scratch *scratch_for(enum scratch_user user)
{
	__u32 index = 1 + bpf_get_smp_processor_id() * SCRATCH_USERS + user;
	return bpf_map_lookup_elem(&scratches, &index);
}

static __always_inline struct scratch *scratch_for_scan(void)
{
	__u32 index = 0;
	return bpf_map_lookup_elem(&scratches, &index);
}
