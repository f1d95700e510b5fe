// The real system calls, and with them this system's bridge.
#include <dirent.h>
#include <fcntl.h>
#include <libproc.h>
#include <mach/mach.h>
#include <mach/mach_time.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/sysctl.h>

#include "base/cleanup.h"
#include "base/clock.h"
#include "kernel-bridge/darwin/link.h"

// The public SDK lacks these.
#define LIST_THREAD_IDS 28
#define THREAD_INFO_BY_ID 15
#define REGION_WITH_FILE 22
#define BSD_FLAGS_BACKGROUND 0x18000
#define BSD_FLAG_BOOSTED 0x200000
#define GET_BLOCK_SIZE _IOR('d', 24, uint32_t)
const void *_dyld_get_shared_cache_range(size_t *length);
bool _dyld_get_shared_cache_uuid(uint8_t uuid[KD_UUID_SIZE]);

_Static_assert(KD_CTL_KERN == CTL_KERN && KD_KERN_KDEBUG == KERN_KDEBUG &&
		       KD_KERN_PROCARGS2 == KERN_PROCARGS2,
	       "the names for sysctl()");
_Static_assert(KD_SET_FLAGS == KERN_KDEFLAGS && KD_ENABLE == KERN_KDENABLE &&
		       KD_SET_BUFFER_SIZE == KERN_KDSETBUF && KD_SET_UP == KERN_KDSETUP &&
		       KD_REMOVE == KERN_KDREMOVE && KD_READ == KERN_KDREADTR &&
		       KD_SET_TYPE_FILTER == KERN_KDSET_TYPEFILTER,
	       "kdebug's operations");
_Static_assert(TH_STATE_RUNNING == PROFILERD_RUN_RUNNING &&
		       TH_STATE_HALTED == PROFILERD_RUN_HALTED &&
		       POLICY_RR == KD_POLICY_ROUND_ROBIN && POLICY_FIFO == KD_POLICY_FIFO &&
		       TH_FLAGS_IDLE == KD_THREAD_IS_IDLE,
	       "Mach's values");

DEFINE_CLEANUP(directory_cleanup, DIR *, closedir)

static int call_sysctl(const int *name, unsigned length, void *data, size_t *size)
{
	return sysctl((int *)name, length, data, size, NULL, 0) < 0 ? -errno : 0;
}

static int get(const char *name, void *value, size_t size)
{
	return sysctlbyname(name, value, &size, NULL, 0) < 0 ? -errno : 0;
}

static int set(const char *name, const void *value, size_t size)
{
	return sysctlbyname(name, NULL, NULL, (void *)value, size) < 0 ? -errno : 0;
}

static struct kd_timebase timebase(void)
{
	mach_timebase_info_data_t info = { 1, 1 };
	mach_timebase_info(&info);
	return (struct kd_timebase){ info.numer, info.denom };
}

static int list_pids(int32_t *pids, size_t room)
{
	int count = proc_listallpids(pids, (int)(room * sizeof(*pids)));
	return count < 0 ? -errno : count;
}

static int list_threads(int32_t pid, uint64_t *tids, size_t room)
{
	int size = proc_pidinfo(pid, LIST_THREAD_IDS, 0, tids, (int)(room * sizeof(*tids)));
	return size <= 0 ? -ESRCH : size / (int)sizeof(*tids);
}

// A mounted disk can be opened only in its raw form, which has the same number.
static int list_disks(struct kd_device *disks, size_t room)
{
	AUTO(directory_cleanup) DIR *directory = opendir("/dev");
	size_t count = 0;
	for (struct dirent *entry; directory && count < room && (entry = readdir(directory));) {
		struct stat status;
		if (strncmp(entry->d_name, "rdisk", strlen("rdisk")) != 0 ||
		    fstatat(dirfd(directory), entry->d_name + 1, &status, 0) < 0)
			continue;
		struct kd_device *disk = &disks[count++];
		*disk = (struct kd_device){ .number = (uint32_t)status.st_rdev };
		strlcpy(disk->name, entry->d_name + 1, sizeof(disk->name));
		AUTO_CLOSE int fd = openat(dirfd(directory), entry->d_name, O_RDONLY | O_NONBLOCK);
		if (fd >= 0)
			ioctl(fd, GET_BLOCK_SIZE, &disk->block_size);
	}
	return (int)count;
}

#define ASK(pid, flavor, argument, answer) \
	(proc_pidinfo(pid, flavor, argument, answer, sizeof(*(answer))) == sizeof(*(answer)))

// A name port allows no control over the task.
static int32_t count_suspensions(int32_t pid)
{
	mach_port_t port;
	if (task_name_for_pid(mach_task_self(), pid, &port) != KERN_SUCCESS)
		return -1;
	mach_task_basic_info_data_t info;
	mach_msg_type_number_t size = MACH_TASK_BASIC_INFO_COUNT;
	kern_return_t result = task_info(port, MACH_TASK_BASIC_INFO, (task_info_t)&info, &size);
	mach_port_deallocate(mach_task_self(), port);
	return result == KERN_SUCCESS ? info.suspend_count : -1;
}

