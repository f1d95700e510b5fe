#include "client/symbols/dyld_cache.h"

#include <limits.h>

#include "base/bytes.h"
#include "base/cleanup.h"
#include "base/cursor.h"
#include "base/macros.h"
#include "client/symbols/process_files.h"

#define MAGIC "dyld_v1 "
#define FILES_MAX 128
#define MAPPINGS_MAX 64 // in a file
#define LIBRARIES_MAX 65536

// Places in the header. It has grown with each release, and ends where the mappings begin.
enum {
	MAPPINGS_OFFSET = 0x10,
	MAPPING_COUNT = 0x14,
	UUID = 0x58,
	LIBRARIES_OFFSET = 0x88,
	LIBRARY_COUNT = 0x90,
	SUBCACHES_OFFSET = 0x188,
	SUBCACHE_COUNT = 0x18c,
	SUBTYPE =
		0x1c8, // With this field came the subcaches' suffixes; before, they were numbered.
	HEADER_SIZE = 0x200,
};

struct header {
	uint8_t bytes[HEADER_SIZE];
	size_t size;
};

struct mapping {
	uint64_t address, size, offset;
	uint32_t protections[2];
};

struct library {
	uint8_t uuid[MACHO_UUID_SIZE];
	uint64_t address;
	uint32_t size, path;
};

struct subcache {
	uint8_t uuid[MACHO_UUID_SIZE];
	uint64_t distance;
	char suffix[32];
};

struct place {
	int fd;
	uint64_t offset;
};

struct dyld_cache {
	uint64_t base;
	ARRAY(int) fds;
	ARRAY(struct place) places;
	struct range_table mappings; // A value is an index in `places`.
	struct range_table libraries; // A value is an index in `symbols`.
	struct macho_symbols **symbols; // NULL until needed
	size_t library_count;
};

static uint64_t field(const struct header *header, size_t place, size_t size)
{
	struct cursor cursor = cursor_over(header->bytes, header->size);
	cursor_take(&cursor, place);
	return cursor_uint(&cursor, size);
}

static bool read_header(int fd, struct header *header)
{
	header->size = bytes_read_at(fd, header->bytes, sizeof(header->bytes), 0);
	header->size = MIN(header->size, field(header, MAPPINGS_OFFSET, 4));
	return header->size >= UUID + MACHO_UUID_SIZE &&
	       memcmp(header->bytes, MAGIC, strlen(MAGIC)) == 0;
}

bool dyld_cache_read_uuid(int fd, uint8_t uuid_ret[MACHO_UUID_SIZE])
{
	struct header header;
	return read_header(fd, &header) && memcpy(uuid_ret, header.bytes + UUID, MACHO_UUID_SIZE);
}

// Takes `fd` over.
static void add_file(struct dyld_cache *cache, int fd, const struct header *header)
{
	if (ARRAY_PUSH(&cache->fds, fd) < 0) {
		close(fd);
		return;
	}
	struct mapping mappings[MAPPINGS_MAX];
	size_t size = MIN(field(header, MAPPING_COUNT, 4), MAPPINGS_MAX) * sizeof(*mappings);
	size = bytes_read_at(fd, mappings, size, field(header, MAPPINGS_OFFSET, 4));
	for (const struct mapping *at = mappings; at < mappings + size / sizeof(*at); at++) {
		if (!cache->places.count)
			cache->base = at->address;
		if (ARRAY_PUSH(&cache->places, (struct place){ fd, at->offset }) == 0)
			range_table_add(&cache->mappings,
					(struct range){ at->address, at->address + at->size,
							.value = cache->places.count - 1 });
	}
}

