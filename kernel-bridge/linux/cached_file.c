#include "kernel-bridge/linux/cached_file.h"

#include <fcntl.h>
#include <string.h>

#include "base/elf_layout.h"

static int read_status(int fd, struct statx *status_ret)
{
	return statx(fd, "", AT_EMPTY_PATH | AT_STATX_DONT_SYNC, STATX_BASIC_STATS, status_ret);
}

static void read_build_id(int fd, struct image_file *file)
{
	AUTO(elf_cleanup) Elf *elf = elf_open(fd);
	struct elf_layout layout;
	if (elf && elf_layout_read(elf, &layout) == 0) {
		file->build_id_size = layout.build_id_size;
		memcpy(file->build_id, layout.build_id, layout.build_id_size);
	}
}

struct cached_file *cached_file_create(int fd)
{
	struct cached_file *file = calloc(1, sizeof(*file));
	if (!file) {
		fd_cleanup(&fd);
		return NULL;
	}
	file->fd = fd;
	if (fd >= 0 && read_status(fd, &file->status) == 0)
		read_build_id(fd, &file->public);
	return file;
}

void cached_file_destroy(struct cached_file *file)
{
	if (!file)
		return;
	fd_cleanup(&file->fd);
	unwind_rules_destroy(file->rules);
	free(file);
}

static bool is_same_time(struct statx_timestamp a, struct statx_timestamp b)
{
	return a.tv_sec == b.tv_sec && a.tv_nsec == b.tv_nsec;
}

// Deleting a file changes its ctime, but not what it holds.
static bool is_same_version(const struct statx *a, const struct statx *b)
{
	return a->stx_size == b->stx_size && is_same_time(a->stx_mtime, b->stx_mtime) &&
	       (is_same_time(a->stx_ctime, b->stx_ctime) || (a->stx_nlink && !b->stx_nlink));
}

bool cached_file_is_unchanged(const struct cached_file *file)
{
	struct statx status;
	return read_status(file->fd, &status) == 0 && is_same_version(&file->status, &status);
}

bool cached_file_holds_same_code(const struct cached_file *file)
{
	if (cached_file_is_unchanged(file))
		return true;
	struct image_file now = { 0 };
	read_build_id(file->fd, &now);
	return now.build_id_size && now.build_id_size == file->public.build_id_size &&
	       memcmp(now.build_id, file->public.build_id, now.build_id_size) == 0;
}

uint64_t cached_file_hash(const struct cached_file *file)
{
	return id_mix(id_mix(file->status.stx_dev_major, file->status.stx_dev_minor),
		      file->status.stx_ino);
}

bool cached_file_is_same(const struct cached_file *a, const struct cached_file *b)
{
	return a->status.stx_dev_major == b->status.stx_dev_major &&
	       a->status.stx_dev_minor == b->status.stx_dev_minor &&
	       a->status.stx_ino == b->status.stx_ino && is_same_version(&a->status, &b->status);
}
