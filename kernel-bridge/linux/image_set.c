#include "kernel-bridge/linux/image_set.h"

#include <string.h>

#include "base/cleanup.h"
#include "kernel-bridge/linux/cached_file.h"
#include "kernel-bridge/linux/capture.h"

struct tracked_image {
	int64_t seen_at; // when it was last known to be mapped
	bool lacks_late_file;
	struct image image;
};

static struct tracked_image *tracked(const struct image *image)
{
	return CONTAINER_OF(image, struct tracked_image, image);
}

static void free_image(struct capture *capture, struct image *image)
{
	file_release(image->file, capture->keeper.now);
	free(tracked(image));
}

static int add_image(struct capture *capture, struct process *process,
		     const struct tracked_image *model, const char *path)
{
	size_t path_size = strlen(path) + 1;
	struct tracked_image *copy = NULL;
	if (process->team.images.count < capture->config.max_images_per_team)
		copy = malloc(sizeof(*copy) + path_size);
	if (copy) {
		*copy = *model;
		memcpy(copy->image.path, path, path_size);
	}
	if (!copy || census_add_image(&capture->keeper, &process->team, &copy->image) < 0) {
		free(copy);
		losses_add(&capture->losses, LOSS_IMAGES, capture->keeper.now);
		return -ENOMEM;
	}
	file_hold(copy->image.file);
	process->has_late_files |= copy->lacks_late_file;
	return 0;
}

int image_set_add_copy(struct capture *capture, struct process *process, const struct image *model,
		       const char *path)
{
	struct tracked_image copy = { .seen_at = capture->keeper.now, .image = *model };
	return add_image(capture, process, &copy, path);
}

void image_set_inherit(struct capture *capture, struct process *process,
		       const struct process *creator)
{
	for (size_t i = 0; i < creator->team.images.count; i++) {
		const struct image *image = creator->team.images.items[i];
		add_image(capture, process, tracked(image), image->path);
	}
}

void image_set_clear(struct capture *capture, struct process *process)
{
	while (process->team.images.count)
		free_image(capture, process->team.images.items[--process->team.images.count]);
	process->has_late_files = false;
}

static bool is_vdso(const char *path)
{
	return strcmp(path, "[vdso]") == 0;
}

// Whether the two would show the same bytes wherever they overlap.
static bool has_same_backing(const struct image *image, const struct mapping *mapping)
{
	if (!image->inode || !mapping->inode)
		return image->inode == mapping->inode &&
		       is_vdso(image->path) == is_vdso(mapping->path);
	return image->inode == mapping->inode && image->device == mapping->device &&
	       image->start - image->file_offset == mapping->start - mapping->file_offset;
}

// Returns the image that makes the mapping no news, or NULL. A library that was unloaded, rewritten
// in place and loaded again has the same address and inode.
static struct image *covering_image(const struct team *team, const struct mapping *mapping)
{
	size_t index = team_image_index(team, mapping->start);
	struct image *image = index < team->images.count ? team->images.items[index] : NULL;
	if (!image || image->start > mapping->start || image->end < mapping->end ||
	    !has_same_backing(image, mapping) || tracked(image)->lacks_late_file)
		return NULL;
	bool is_replaced = mapping->is_new && mapping->inode && image->file &&
			   !cached_file_is_unchanged(cached_file_of(image->file));
	return is_replaced ? NULL : image;
}

static enum file_answer find_file(struct capture *capture, const struct process *process,
				  const struct mapping *mapping, struct image_file **file_ret)
{
	*file_ret = NULL;
	// We have no copy of the 32-bit vDSO.
	if (mapping->inode || (is_vdso(mapping->path) && mapping->start <= UINT32_MAX))
		return files_find(capture, process, mapping, file_ret);
	if (!is_vdso(mapping->path))
		return FILE_NOT_ELF;
	*file_ret = capture->files.vdso;
	return FILE_FOUND;
}

bool image_set_prepare(struct capture *capture, struct process *process,
		       const struct mapping *mapping)
{
	struct image_file *file;
	return (!process->is_in_exec && covering_image(&process->team, mapping)) ||
	       find_file(capture, process, mapping, &file) != FILE_OPENING;
}

static void add_piece(struct capture *capture, struct process *process, const struct image *whole,
		      uint64_t start, uint64_t end)
{
	struct tracked_image piece = *tracked(whole);
	piece.image.start = start;
	piece.image.end = end;
	piece.image.file_offset += whole->inode ? start - whole->start : 0;
	if (start < end)
		add_image(capture, process, &piece, whole->path);
}

// Clears the way for `image`. It swallows those of the same backing that it touches, so that a
// runtime which flips the protection of its code settles on one image.
static void make_room(struct capture *capture, struct process *process,
		      const struct mapping *mapping, struct image *image)
{
	struct team *team = &process->team;
	for (;;) {
		size_t index = team_image_index(team, mapping->start);
		if (index == team->images.count || team->images.items[index]->start >= mapping->end)
			return;
		struct image *old = team->images.items[index];
		census_remove_image(&capture->keeper, team, index);
		if (!mapping->inode && has_same_backing(old, mapping)) {
			image->start = MIN(image->start, old->start);
			image->end = MAX(image->end, old->end);
		} else {
			add_piece(capture, process, old, old->start, mapping->start);
			add_piece(capture, process, old, mapping->end, old->end);
		}
		free_image(capture, old);
	}
}

static bool overlaps_newer(const struct team *team, const struct mapping *mapping)
{
	for (size_t i = team_image_index(team, mapping->start);
	     i < team->images.count && team->images.items[i]->start < mapping->end; i++)
		if (tracked(team->images.items[i])->seen_at > mapping->time)
			return true;
	return false;
}

static int32_t image_type(const struct process *process, const struct mapping *mapping,
			  enum file_answer answer)
{
	if (answer == FILE_NOT_ELF)
		return B_ADD_ON_IMAGE;
	bool is_program =
		mapping->start <= process->code_start && process->code_start < mapping->end;
	return is_program ? B_APP_IMAGE : B_LIBRARY_IMAGE;
}

void image_set_apply(struct capture *capture, struct process *process,
		     const struct mapping *mapping)
{
	struct image *covering = covering_image(&process->team, mapping);
	if (covering) {
		tracked(covering)->seen_at = MAX(tracked(covering)->seen_at, mapping->time);
		return;
	}
	if (!mapping->is_new && overlaps_newer(&process->team, mapping))
		return;

	struct image_file *file;
	enum file_answer answer = find_file(capture, process, mapping, &file);
	struct tracked_image model = {
		.seen_at = mapping->time,
		.lacks_late_file = answer == FILE_LATE || answer == FILE_OPENING,
		.image = { .type = image_type(process, mapping, answer),
			   .start = mapping->start,
			   .end = mapping->end,
			   .file_offset = mapping->file_offset,
			   .device = mapping->device,
			   .inode = mapping->inode,
			   .file = file },
	};
	make_room(capture, process, mapping, &model.image);
	add_image(capture, process, &model, mapping->path);
}

void image_set_remove_older(struct capture *capture, struct process *process, int64_t time)
{
	for (size_t i = process->team.images.count; i-- > 0;) {
		struct image *image = process->team.images.items[i];
		if (tracked(image)->seen_at >= time)
			continue;
		census_remove_image(&capture->keeper, &process->team, i);
		free_image(capture, image);
	}
}
