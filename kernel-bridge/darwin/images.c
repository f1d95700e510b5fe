// Images, from two sources. dyld's records come in time and have a UUID, but no size, and a process
// can forge them. The kernel's list of a process's regions is true, but comes later, if the process
// lives that long. So a record makes a provisional image in its writer's team, and the list
// corrects it.
#include <stdio.h>

#include "base/cleanup.h"
#include "kernel-bridge/darwin/apply.h"

// An image of unknown size reaches to the next one, or this far.
#define IMAGE_REACH GIB
#define SHARED_CACHE_REACH (8 * GIB)

#define KEEP_FILES_NS (10 * NS_PER_S)
#define SWEEP_FILES_EVERY 1024

// Clients find the cache's files by its UUID.
#define SHARED_CACHE_NAME "dyld_shared_cache"

enum origin {
	MADE_UP, // holds frames that lie in no known image, so that their addresses are kept
	ANNOUNCED,
	ANNOUNCED_CACHE,
	LISTED,
};

// The census's image follows it in memory.
struct image_notes {
	enum origin origin;
	uint32_t scan; // of its team, when it was made or last listed
};

static struct image_notes *notes_of(const struct image *image)
{
	return (struct image_notes *)image - 1;
}

static struct kd_file *file_of(const struct image *image)
{
	return image->file ? CONTAINER_OF(image->file, struct kd_file, file) : NULL;
}

static bool has_uuid(const struct kd_region *region)
{
	return memcmp(region->uuid, (uint8_t[KD_UUID_SIZE]){ 0 }, KD_UUID_SIZE) != 0;
}

static bool is_forgotten(void *context, void *pointer)
{
	struct kd_decoder *decoder = context;
	struct kd_file *file = pointer;
	if (file->holders || decoder->keeper.now - file->released_at < KEEP_FILES_NS)
		return false;
	id_map_remove(&decoder->files_by_number, file->file.number);
	free(file);
	return true;
}

// Clients keep names by a file's number. So all that a record claims goes into the identity, and a
// process shares a number with another only where it tells the truth about that other's file.
static uint64_t identify(const struct kd_region *region)
{
	uint64_t uuid[2];
	memcpy(uuid, region->uuid, sizeof(uuid));
	uint64_t hash = id_mix(id_mix(id_mix(region->inode, region->device), uuid[0]), uuid[1]);
	for (size_t i = 0; region->path[i]; i++)
		hash = id_mix(hash, (uint8_t)region->path[i]);
	return hash;
}

static struct kd_file *find_file(struct kd_decoder *decoder, const struct kd_region *region)
{
	uint64_t identity = identify(region);
	struct kd_file *file = id_map_get(&decoder->files, identity);
	if (file)
		return file;
	if (decoder->files.count >= decoder->sweep_files_at) {
		id_map_remove_if(&decoder->files, is_forgotten, decoder);
		decoder->sweep_files_at = 2 * decoder->files.count + SWEEP_FILES_EVERY;
	}
	if (!(file = calloc(1, sizeof(*file))) || id_map_set(&decoder->files, identity, file) < 0) {
		free(file);
		return NULL;
	}
	file->file.number = ++decoder->last_file;
	file->file.build_id_size = has_uuid(region) ? KD_UUID_SIZE : 0;
	memcpy(file->file.build_id, region->uuid, KD_UUID_SIZE);
	(void)id_map_set(&decoder->files_by_number, file->file.number, file);
	return file;
}

const struct kd_file *kd_decoder_find_file(const struct kd_decoder *decoder, uint32_t number)
{
	return id_map_get(&decoder->files_by_number, number);
}

void kd_free_files(struct kd_decoder *decoder)
{
	id_map_free_all(&decoder->files);
	id_map_deinit(&decoder->files_by_number);
}

static void destroy_image(const struct kd_decoder *decoder, struct image *image)
{
	struct kd_file *file = file_of(image);
	if (file && --file->holders == 0)
		file->released_at = decoder->keeper.now;
	free(notes_of(image));
}

void kd_free_images(struct kd_decoder *decoder, struct team *team)
{
	while (team->images.count)
		destroy_image(decoder, team->images.items[--team->images.count]);
}

