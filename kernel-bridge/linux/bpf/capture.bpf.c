// Every BPF program, in one object so that they share their maps.
#include "kernel-bridge/linux/bpf/io.bpf.h"
#include "kernel-bridge/linux/bpf/sched.bpf.h"
#include "kernel-bridge/linux/bpf/tasks.bpf.h"

// A CPU that goes offline loses its perf events for good.
SEC("tp_btf/cpuhp_exit")
int on_hotplug(__u64 *context)
{
	__u32 cpu = ARGUMENT(__u32, 0);
	struct cpu_state *state = bpf_map_lookup_elem(&cpu_states, &cpu);
	if (state)
		state->was_hotplugged = 1;
	// A wake-up that is left on a dying CPU would never come.
	if (cpu != bpf_get_smp_processor_id())
		ring_doorbell();
	return 0;
}

// The kernel lets only GPL-compatible programs read its memory and walk stacks.
char licence[] SEC("license") = "Dual MIT/GPL";
