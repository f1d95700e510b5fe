// Limits the bytes of stack that are copied for each ordinary user.
#pragma once

#include "kernel-bridge/linux/bpf/output.bpf.h"

#define QUOTA_SLOTS 4096
#define QUOTA_BURST_NS 100000000

__u64 quota_page_cost_ns = 0;

// When each user's budget will be full again. CPUs race for it, and can each get a stack too many.
__u64 quota_credits[QUOTA_SLOTS] = { 0 };

// Returns how many pages may be copied: all, or none, which leaves a stack marked as cut short.
static __always_inline __u32 charge_quota(__u32 page_count)
{
	struct task_struct *task = bpf_get_current_task_btf();
	if ((wanted(task) & (WANT_GUARDED | WANT_UNMETERED)) != WANT_GUARDED)
		return page_count;
	__u64 *credit = &quota_credits[mix(0, task->real_cred->uid.val) & (QUOTA_SLOTS - 1)];
	__u64 now = bpf_ktime_get_ns();
	if (*credit > now + QUOTA_BURST_NS)
		return 0;
	if (*credit < now)
		*credit = now;
	__sync_fetch_and_add(credit, page_count * quota_page_cost_ns);
	return page_count;
}
