// What each operating system spells in its own way. Functions return a negative errno on failure.
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <sys/types.h>

extern const char platform_socket_path[];
extern const char platform_opener[]; // the program that shows a file on the desktop
extern const char platform_service_command[]; // what starts the installed daemon
extern const char platform_curl_library[]; // for dlopen()
extern const gid_t platform_trusted_group; // It may write to the socket's directory. Or -1.

// Who is at the other end of a Unix socket, as of its connect() or listen().
struct peer {
	pid_t pid; // 0 if outside our pid namespace
	uid_t uid;
	gid_t gid;
};

int platform_peer(int socket, struct peer *peer_ret);
// Gives the peer's supplementary groups. Returns how many: 0 if they do not all fit.
size_t platform_peer_groups(int socket, gid_t *groups, size_t capacity);

// Whether the peer has yet to read some of what was sent.
bool platform_socket_has_unread(int socket);

// Maps `size` zeroed bytes for writing. Returns a descriptor through which they can only be read.
int platform_share_read_only(size_t size, void **memory_ret);

// Returns a descriptor of an unchangeable copy. Only Linux has it.
int platform_sealed_copy(const char *name, const void *bytes, size_t size);

uint64_t platform_peak_resident_bytes(void);
// The CPU time that a process has used, or 0 if it cannot be read.
int64_t platform_cpu_ns(pid_t pid);

// Gives the absolute path of the running program.
int platform_program_path(char *path, size_t size);

// Gives freed memory back to the system, which the allocator would keep after a burst.
void platform_trim_memory(void);

// Closes every descriptor from `first` on.
void platform_close_from(int first);
