#include "kernel-bridge/linux/syscalls.h"

#include <seccomp.h>
#include <string.h>

#include "base/cleanup.h"
#include "base/macros.h"

// Each name has a space on either side.
static const struct family {
	const char *names;
	enum profilerd_wait_kind kind;
	uint16_t block_type;
	uint8_t traits;
} families[] = {
	{ " futex futex_wait ", PROFILERD_WAIT_FUTEX, THREAD_BLOCK_TYPE_MUTEX,
	  SYSCALL_TAKES_FUTEX },
	{ " futex_waitv ", PROFILERD_WAIT_FUTEX, THREAD_BLOCK_TYPE_MUTEX, 0 },
	{ " nanosleep clock_nanosleep ", PROFILERD_WAIT_SLEEP, THREAD_BLOCK_TYPE_SNOOZE, 0 },
	{ " pause rt_sigsuspend rt_sigtimedwait ", PROFILERD_WAIT_OTHER, THREAD_BLOCK_TYPE_SIGNAL,
	  0 },
	{ " semop semtimedop ", PROFILERD_WAIT_OTHER, THREAD_BLOCK_TYPE_SEMAPHORE, 0 },
	{ " poll ppoll select pselect6 epoll_wait epoll_pwait epoll_pwait2 ", PROFILERD_WAIT_POLL,
	  THREAD_BLOCK_TYPE_CONDITION_VARIABLE, 0 },
	{ " io_uring_enter ", PROFILERD_WAIT_POLL, THREAD_BLOCK_TYPE_CONDITION_VARIABLE,
	  SYSCALL_SENDS },
	{ " fsync fdatasync syncfs sync_file_range ", PROFILERD_WAIT_IO,
	  THREAD_BLOCK_TYPE_CONDITION_VARIABLE, SYSCALL_TAKES_FD },
	{ " sync msync io_getevents io_pgetevents ", PROFILERD_WAIT_IO,
	  THREAD_BLOCK_TYPE_CONDITION_VARIABLE, 0 },
	{ " write writev sendto sendmsg sendmmsg sendfile splice connect ", PROFILERD_WAIT_OTHER,
	  THREAD_BLOCK_TYPE_CONDITION_VARIABLE, SYSCALL_TAKES_FD | SYSCALL_SENDS },
	{ " close shutdown ", PROFILERD_WAIT_OTHER, THREAD_BLOCK_TYPE_OTHER, SYSCALL_SENDS },
	{ " read readv pread64 preadv preadv2 pwrite64 pwritev pwritev2 recvfrom recvmsg recvmmsg"
	  " accept accept4 flock fcntl ioctl fallocate ftruncate getdents64 copy_file_range tee"
	  " vmsplice mq_timedsend mq_timedreceive ",
	  PROFILERD_WAIT_OTHER, THREAD_BLOCK_TYPE_CONDITION_VARIABLE, SYSCALL_TAKES_FD },
};

static const struct family *family_of(const char *name)
{
	static const struct family other = { "", PROFILERD_WAIT_OTHER, THREAD_BLOCK_TYPE_OTHER, 0 };
	char word[64];
	snprintf(word, sizeof(word), " %s ", name);
	for (size_t i = 0; i < ARRAY_SIZE(families); i++)
		if (strstr(families[i].names, word))
			return &families[i];
	return &other;
}

void syscalls_init(struct syscalls *syscalls)
{
	for (int number = 0; number < SYSCALL_LIMIT; number++) {
		struct syscall *syscall = &syscalls->by_number[number];
		AUTO_FREE char *name = seccomp_syscall_resolve_num_arch(SCMP_ARCH_NATIVE, number);
		if (name)
			snprintf(syscall->name, sizeof(syscall->name), "%s", name);
		else if (number != NO_SYSCALL)
			snprintf(syscall->name, sizeof(syscall->name), "syscall_%d", number);
		const struct family *family = family_of(syscall->name);
		syscall->kind = family->kind;
		syscall->block_type = family->block_type;
		syscalls->traits[number] = family->traits;
	}
}