// Adds a copy of `model`, which overlaps no image.
static const struct image *add_image(struct kd_decoder *decoder, struct team *team,
				     const struct image *model, const char *path,
				     struct image_notes notes)
{
	size_t length = strnlen(path, KD_PATH_SIZE - 1);
	struct image_notes *memory = NULL;
	if (team->images.count < MAX(decoder->config.max_images_per_team, 1))
		memory = calloc(1, sizeof(notes) + sizeof(*model) + length + 1);
	if (memory) {
		*memory = notes;
		struct image *image = memcpy(memory + 1, model, sizeof(*model));
		memcpy(image->path, path, length);
		if (image->file)
			file_of(image)->holders++;
		if (census_add_image(&decoder->keeper, team, image) == 0)
			return image;
		destroy_image(decoder, image);
	}
	kd_tell_loss(decoder, B_SYSTEM_PROFILER_IMAGE_EVENTS, 1, decoder->keeper.now);
	return NULL;
}

static void remove_image(struct kd_decoder *decoder, struct team *team, size_t index)
{
	struct image *image = team->images.items[index];
	census_remove_image(&decoder->keeper, team, index);
	destroy_image(decoder, image);
}

static struct image *image_from(const struct team *team, uint64_t address)
{
	size_t index = team_image_index(team, address);
	return index < team->images.count ? team->images.items[index] : NULL;
}

// Frees a range. An image whose size was a guess keeps its part below.
static void clear_range(struct kd_decoder *decoder, struct team *team, uint64_t start, uint64_t end)
{
	struct image *image;
	while ((image = image_from(team, start)) && image->start < end) {
		census_remove_image(&decoder->keeper, team, team_image_index(team, start));
		image->end = start;
		if (image->start < start && notes_of(image)->origin != MADE_UP &&
		    notes_of(image)->origin != LISTED)
			add_image(decoder, team, image, image->path, *notes_of(image));
		destroy_image(decoder, image);
	}
}

int kd_add_kernel_image(struct kd_decoder *decoder)
{
	struct image model = { .type = B_SYSTEM_IMAGE,
			       .start = KD_KERNEL_ADDRESS_START,
			       .end = UINT64_MAX };
	return add_image(decoder, &decoder->kernel, &model, "[kernel]",
			 (struct image_notes){ LISTED })
		       ? 0
		       : -ENOMEM;
}

void kd_copy_images(struct kd_decoder *decoder, struct kd_team *team, const struct kd_team *parent)
{
	for (size_t i = 0; i < parent->team.images.count; i++) {
		const struct image *image = parent->team.images.items[i];
		if (notes_of(image)->origin != MADE_UP)
			add_image(decoder, &team->team, image, image->path,
				  (struct image_notes){ notes_of(image)->origin });
	}
}

const struct image *kd_cover_address(struct kd_decoder *decoder, struct team *team,
				     uint64_t address)
{
	size_t index = team_image_index(team, address);
	const struct image *next = index < team->images.count ? team->images.items[index] : NULL;
	if (LIKELY(next && next->start <= address))
		return next;
	uint64_t start = index ? team->images.items[index - 1]->end : 0;
	struct image model = { .type = B_LIBRARY_IMAGE,
			       .start = start,
			       .end = next ? next->start : KD_USER_ADDRESS_END,
			       .file_offset = start };
	return add_image(decoder, team, &model, "[unknown]", (struct image_notes){ MADE_UP });
}

void kd_need_regions(struct kd_decoder *decoder, struct kd_team *team)
{
	if (!decoder->config.is_file && !team->awaits_regions &&
	    kd_team_is_wanted(decoder, &team->team, KD_NEEDS_IMAGES))
		team->awaits_regions = ARRAY_PUSH(&decoder->wants_regions, team->pid) == 0;
}

static bool is_program(const struct team *team, const char *path)
{
	const char *slash = strrchr(path, '/');
	return slash && strncmp(slash + 1, team->name, KD_SHORT_NAME_LENGTH) == 0;
}

static void add_region(struct kd_decoder *decoder, struct kd_team *team,
		       const struct kd_region *region, enum origin origin)
{
	struct kd_file *file = find_file(decoder, region);
	if (file && origin == LISTED) {
		file->pid = team->pid;
		file->address = region->start;
		file->inode = region->inode;
	}
	struct image model = {
		.type = is_program(&team->team, region->path) ? B_APP_IMAGE : B_LIBRARY_IMAGE,
		.start = region->start,
		.end = region->start + MIN(region->size, KD_USER_ADDRESS_END - region->start),
		.file_offset = region->file_offset,
		.device = region->device,
		.inode = region->inode,
		.file = file ? &file->file : NULL,
	};
	clear_range(decoder, &team->team, model.start, model.end);
	add_image(decoder, &team->team, &model, region->path,
		  (struct image_notes){ origin, team->scan });
}

static uint64_t guess_size(const struct team *team, uint64_t start, uint64_t reach)
{
	for (size_t i = team_image_index(team, start); i < team->images.count; i++) {
		const struct image *image = team->images.items[i];
		if (image->start > start && notes_of(image)->origin != MADE_UP)
			return MIN(image->start - start, reach);
	}
	return reach;
}

