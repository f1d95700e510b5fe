// Finds the names of addresses, which can take long: it reads the files that the daemon lends.
#pragma once

#include "base/array.h"
#include "client/symbols/jit_symbols.h"

enum name_job_kind {
	NAME_IN_FILE, // `address` is an offset in the file `source`
	NAME_VARIABLE, // the same, of code that lies `distance` before the variable
	NAME_IN_KERNEL, // `source` is the kernel's image
	NAME_GENERATED, // `source` numbers the process, here and below
	NOTE_GENERATOR,
	NOTE_JIT_DUMP, // at the path `text`
	NOTE_GENERATOR_ENDED,
	NOTE_KERNEL_SYMBOL, // of `distance` bytes, called `text`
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
};

struct name_answer {
	enum {
		ANSWER_LOCATION, // can come again, with a better name
		ANSWER_VARIABLE, // in frames[0].function
		ANSWER_REPLACED, // From `until` on, other code has the address in `source`.
	} kind;
	uint32_t model_number; // how many NOTE_NEW_MODEL came before
	uint32_t row, source;
	uint64_t address, start;
	int64_t until;
	size_t frame_count;
	struct symbol_frame *frames; // Its receiver frees this, which holds the strings too.
};

typedef ARRAY(struct name_job) name_job_list;
typedef ARRAY(struct name_answer) name_answer_list;

struct name_worker;

struct name_worker *name_worker_create(const char *socket_path); // NULL when out of memory
void name_worker_destroy(struct name_worker *worker); // Accepts NULL.

// Both append to `answers`. When memory runs out, names are missing.
void name_worker_do(struct name_worker *worker, const struct name_job *job,
		    name_answer_list *answers);

// Reads what generators have written, and closes idle files. Returns the time until it is due.
int64_t name_worker_tend(struct name_worker *worker, name_answer_list *answers);
