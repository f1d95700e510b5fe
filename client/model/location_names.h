// Puts what the symbolizer says into a model's locations.
#pragma once

#include "client/model/model.h"
#include "client/symbols/symbols.h"

// `start` is that of the function, for when it has no name.
void location_name(struct model *model, uint32_t location, uint64_t address, uint64_t start,
		   const struct symbol_frame *innermost_first, size_t count);

// Each counts locations of one file.
struct naming_result {
	size_t gained_names, gained_lines;
	size_t unnamed; // even now
};

// Looks the locations in programs up again, by build id, and keeps each answer that says more.
// `results` has a zeroed entry for each of the model's files. Returns 0 or -ENOMEM.
int locations_name_again(struct model *model, struct symbolizer *symbolizer,
			 struct naming_result *results);
