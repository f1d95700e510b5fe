// The few kernel types that we read. libbpf finds each field in the running kernel, so the build
// needs nothing from the build host's. A name with ___ is the same type in other versions.
#pragma once

#include <linux/bpf.h>
#include <linux/types.h>
#include <stdbool.h>

#include <bpf/bpf_core_read.h>
#include <bpf/bpf_helpers.h>

#define TASK_INTERRUPTIBLE 0x1
#define TASK_UNINTERRUPTIBLE 0x2
#define TASK_STOPPED_OR_TRACED 0xc
#define TASK_DEAD 0x80
#define TASK_NOLOAD 0x400
#define TASK_NEW 0x800
#define TASK_FROZEN 0x8000

#define PF_EXITING 0x4
#define PF_IO_WORKER 0x10
#define PF_WQ_WORKER 0x20
#define PF_USER_WORKER 0x4000
#define PF_LOCAL_THROTTLE 0x100000
#define PF_KTHREAD 0x200000

#define CSD_TYPE_MASK 0xf0
#define CSD_TYPE_TTWU 0x30

#define SIGNAL_GROUP_EXIT 0x4
#define SOFTIRQ_SERVING 0x100
#define HARDIRQ_OR_NMI 0xff0000

#pragma clang attribute push(__attribute__((preserve_access_index)), apply_to = record)

#ifdef __TARGET_ARCH_x86
struct pt_regs {
	unsigned long r15, r14, r13, r12, bp, bx, r11, r10, r9, r8, ax, cx, dx, si, di, orig_ax, ip;
	unsigned long sp;
};
struct thread_struct {
	unsigned long fsbase;
};
struct thread_info {
	__u32 cpu;
};
#else
struct pt_regs {
	__u64 regs[31], sp, pc, pstate, orig_x0;
	__s32 syscallno;
};
struct thread_struct {
	struct {
		unsigned long tp_value;
	} uw;
};
struct thread_info {
	__u64 preempt_count;
	__u32 cpu;
};
#endif

typedef struct {
	__u32 val;
} kuid_t;
typedef struct {
	__u32 val;
} kgid_t;
typedef struct {
	__s64 counter;
} atomic64_t;

struct user_namespace {
	int level;
	kuid_t owner;
};
struct cred {
	kuid_t uid, suid, euid;
	kgid_t gid, sgid, egid;
	struct {
	} cap_permitted;
	struct user_namespace *user_ns;
};

struct ns_common {
	unsigned inum;
};
struct pid_namespace {
	struct ns_common ns;
};
struct upid {
	int nr;
	struct pid_namespace *ns;
};
struct pid {
	unsigned level;
	struct upid numbers[1];
};

struct kernfs_node {
	const char *name;
	__u64 id;
};
struct cgroup_subsys_state {
	struct cgroup *cgroup;
	struct cgroup_subsys_state *parent;
};
struct cgroup {
	struct cgroup_subsys_state self;
	struct kernfs_node *kn;
};
struct css_set {
	struct cgroup *dfl_cgrp;
};

struct qstr {
	const unsigned char *name;
};
struct dentry {
	struct dentry *d_parent;
	struct qstr d_name;
};
struct vfsmount {
	struct dentry *mnt_root;
};
struct mount {
	struct mount *mnt_parent;
	struct dentry *mnt_mountpoint;
	struct vfsmount mnt;
};
struct path {
	struct vfsmount *mnt;
	struct dentry *dentry;
};
struct inode {
	unsigned short i_mode;
	unsigned long i_ino;
	__u32 i_generation;
};
struct file {
	struct path f_path;
	struct inode *f_inode;
	void *private_data;
};
struct fdtable {
	unsigned max_fds;
	struct file **fd;
};
struct files_struct {
	struct fdtable *fdt;
};

struct in6_addr {
};
struct sock_common {
	__u32 skc_daddr, skc_rcv_saddr;
	__u16 skc_dport, skc_num, skc_family;
	struct in6_addr skc_v6_daddr, skc_v6_rcv_saddr;
};
struct sock {
	struct sock_common __sk_common;
	__u16 sk_protocol;
};
struct socket {
	struct sock *sk;
};
struct napi_struct {
	unsigned long state;
};
struct softnet_data {
	struct napi_struct backlog;
};

