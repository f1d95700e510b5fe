#include "kernel-bridge/linux/waits.h"

#include <arpa/inet.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#define NAME_SIZE (2 * FILE_PATH_MAX + 8)

void waits_clear(struct waits *waits)
{
	wait_table_clear(&waits->table);
	for (size_t i = 0; i < FILE_NAME_SLOTS; i++)
		free(waits->file_names[i].text);
	memset(waits->file_names, 0, sizeof(waits->file_names));
}

static void write_endpoint(char *out, size_t size, int family, const void *address, uint16_t port)
{
	char host[INET6_ADDRSTRLEN] = "";
	inet_ntop(family, address, host, sizeof(host));
	snprintf(out, size, family == AF_INET6 ? "[%s]:%u" : "%s:%u", host, port);
}

static void write_socket(char name[NAME_SIZE], const struct file_record *record)
{
	if (record->family != AF_INET && record->family != AF_INET6) {
		snprintf(name, NAME_SIZE, "%ssocket:[%llu]",
			 record->family == AF_UNIX ? "unix " : "", record->inode);
		return;
	}
	char local[64], remote[64] = "";
	write_endpoint(local, sizeof(local), record->family, record->local_address,
		       record->local_port);
	if (record->remote_port)
		write_endpoint(remote, sizeof(remote), record->family, record->remote_address,
			       record->remote_port);
	const char *protocol = record->protocol == IPPROTO_TCP	 ? "tcp "
			       : record->protocol == IPPROTO_UDP ? "udp "
								 : "";
	snprintf(name, NAME_SIZE, "%ssocket %s%s%s", protocol, local, *remote ? " to " : "",
		 remote);
}

// Writes from the end of `name` backwards, and returns the start. A lone component is the name of a
// file that is in no directory, such as "[eventfd]".
static const char *write_path(char name[NAME_SIZE], const struct file_record *record)
{
	const char *first = (const char *)(record + 1), *end = first + record->path_size;
	char *start = &name[NAME_SIZE - 1];
	*start = '\0';
	size_t count = 0;
	for (const char *part = first; part < end; part += strlen(part) + 1, count++) {
		size_t length = strlen(part);
		if (!length)
			return *start ? start : "/";
		start -= length;
		memcpy(start, part, length);
		*--start = '/';
	}
	return count == 1 ? start + 1 : memcpy(start - 3, "...", 3);
}

void waits_name_file(struct waits *waits, const struct file_record *record)
{
	char buffer[NAME_SIZE];
	const char *text = buffer;
	if (S_ISSOCK(record->mode))
		write_socket(buffer, record);
	else if (S_ISFIFO(record->mode) && record->path_size <= 1)
		snprintf(buffer, sizeof(buffer), "pipe:[%llu]", record->inode);
	else
		text = write_path(buffer, record);

	struct file_name *name = &waits->file_names[record->key % FILE_NAME_SLOTS];
	free(name->text);
	*name = (struct file_name){
		.key = record->key,
		.text = strdup(text),
		.is_on_disk =
			S_ISREG(record->mode) || S_ISBLK(record->mode) || S_ISDIR(record->mode),
	};
}

static struct wait_object describe(const struct waits *waits, enum task_state state,
				   uint32_t number, uint64_t object)
{
	const struct syscall *syscall = &waits->syscalls.by_number[number];
	const struct file_name *file = &waits->file_names[object % FILE_NAME_SLOTS];
	uint8_t traits = waits->syscalls.traits[number];
	bool has_file = (traits & SYSCALL_TAKES_FD) && file->key == object && file->text;
	struct wait_object wait = { .type = THREAD_BLOCK_TYPE_OTHER,
				    .syscall = syscall->name,
				    .name = has_file ? file->text : "" };

	if (state == STATE_STOPPED) {
		wait.type = THREAD_BLOCK_TYPE_SIGNAL;
		wait.name = "stopped";
	} else if (state == STATE_IO_WAIT || syscall->kind == PROFILERD_WAIT_IO ||
		   (state == STATE_UNINTERRUPTIBLE && has_file && file->is_on_disk)) {
		wait.type = THREAD_BLOCK_TYPE_CONDITION_VARIABLE;
		wait.kind = PROFILERD_WAIT_IO;
	} else if (state == STATE_SLEEPING) { // any other wait is the kernel's, not the call's
		wait.type = syscall->block_type;
		wait.kind = syscall->kind;
		wait.address = traits & SYSCALL_TAKES_FUTEX ? object : 0;
	}
	return wait;
}

const struct wait_object *waits_look_up(struct waits *waits, struct task *task, uint64_t identity,
					enum task_state state, uint32_t syscall, uint64_t object)
{
	struct wait_entry *entry = wait_table_find(&waits->table, identity);
	if (!entry) {
		struct wait_object wait = describe(waits, state, syscall, object);
		entry = wait_table_add(&waits->table, identity, &wait);
	}
	wait_entry_hold(&task->wait, entry);
	return entry ? &entry->object : &unknown_wait_object;
}
