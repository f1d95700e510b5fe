#include "kernel-bridge/linux/lending.h"

#include "base/cleanup.h"
#include "kernel-bridge/linux/cached_file.h"
#include "kernel-bridge/linux/capture.h"
#include "kernel-bridge/linux/privileged.h"

struct lending {
	struct errand errand;
	struct cached_file *file;
	struct bridge_user user; // root, for a caller who may see everything
	struct bridge_opened opened;
};

// What has been rewritten in place would give its successor's names.
static int reopen(int monitor_socket, const struct cached_file *file,
		  const struct bridge_user *user)
{
	if (!cached_file_holds_same_code(file))
		return -ENOENT;
	return privileged_open(
		monitor_socket,
		&(struct privileged_request){ REOPEN_FILE, .fd = file->fd, .user = *user });
}

static void open_afresh(struct errand *errand)
{
	struct lending *lending = (struct lending *)errand;
	const struct capture *capture = errand->capture;
	lending->opened.fd =
		&lending->file->public == capture->files.kernel
			? privileged_open(capture->config.monitor_socket,
					  &(struct privileged_request){ OPEN_KERNEL_SYMBOLS })
			: reopen(capture->config.monitor_socket, lending->file, &lending->user);
}

static bool hand_over(struct errand *errand)
{
	struct lending *lending = (struct lending *)errand;
	CENSUS_TELL(&errand->capture->keeper, FILE_OPENED, .opened = &lending->opened);
	lending->opened.fd = -1;
	return true;
}

static void release_lending(struct errand *errand)
{
	struct lending *lending = (struct lending *)errand;
	fd_cleanup(&lending->opened.fd);
	file_release(&lending->file->public, clock_now_ns());
}

static const struct errand_kind lending_kind = { sizeof(struct lending), open_afresh, hand_over,
						 release_lending };

int lending_start(struct capture *capture, uint32_t number, const struct bridge_user *user,
		  uint64_t ticket)
{
	struct cached_file *file = id_map_get(&capture->files.by_number, number);
	if (!file)
		return -ENOENT;
	if (user && &file->public == capture->files.kernel)
		return -EACCES;
	struct lending *lending = errand_create(&capture->errands, &lending_kind);
	if (!lending)
		return -ENOMEM;
	lending->file = file;
	lending->user = user ? *user : (struct bridge_user){ 0 };
	lending->opened = (struct bridge_opened){ ticket, -1 };
	file_hold(&file->public);
	return errand_start(&lending->errand, ERRAND_UNORDERED);
}