struct percpu_counter {
	__s64 count;
};
struct mm_struct {
	unsigned long exec_vm, start_code, end_code, start_stack, arg_start, arg_end;
	struct {
	} flags;
	struct percpu_counter rss_stat[4];
	struct file *exe_file;
};
struct mm_rss_stat {
	atomic64_t count[4];
};
struct mm_struct___before_6_2 {
	struct mm_rss_stat rss_stat;
};
struct mm_struct___before_6_18 {
	unsigned long flags;
};

struct rq {
	struct task_struct *curr;
	unsigned cpu;
};
struct cfs_rq {
	struct rq *rq;
};
struct sched_entity {
	__u64 sum_exec_runtime;
	struct cfs_rq *cfs_rq;
};
struct sched_info {
	unsigned long long run_delay;
};
struct task_io_accounting {
	__u64 read_bytes, write_bytes;
};
struct signal_struct {
	int group_exit_code;
	unsigned flags;
	__u64 utime, stime;
	unsigned long maj_flt;
	unsigned long long sum_sched_runtime;
};
enum task_dumpable {
	TASK_DUMPABLE_OWNER = 1
};
struct task_exec_state {
	enum task_dumpable dumpable;
};

struct __call_single_node {
	unsigned u_flags;
};
struct timespec64 {
	__s64 tv_sec;
};

struct task_struct {
	struct thread_info thread_info;
	struct __call_single_node wake_entry;
	unsigned __state, flags, policy;
	void *stack;
	int on_cpu, prio, normal_prio, exit_state, exit_code, pid, tgid;
	unsigned in_execve : 1, in_iowait : 1, frozen : 1;
	struct sched_entity se;
	struct sched_info sched_info;
	struct mm_struct *mm;
	struct task_exec_state *exec_state;
	struct task_struct *real_parent, *group_leader;
	struct pid *thread_pid;
	__u64 utime, stime, start_time, self_exec_id;
	unsigned long nvcsw, nivcsw, maj_flt, sas_ss_sp, sas_ss_size;
	const struct cred *real_cred;
	char comm[16];
	struct files_struct *files;
	struct signal_struct *signal;
	struct task_io_accounting ioac;
	struct css_set *cgroups;
	struct thread_struct thread;
};

struct gendisk {
	int major, first_minor;
	char disk_name[32];
};
struct block_device {
	struct gendisk *bd_disk;
};
struct request_queue {
	struct gendisk *disk;
};
struct bvec_iter {
	__u64 bi_sector;
	unsigned bi_size;
};
struct bio {
	struct block_device *bi_bdev;
	unsigned bi_opf;
	struct bvec_iter bi_iter;
};
struct request {
	struct request_queue *q;
	unsigned cmd_flags, __data_len;
	__u64 __sector;
	struct bio *bio;
};
enum req_flag_bits {
	__REQ_SYNC,
	__REQ_META,
	__REQ_IDLE,
	__REQ_RAHEAD,
	__REQ_PREFLUSH,
	__REQ_FUA
};

struct bpf_iter_meta {
	struct seq_file *seq;
};
struct bpf_iter__task {
	struct bpf_iter_meta *meta;
	struct task_struct *task;
};

#pragma clang attribute pop

// An argument of a tracepoint.
#define ARGUMENT(type, index) ((type)context[index])

// Linux 6.5 or later: it has bpf_rdonly_cast() and the tracepoint csd_queue_cpu.
const volatile bool kernel_is_recent = false;

extern void *bpf_rdonly_cast(const void *pointer, __u32 type) __ksym __weak;

// For the hot hooks. A cast makes it a plain load, where a helper costs three calls and returns,
// each slowed by the defences against speculation. Any struct that begins with 64 bits will do.
static __always_inline __u64 read_word(const void *address)
{
	if (kernel_is_recent) {
		const struct timespec64 *word =
			bpf_rdonly_cast(address, bpf_core_type_id_kernel(struct timespec64));
		return word->tv_sec;
	}
	__u64 word = 0;
	bpf_probe_read_kernel(&word, sizeof(word), address);
	return word;
}
