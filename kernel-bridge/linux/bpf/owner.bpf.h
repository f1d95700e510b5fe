// Whose a task is, for deciding which ordinary user may see it.
#pragma once

#include "kernel-bridge/linux/bpf/arch.bpf.h"

static __always_inline bool is_dumpable(struct task_struct *task)
{
	if (bpf_core_field_exists(task->exec_state))
		return task->exec_state->dumpable == TASK_DUMPABLE_OWNER;

	// A task that has let go of its memory has nothing left to hide.
	struct mm_struct *mm = task->mm;
	struct mm_struct___before_6_18 *old_mm = (void *)mm;
	__u64 flags = 0;
	if (!mm)
		return true;
	if (bpf_core_field_exists(old_mm->flags))
		bpf_core_read(&flags, sizeof(flags), &old_mm->flags);
	else
		bpf_core_read(&flags, sizeof(flags), &mm->flags);
	return (flags & 3) == TASK_DUMPABLE_OWNER;
}

static __always_inline void read_owner(struct task_owner *owner, struct task_struct *task)
{
	const struct cred *cred = task->real_cred;
	__u32 uid = cred->uid.val, gid = cred->gid.val;
	owner->uid = uid;
	owner->gid = gid;
	owner->is_private = (uid ^ cred->euid.val) | (uid ^ cred->suid.val) |
			    (gid ^ cred->egid.val) | (gid ^ cred->sgid.val) |
			    (task->flags & PF_KTHREAD) | !is_dumpable(task);

	// Capabilities in a user namespace of the user's own give nothing that the user lacks.
	owner->capabilities = 0;
	if (cred->user_ns->level == 0 || cred->user_ns->owner.val != uid)
		bpf_core_read(&owner->capabilities, sizeof(owner->capabilities),
			      &cred->cap_permitted);
}