static void add_subcaches(struct dyld_cache *cache, int fd, const struct header *header,
			  const char *path)
{
	AUTO_CLOSE int root = process_root_open(0);
	size_t size = header->size > SUBTYPE ? sizeof(struct subcache)
					     : offsetof(struct subcache, suffix);
	for (unsigned i = 0; i < MIN(field(header, SUBCACHE_COUNT, 4), FILES_MAX); i++) {
		struct subcache entry;
		snprintf(entry.suffix, sizeof(entry.suffix), ".%u", i + 1);
		if (bytes_read_at(fd, &entry, size, field(header, SUBCACHES_OFFSET, 4) + i * size) <
		    size)
			return;
		char name[PATH_MAX];
		snprintf(name, sizeof(name), "%s%.*s", path, (int)sizeof(entry.suffix),
			 entry.suffix);
		AUTO_CLOSE int subcache = process_file_open(root, name);
		struct header its;
		if (read_header(subcache, &its) &&
		    memcmp(its.bytes + UUID, entry.uuid, sizeof(entry.uuid)) == 0)
			add_file(cache, TAKE_FD(subcache), &its);
	}
}

static void add_libraries(struct dyld_cache *cache, int fd, const struct header *header)
{
	size_t count = MIN(field(header, LIBRARY_COUNT, 8), LIBRARIES_MAX);
	AUTO_FREE struct library *libraries = calloc(count + 1, sizeof(*libraries));
	if (!libraries || !(cache->symbols = calloc(count + 1, sizeof(*cache->symbols))))
		return;
	cache->library_count = bytes_read_at(fd, libraries, count * sizeof(*libraries),
					     field(header, LIBRARIES_OFFSET, 8)) /
			       sizeof(*libraries);
	for (size_t i = 0; i < cache->library_count; i++)
		range_table_add(&cache->libraries,
				(struct range){ libraries[i].address,
						libraries[i].address + libraries[i].size,
						.value = i });
}

struct dyld_cache *dyld_cache_open(int fd, const char *path)
{
	struct header header;
	struct dyld_cache *cache = read_header(fd, &header) ? calloc(1, sizeof(*cache)) : NULL;
	if (!cache) {
		fd_cleanup(&fd);
		return NULL;
	}
	add_libraries(cache, fd, &header);
	add_file(cache, fd, &header);
	if (cache->fds.count)
		add_subcaches(cache, fd, &header, path);
	return cache;
}

void dyld_cache_close(struct dyld_cache *cache)
{
	if (!cache)
		return;
	for (size_t i = 0; i < cache->library_count; i++) {
		if (cache->symbols[i])
			macho_symbols_deinit(cache->symbols[i]);
		free(cache->symbols[i]);
	}
	for (size_t i = 0; i < cache->fds.count; i++)
		close(cache->fds.items[i]);
	range_table_deinit(&cache->mappings);
	range_table_deinit(&cache->libraries);
	free(cache->symbols);
	free(cache->places.items);
	free(cache->fds.items);
	free(cache);
}

static struct place locate(struct dyld_cache *cache, uint64_t address)
{
	const struct range *mapping = range_table_find(&cache->mappings, address);
	if (!mapping)
		return (struct place){ -1 };
	struct place place = cache->places.items[mapping->value];
	place.offset += address - mapping->start;
	return place;
}

// A library's tables are often in another file than its code.
static void load(struct dyld_cache *cache, uint64_t address, struct macho_symbols *symbols)
{
	struct place header = locate(cache, address);
	struct macho_image image;
	if (!macho_image_read(header.fd, header.offset, &image))
		return;
	struct place linkedit = locate(cache, image.linkedit_address);
	macho_symbols_load(symbols, &image, linkedit.fd, linkedit.offset - image.linkedit_offset,
			   cache->base);
}

struct macho_symbols *dyld_cache_symbols(struct dyld_cache *cache, uint64_t address)
{
	const struct range *library = range_table_find(&cache->libraries, cache->base + address);
	if (!library)
		return NULL;
	struct macho_symbols **symbols = &cache->symbols[library->value];
	if (!*symbols && (*symbols = calloc(1, sizeof(**symbols))))
		load(cache, library->start, *symbols);
	return *symbols;
}