static void announce_cache(struct kd_decoder *decoder, struct kd_team *team,
			   const struct kd_region *cache)
{
	struct kd_region region = { .start = cache->start, .path = SHARED_CACHE_NAME };
	memcpy(region.uuid, cache->uuid, KD_UUID_SIZE);
	region.size = memcmp(region.uuid, decoder->shared_cache.uuid, KD_UUID_SIZE) == 0
			      ? decoder->shared_cache.size
			      : 0;
	region.size = region.size ?: guess_size(&team->team, region.start, SHARED_CACHE_REACH);
	add_region(decoder, team, &region, ANNOUNCED_CACHE);
}

void kd_on_image(struct kd_decoder *decoder, struct kd_fact *fact)
{
	const struct kd_task *task = kd_find_task(decoder, fact->tid);
	struct kd_region *region = fact->data;
	if (!task || !region || region->start >= KD_USER_ADDRESS_END || !has_uuid(region))
		return;
	struct kd_team *team = kd_team_of(task->thread.team);
	const struct image *there = image_from(&team->team, region->start);
	if (fact->id == KD_SHARED_CACHE) {
		announce_cache(decoder, team, region);
	} else if (fact->id == KD_IMAGE_MAPPED) {
		region->size = guess_size(&team->team, region->start, IMAGE_REACH);
		if (!region->path[0])
			snprintf(region->path, sizeof(region->path), "[image at %#llx]",
				 (unsigned long long)region->start);
		add_region(decoder, team, region, ANNOUNCED);
		kd_need_regions(decoder, team);
	} else if (there && there->start == region->start && notes_of(there)->origin != MADE_UP) {
		remove_image(decoder, &team->team, team_image_index(&team->team, region->start));
	}
}

static void on_region_listed(struct kd_decoder *decoder, struct kd_team *team,
			     struct kd_region *region)
{
	if (region->start >= KD_USER_ADDRESS_END || !region->size)
		return;
	struct image *there = image_from(&team->team, region->start);
	bool is_same = there && there->start == region->start && there->file;
	enum origin origin = is_same ? notes_of(there)->origin : MADE_UP;
	if (origin == LISTED && there->inode == region->inode &&
	    there->end - there->start == region->size) {
		notes_of(there)->scan = team->scan;
		return;
	}
	// Offsets count from the Mach-O header where there is a UUID, and else from the file's
	// start.
	if (origin == ANNOUNCED && there->inode == region->inode) {
		memcpy(region->uuid, there->file->build_id, KD_UUID_SIZE);
		region->file_offset = 0;
	}
	add_region(decoder, team, region, LISTED);
}

static void on_regions_ended(struct kd_decoder *decoder, struct kd_team *team)
{
	bool has_cache = false, has_guesses = false, has_listed = false;
	for (size_t i = 0; i < team->team.images.count; i++) {
		const struct image_notes *notes = notes_of(team->team.images.items[i]);
		has_listed |= notes->origin == LISTED && notes->scan == team->scan;
	}
	// An empty list is that of a process that has ended, and corrects nothing.
	for (size_t i = team->team.images.count; has_listed && i--;) {
		const struct image_notes *notes = notes_of(team->team.images.items[i]);
		has_cache |= notes->origin == ANNOUNCED_CACHE;
		// A list can be older than a record, so a guess outlasts one list.
		if ((notes->origin == LISTED || notes->origin == ANNOUNCED) &&
		    notes->scan != team->scan)
			remove_image(decoder, &team->team, i);
		else
			has_guesses |= notes->origin == ANNOUNCED;
	}
	const struct kd_region *cache = &decoder->shared_cache;
	if (has_listed && !has_cache && cache->size && cache->start < KD_USER_ADDRESS_END)
		announce_cache(decoder, team, cache);
	team->scan += has_listed;
	team->has_regions = true;
	team->awaits_regions = false;
	if (has_guesses)
		kd_need_regions(decoder, team);
}

void kd_on_region_finding(struct kd_decoder *decoder, struct kd_fact *fact)
{
	struct kd_region *region = fact->data;
	struct kd_team *team = kd_find_team(decoder, region->pid);
	region->path[KD_PATH_SIZE - 1] = '\0';
	if (fact->id == KD_FOUND_SHARED_CACHE)
		decoder->shared_cache = *region;
	else if (team && fact->id == KD_FOUND_REGION)
		on_region_listed(decoder, team, region);
	else if (team)
		on_regions_ended(decoder, team);
}
