#include "client/symbols/macho_program.h"

#include <fcntl.h>
#include <limits.h>
#include <string.h>

#include "base/cleanup.h"
#include "base/macros.h"
#include "client/symbols/debug_dirs.h"
#include "client/symbols/dyld_cache.h"
#include "client/symbols/process_files.h"

// The daemon's name for the image of any cache.
#define CACHE_NAME "dyld_shared_cache"

struct slice {
	uint64_t offset;
	struct macho_symbols symbols;
	bool is_loaded;
};

struct macho_program {
	struct dyld_cache *cache; // or else:
	int fd;
	bool has_uuid;
	uint32_t symbol_count;
	struct slice slices[MACHO_SLICES_MAX];
	size_t slice_count;
};

static void add_to_index(struct macho_finder *finder, const uint8_t *uuid, const char *path)
{
	struct macho_known_file file = { .path = realpath(path, NULL) };
	memcpy(file.uuid, uuid, sizeof(file.uuid));
	if (!file.path || ARRAY_PUSH(&finder->index, file) < 0)
		free(file.path);
}

static void index_file(void *finder, const char *path)
{
	AUTO_CLOSE int fd = debug_dirs_open(path);
	struct macho_image image;
	uint64_t offsets[MACHO_SLICES_MAX];
	if (dyld_cache_read_uuid(fd, image.uuid))
		add_to_index(finder, image.uuid, path);
	for (size_t i = 0, count = macho_find_slices(fd, offsets); i < count; i++)
		if (macho_image_read(fd, offsets[i], &image))
			add_to_index(finder, image.uuid, path);
}

void macho_finder_deinit(struct macho_finder *finder)
{
	for (size_t i = 0; i < finder->index.count; i++)
		free(finder->index.items[i].path);
	free(finder->index.items);
}

// Takes `fd` over. Without a UUID, any Mach-O file or cache will do.
static void consider(struct macho_program *program, const uint8_t *uuid, int fd, const char *path)
{
	AUTO_CLOSE int owned = fd;
	struct macho_image image;
	if (program->cache)
		return;
	if (dyld_cache_read_uuid(fd, image.uuid) &&
	    (!uuid || memcmp(image.uuid, uuid, MACHO_UUID_SIZE) == 0)) {
		program->cache = dyld_cache_open(TAKE_FD(owned), path);
		return;
	}
	uint64_t offsets[MACHO_SLICES_MAX];
	for (size_t i = 0, count = macho_find_slices(fd, offsets); i < count; i++) {
		if (uuid && (!macho_image_read(fd, offsets[i], &image) ||
			     memcmp(image.uuid, uuid, MACHO_UUID_SIZE) != 0 ||
			     (program->slice_count && image.symbol_count <= program->symbol_count)))
			continue;
		if (uuid) {
			program->symbol_count = image.symbol_count;
			program->slice_count = 0;
		}
		program->slices[program->slice_count++].offset = offsets[i];
		if (owned >= 0) {
			fd_cleanup(&program->fd);
			program->fd = TAKE_FD(owned);
		}
	}
}

static void try_path(struct macho_program *program, const uint8_t *uuid, const char *path)
{
	AUTO_CLOSE int root = process_root_open(0);
	if (path[0] == '/')
		consider(program, uuid, process_file_open(root, path), path);
}

static void try_system_caches(struct macho_program *program, const uint8_t *uuid)
{
	static const char *const roots[] = { "/System/Volumes/Preboot/Cryptexes/OS", "" };
	static const char *const machines[] = { "arm64e", "x86_64h", "x86_64" };
	for (size_t i = 0; i < ARRAY_SIZE(roots) * ARRAY_SIZE(machines); i++) {
		char path[PATH_MAX];
		snprintf(path, sizeof(path), "%s/System/Library/dyld/" CACHE_NAME "_%s",
			 roots[i / ARRAY_SIZE(machines)], machines[i % ARRAY_SIZE(machines)]);
		try_path(program, uuid, path);
	}
}

static void search(struct macho_finder *finder, struct macho_program *program, const uint8_t *uuid,
		   const char *path)
{
	if (strcmp(path, CACHE_NAME) == 0)
		try_system_caches(program, uuid);
	if (!program->slice_count)
		try_path(program, uuid, path);
	char dsym[2 * PATH_MAX];
	snprintf(dsym, sizeof(dsym), "%s.dSYM/Contents/Resources/DWARF%s", path,
		 strrchr(path, '/') ?: "");
	try_path(program, uuid, dsym);

	if (!TAKE(finder->indexed, true))
		debug_dirs_walk(&finder->options, index_file, finder);
	for (size_t i = 0; i < finder->index.count; i++)
		if (memcmp(finder->index.items[i].uuid, uuid, MACHO_UUID_SIZE) == 0)
			try_path(program, uuid, finder->index.items[i].path);
}

struct macho_program *macho_program_open(struct macho_finder *finder,
					 const struct symbol_file_origin *origin)
{
	const uint8_t *uuid = origin->build_id_size ? origin->build_id : NULL;
	const char *path = origin->path ?: "";
	if (uuid && origin->build_id_size != MACHO_UUID_SIZE)
		return NULL;
	AUTO_FREE struct macho_program *program = calloc(1, sizeof(*program));
	if (!program)
		return NULL;
	program->fd = -1;
	program->has_uuid = uuid;
	if (origin->fd >= 0)
		consider(program, uuid, fcntl(origin->fd, F_DUPFD_CLOEXEC, 0), path);
	if (uuid)
		search(finder, program, uuid, path);
	return program->cache || program->slice_count ? TAKE_PTR(program) : NULL;
}

void macho_program_close(struct macho_program *program)
{
	if (!program)
		return;
	dyld_cache_close(program->cache);
	for (size_t i = 0; i < program->slice_count; i++)
		macho_symbols_deinit(&program->slices[i].symbols);
	fd_cleanup(&program->fd);
	free(program);
}

static struct macho_symbols *symbols_at(struct macho_program *program, uint64_t address)
{
	if (program->cache)
		return dyld_cache_symbols(program->cache, address);
	struct slice *slice = &program->slices[program->slice_count - 1];
	while (slice > program->slices && slice->offset > address)
		slice--;
	struct macho_image image;
	if (!TAKE(slice->is_loaded, true) && macho_image_read(program->fd, slice->offset, &image))
		macho_symbols_load(&slice->symbols, &image, program->fd, slice->offset,
				   image.text_address - (program->has_uuid ? 0 : slice->offset));
	return &slice->symbols;
}

void macho_program_lookup(struct macho_program *program, uint64_t address, struct answer *answer)
{
	struct macho_symbols *symbols = symbols_at(program, address);
	if (symbols)
		macho_symbols_lookup(symbols, address, answer);
}

void macho_program_variable(struct macho_program *program, uint64_t address, struct answer *answer)
{
	struct macho_symbols *symbols = symbols_at(program, address);
	if (symbols)
		macho_symbols_variable(symbols, address, answer);
}
