// Finds the file with the most names for a Mach-O image or a shared cache: the program itself, its
// dSYM, or one under the user's directories. A file is taken only if its UUID matches.
//
// With a UUID, a file address is the distance from the image's header. Without one, it is the
// offset in the file, which in a fat file also tells the slice.
#pragma once

#include "base/array.h"
#include "client/symbols/answer.h"
#include "client/symbols/macho_image.h"

// The caller sets `options`, and zeroes the rest.
struct macho_finder {
	struct symbolizer_options options;
	ARRAY(struct macho_known_file {
		uint8_t uuid[MACHO_UUID_SIZE];
		char *path;
	})
	index;
	bool indexed;
};

void macho_finder_deinit(struct macho_finder *finder);

struct macho_program;

// Leaves origin->fd open. Returns NULL if neither it nor any other file fits.
struct macho_program *macho_program_open(struct macho_finder *finder,
					 const struct symbol_file_origin *origin);
void macho_program_close(struct macho_program *program); // Accepts NULL.

// Each fills an answer that has just begun, as far as it can.
void macho_program_lookup(struct macho_program *program, uint64_t address, struct answer *answer);
void macho_program_variable(struct macho_program *program, uint64_t address, struct answer *answer);