static uint32_t task_flags(int32_t pid, uint32_t bsd_flags)
{
	uint32_t flags = (bsd_flags & BSD_FLAGS_BACKGROUND ? KD_TASK_BACKGROUND : 0) |
			 (bsd_flags & BSD_FLAG_BOOSTED ? KD_TASK_BOOSTED : 0);
	uint32_t dirty = 0;
	proc_get_dirty(pid, &dirty);
	flags |= (dirty & PROC_DIRTY_IS_DIRTY ? KD_TASK_DIRTY : 0) |
		 (dirty & PROC_DIRTY_TRACKED ? KD_TASK_DIRTY_TRACKED : 0) |
		 (dirty & PROC_DIRTY_ALLOWS_IDLE_EXIT ? KD_TASK_MAY_EXIT_WHEN_IDLE : 0);
	struct proc_workqueueinfo queue;
	if (!ASK(pid, PROC_PIDWORKQUEUEINFO, 0, &queue))
		return flags;
	return flags | KD_TASK_WORKQUEUE_KNOWN |
	       (queue.pwq_state & WQ_EXCEEDED_TOTAL_THREAD_LIMIT ? KD_TASK_WORKQUEUE_AT_TOTAL_LIMIT
								 : 0) |
	       (queue.pwq_state & WQ_EXCEEDED_CONSTRAINED_THREAD_LIMIT
			? KD_TASK_WORKQUEUE_AT_CONSTRAINED_LIMIT
			: 0);
}

// The kernel keeps it by the wall clock, which has also run while the machine slept.
static int64_t start_time(const struct proc_bsdinfo *info)
{
	int64_t boot = clock_read_ns(CLOCK_REALTIME) - clock_now_ns();
	int64_t start = (int64_t)info->pbi_start_tvsec * NS_PER_S +
			(int64_t)info->pbi_start_tvusec * NS_PER_US;
	return MAX(start - boot, 0);
}

static int describe_process(int32_t pid, bool with_counters, struct kd_process *process)
{
	struct proc_taskallinfo all;
	if (!ASK(pid, PROC_PIDTASKALLINFO, 0, &all))
		return -ESRCH;
	const struct proc_taskinfo *task = &all.ptinfo;
	*process = (struct kd_process){
		.pid = pid,
		.parent = (int32_t)all.pbsd.pbi_ppid,
		.uid = all.pbsd.pbi_uid,
		.gid = all.pbsd.pbi_gid,
		.start_time = start_time(&all.pbsd),
		.terminated_user_ticks =
			task->pti_total_user - MIN(task->pti_threads_user, task->pti_total_user),
		.terminated_system_ticks = task->pti_total_system -
					   MIN(task->pti_threads_system, task->pti_total_system),
		.pageins = (uint32_t)task->pti_pageins,
		.resident_bytes = task->pti_resident_size,
		.flags = with_counters ? task_flags(pid, all.pbsd.pbi_flags) : 0,
		.suspend_count = with_counters ? count_suspensions(pid) : -1,
	};
	if (all.pbsd.pbi_name[0])
		memcpy(process->name, all.pbsd.pbi_name, sizeof(all.pbsd.pbi_name));
	else
		memcpy(process->name, all.pbsd.pbi_comm, sizeof(all.pbsd.pbi_comm));
	return 0;
}

static int describe_thread(int32_t pid, uint64_t tid, struct kd_thread *thread)
{
	struct proc_threadinfo info;
	if (!ASK(pid, THREAD_INFO_BY_ID, tid, &info))
		return -ESRCH;
	*thread = (struct kd_thread){ .tid = tid,
				      .user_ns = info.pth_user_time,
				      .system_ns = info.pth_system_time,
				      .pid = pid,
				      .run_state = info.pth_run_state,
				      .policy = info.pth_policy,
				      .flags = info.pth_flags,
				      .cpu_usage = info.pth_cpu_usage,
				      .priority = info.pth_curpri,
				      .base_priority = info.pth_priority,
				      .max_priority = info.pth_maxpriority };
	memcpy(thread->name, info.pth_name, sizeof(thread->name));
	return 0;
}

static int find_region(int32_t pid, uint64_t address, struct kd_region *region)
{
	struct proc_regionwithpathinfo info;
	if (!ASK(pid, REGION_WITH_FILE, address, &info))
		return -ENOENT;
	*region = (struct kd_region){ .pid = pid,
				      .device = info.prp_vip.vip_vi.vi_stat.vst_dev,
				      .start = info.prp_prinfo.pri_address,
				      .size = info.prp_prinfo.pri_size,
				      .file_offset = info.prp_prinfo.pri_offset,
				      .inode = info.prp_vip.vip_vi.vi_stat.vst_ino };
	memcpy(region->path, info.prp_vip.vip_path, sizeof(region->path) - 1);
	return (info.prp_prinfo.pri_protection & VM_PROT_EXECUTE) != 0;
}

static int find_shared_cache(struct kd_region *region)
{
	size_t size = 0;
	const void *start = _dyld_get_shared_cache_range(&size);
	*region = (struct kd_region){ .start = (uintptr_t)start, .size = size };
	return start && _dyld_get_shared_cache_uuid(region->uuid) ? 0 : -ENOENT;
}

static const struct kd_system macos = {
	.sysctl = call_sysctl,
	.get = get,
	.set = set,
	.ticks = mach_absolute_time,
	.timebase = timebase,
	.list_pids = list_pids,
	.list_threads = list_threads,
	.list_disks = list_disks,
	.describe_process = describe_process,
	.describe_thread = describe_thread,
	.find_region = find_region,
	.find_shared_cache = find_shared_cache,
};

const int bridge_socket_type = SOCK_STREAM;

int bridge_create(struct bridge **bridge_ret, const struct bridge_config *config, struct error *err)
{
	return kd_live_create(bridge_ret, &macos, config, err);
}

void bridge_monitor(int socket, pid_t engine)
{
	kd_monitor(socket, &macos);
}
