// What a blocked task waits for. It costs no hook: the saved user registers hold the system call
// and its first argument.
#pragma once

#include "kernel-bridge/linux/bpf/output.bpf.h"

#define PATH_MAX_DEPTH 24
#define NAME_SIZE 256
#define MODE_TYPE 0170000
#define MODE_SOCKET 0140000
#define FAMILY_INET 2
#define FAMILY_INET6 10

// The keys whose names the daemon holds, in a table of the same shape.
__u64 named_files[FILE_NAME_SLOTS] = { 0 };

static __always_inline enum task_state state_of(struct task_struct *task, __u32 state)
{
	if (state & TASK_DEAD)
		return STATE_DEAD;
	if (state & TASK_STOPPED_OR_TRACED)
		return STATE_STOPPED;
	if (BPF_CORE_READ_BITFIELD(task, in_iowait))
		return STATE_IO_WAIT;
	return (state & (TASK_UNINTERRUPTIBLE | TASK_NOLOAD)) == TASK_UNINTERRUPTIBLE
		       ? STATE_UNINTERRUPTIBLE
		       : STATE_SLEEPING;
}

static __always_inline void describe_socket(struct file_record *record, struct socket *socket)
{
	struct sock *sock = BPF_CORE_READ(socket, sk);
	struct sock_common *common = &sock->__sk_common;
	record->family = BPF_CORE_READ(common, skc_family);
	record->protocol = BPF_CORE_READ(sock, sk_protocol);
	record->local_port = BPF_CORE_READ(common, skc_num);
	record->remote_port = __builtin_bswap16(BPF_CORE_READ(common, skc_dport));
	if (record->family == FAMILY_INET) {
		bpf_core_read(record->local_address, 4, &common->skc_rcv_saddr);
		bpf_core_read(record->remote_address, 4, &common->skc_daddr);
	} else if (record->family == FAMILY_INET6 && bpf_core_field_exists(common->skc_v6_daddr)) {
		bpf_core_read(record->local_address, 16, &common->skc_v6_rcv_saddr);
		bpf_core_read(record->remote_address, 16, &common->skc_v6_daddr);
	}
}

struct path_walk {
	struct file_record *record;
	struct dentry *dentry;
	struct mount *mount;
};

// A whole path ends in an empty component.
static long add_path_component(__u32 turn, struct path_walk *walk)
{
	struct dentry *dentry = walk->dentry, *parent = BPF_CORE_READ(dentry, d_parent);
	struct mount *mount = walk->mount, *parent_mount = BPF_CORE_READ(mount, mnt_parent);
	__u64 size = walk->record->path_size;
	char *end = (char *)(walk->record + 1) + (size & (FILE_PATH_MAX - 1));
	if (size >= FILE_PATH_MAX)
		return 1;

	if (dentry != BPF_CORE_READ(mount, mnt.mnt_root)) {
		long length = bpf_probe_read_kernel_str(end, NAME_SIZE,
							BPF_CORE_READ(dentry, d_name.name));
		walk->record->path_size += length > 0 ? length : 0;
		walk->dentry = parent;
		return parent == dentry;
	}
	if (parent_mount == mount) {
		*end = '\0';
		walk->record->path_size++;
		return 1;
	}
	walk->dentry = BPF_CORE_READ(mount, mnt_mountpoint);
	walk->mount = parent_mount;
	return 0;
}

static __always_inline bool send_file_name(struct scratch *scratch, __u64 key, struct file *file,
					   struct inode *inode)
{
	struct file_record *record = &scratch->file;
	*record = (struct file_record){ .header.type = RECORD_FILE, .key = key };
	record->inode = BPF_CORE_READ(inode, i_ino);
	record->mode = BPF_CORE_READ(inode, i_mode);
	if ((record->mode & MODE_TYPE) == MODE_SOCKET) {
		describe_socket(record, BPF_CORE_READ(file, private_data));
	} else {
		char *mount = (char *)BPF_CORE_READ(file, f_path.mnt);
		struct path_walk walk = { record, BPF_CORE_READ(file, f_path.dentry),
					  (void *)(mount -
						   bpf_core_field_offset(struct mount, mnt)) };
		bpf_loop(PATH_MAX_DEPTH, add_path_component, &walk, 0);
	}
	return send_event(&record->header,
			  sizeof(*record) + (record->path_size & (2 * FILE_PATH_MAX - 1)),
			  LOSS_SCHED);
}

// Returns a key for the file behind a descriptor, and names it to the daemon if need be.
static __always_inline __u64 file_key(struct task_struct *task, __u32 fd, __u32 syscall,
				      bool on_disk, bool in_scan)
{
	struct fdtable *table = task->files->fdt;
	struct file *file = fd < table->max_fds ? (void *)read_word(table->fd + fd) : NULL;
	if (!file)
		return 0;

	// Addresses come back at once, and on a disk so do inode numbers. All eventfds and their
	// like share one inode, so the file's own address counts too.
	struct inode *inode = (void *)read_word(&file->f_inode);
	__u64 key = mix((__u64)file, read_word(&inode->i_ino) << 10 | syscall);
	if (on_disk)
		key = mix(key, BPF_CORE_READ(inode, i_generation));

	__u64 *slot = &named_files[key & (FILE_NAME_SLOTS - 1)];
	if (*slot != key) {
		struct scratch *scratch =
			in_scan ? scratch_for_scan() : scratch_for(SCRATCH_SWITCH);
		if (scratch && send_file_name(scratch, key, file, inode))
			*slot = key;
	}
	return key;
}

static __always_inline __u64 wait_object(struct task_struct *task, struct pt_regs *registers,
					 __u32 syscall, enum task_state state, bool in_scan)
{
	__u32 traits = traits_of(syscall);
	if (traits & SYSCALL_TAKES_FD)
		return file_key(task, SYSCALL_ARGUMENT(registers), syscall, state != STATE_SLEEPING,
				in_scan);
	return traits & SYSCALL_TAKES_FUTEX ? SYSCALL_ARGUMENT(registers) : 0;
}
