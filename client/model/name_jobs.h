// Questions about addresses, their answers, and the workers that find those.
#pragma once

#include "base/array.h"
#include "client/symbols/jit_symbols.h"

enum name_job_kind {
	NAME_IN_FILE, // `address` is an offset in the file `source`
	NAME_VARIABLE, // the same, of code that lies `distance` before the variable
	NAME_IN_KERNEL, // `source` is the kernel's image
	NOTE_KERNEL_SYMBOL, // of `distance` bytes, called `text`

	// The rest are for jit_namer.
	NAME_GENERATED, // `source` numbers the process, here and below
	NOTE_GENERATOR,
	NOTE_JIT_DUMP, // at the path `text`
	NOTE_GENERATOR_ENDED,
	NOTE_NEW_MODEL, // Earlier rows are gone.
	NOTE_STREAM_ENDED,
};

struct name_job {
	enum name_job_kind kind;
	uint32_t row; // a location, or a wait object
	uint32_t source;
	uint64_t address, distance;
	int64_t time; // CLOCK_MONOTONIC
	const char *text; // a file's path; lasts until the job is done
	const char *build_id; // the same, in hexadecimal
	struct jit_process process;
	uint32_t model_number; // how many NOTE_NEW_MODEL came before
};

struct name_answer {
	enum {
		ANSWER_LOCATION, // can come again, with a better name
		ANSWER_VARIABLE, // in frames[0].function
		ANSWER_REPLACED, // From `until` on, other code has the address in `source`.
	} kind;
	uint32_t model_number, row, source;
	uint64_t address, start;
	int64_t until;
	size_t frame_count;
	struct symbol_frame *frames; // Its receiver frees this, which holds the strings too.
};

typedef ARRAY(struct name_job) name_job_list;
typedef ARRAY(struct name_answer) name_answer_list;

// When memory runs out, names are missing.
void name_answer_add(name_answer_list *answers, struct name_answer answer,
		     const struct symbol_frame *frames);
void name_answer_add_location(name_answer_list *answers, const struct name_job *job,
			      uint64_t address, const struct symbol *symbol);

struct name_worker {
	const char *thread_name;
	void *(*create)(const char *socket_path); // NULL when out of memory
	void (*destroy)(void *state);
	void (*do_job)(void *state, const struct name_job *job, name_answer_list *answers);
	// Comes after each run of jobs. Returns the time until it is due without any.
	int64_t (*tend)(void *state, name_answer_list *answers);
};

// Each has a thread: debug data can take seconds to load, and generated code cannot wait for that.
extern const struct name_worker file_namer, jit_namer;
