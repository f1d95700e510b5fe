// The headers of an untrusted 64-bit Mach-O image: alone in a file, in a fat file, or in a cache.
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define MACHO_UUID_SIZE 16
#define MACHO_SECTIONS_MAX 255 // that a symbol can name
#define MACHO_SLICES_MAX 16

struct macho_section {
	uint64_t address, size;
	bool is_code;
};

struct macho_image {
	uint8_t uuid[MACHO_UUID_SIZE]; // or zeros
	uint64_t text_address; // where the header is linked to lie
	struct macho_section sections[MACHO_SECTIONS_MAX];
	size_t section_count;

	// The tables' offsets are those in the image's own file, where __LINKEDIT has this place.
	uint64_t linkedit_address, linkedit_offset;
	uint32_t symbols_offset, symbol_count;
	uint32_t strings_offset, strings_size;
	uint32_t starts_offset, starts_size;
};

// Returns false unless an image begins at `offset`.
bool macho_image_read(int fd, uint64_t offset, struct macho_image *image_ret);

// Gives the offset of each image in a file, in rising order, and returns how many there are.
size_t macho_find_slices(int fd, uint64_t offsets_ret[MACHO_SLICES_MAX]);
