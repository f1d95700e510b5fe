// What Linux's C library has and macOS's lacks. The build puts this ahead of every file.
#pragma once

#include <errno.h>
#include <sys/socket.h>
#include <time.h>

// The first is the clock of the kernel's trace. As on Linux, it stops while the machine sleeps.
#undef CLOCK_MONOTONIC
#define CLOCK_MONOTONIC CLOCK_UPTIME_RAW
#define CLOCK_BOOTTIME CLOCK_MONOTONIC_RAW

#define st_mtim st_mtimespec

#define TEMP_FAILURE_RETRY(call)                       \
	({                                             \
		__typeof__(call) result_;              \
		do                                     \
			result_ = (call);              \
		while (result_ < 0 && errno == EINTR); \
		result_;                               \
	})

// These take a second step, so another thread's child can inherit the descriptor.
#define MSG_CMSG_CLOEXEC 0
#define SOCK_CLOEXEC 0x10000000
#define SOCK_NONBLOCK 0x20000000
int compat_socket(int domain, int type, int protocol);
int compat_socketpair(int domain, int type, int protocol, int ends[2]);
#define socket(...) compat_socket(__VA_ARGS__)
#define socketpair(...) compat_socketpair(__VA_ARGS__)
