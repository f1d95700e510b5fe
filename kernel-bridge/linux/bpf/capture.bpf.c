// Every BPF program, in one object so that they share their maps.
#include "kernel-bridge/linux/bpf/io.bpf.h"
#include "kernel-bridge/linux/bpf/sched.bpf.h"
#include "kernel-bridge/linux/bpf/tasks.bpf.h"

// The kernel lets only GPL-compatible programs read its memory and walk stacks.
char licence[] SEC("license") = "Dual MIT/GPL";
