// Builds the struct symbol that a lookup returns, and owns its strings.
#pragma once

#include "client/symbols/symbols.h"

// A zeroed answer is empty.
struct answer {
	struct symbol symbol;
};

// Forgets the previous answer. The new one has no frames yet.
void answer_begin(struct answer *answer, uint64_t start);
void answer_deinit(struct answer *answer);

// Adds the next frame outwards, from copies of the strings, which can be NULL or empty. Once the
// answer is full, each new frame replaces the last, so that the outermost one is kept.
void answer_add_frame(struct answer *answer, const char *function, const char *source_file,
		      uint32_t line);

// Names the outermost frame, which it adds if there is none.
void answer_name_function(struct answer *answer, const char *function);

// Adds a frame without a name if there is none.
const struct symbol *answer_finish(struct answer *answer);

// The one answer that all of a symbolizer's lookups share.
struct answer *symbolizer_answer(struct symbolizer *symbolizer);
