// What events refer to: teams, threads, stacks and their names, for a live stream and a file alike.
//
// An id is an index into its table, and row 0 of every table is a harmless "none", so ids need no
// check. Tables only grow, which can move their rows: keep ids, not pointers. Strings are valid
// UTF-8, never NULL, last as long as the model, and are equal only if their pointers are. They can
// still hold control characters. A model belongs to one thread.
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "base/array.h"
#include "base/cleanup.h"
#include "base/id_map.h"
#include "protocol/profilerd_records.h"

// The end_time of whatever has not been seen to end.
#define TIME_NEVER INT64_MAX

// One program run by one process: an exec ends a row and starts the next.
struct team {
	uint64_t serial; // tells it from every other team of its recording
	int32_t pid, parent_pid;
	uint32_t parent; // the parent's row at the fork, if it is in the model
	uint32_t previous; // the row before the exec
	uint32_t cgroup; // the latest
	uint32_t uid;
	uint32_t flags; // PROFILERD_TASK_*
	int32_t exit_code; // -1 after a signal or an exec, and when no exit was seen
	int32_t signal;
	int64_t start_time, end_time; // can start before the recording
	const char *name; // the latest, as ps shows it
	const char *args;
};

// Beside PROFILERD_TASK_*: it is its process's main thread, though its id is not the process's.
#define THREAD_LEADS 0x10000

// One thread, through all its execs. A tid that is used again gets a new row. The stand-ins for
// idle and for threads outside the scope have tids below zero.
struct thread {
	uint64_t serial;
	int32_t tid, pid;
	uint32_t team; // the latest: see model_team_at()
	uint32_t flags; // PROFILERD_TASK_*, THREAD_LEADS
	int64_t start_time, end_time; // can start before the recording
	const char *name; // the latest
};

enum file_kind {
	FILE_UNKNOWN, // addresses in no image
	FILE_PROGRAM, // an executable or a library
	FILE_KERNEL,
	FILE_GENERATED, // one process's JIT code
};

struct file {
	const char *path;
	const char *build_id; // in hexadecimal, or ""
	enum file_kind kind;
};

struct function {
	const char *name; // demangled; "libc.so.6+0x891f0" without a symbol
	uint32_t file;
	bool named; // by a symbol
};

struct frame {
	uint32_t function;
	uint32_t source, line; // 0 when unknown
};

// One instruction. Its frames are the function that holds it, then each call inlined there,
// outermost first. Until it has been named it has the one frame 0, "[unknown]".
struct location {
	uint64_t address; // as addr2line takes it, once named; for a caller, inside the call
	uint32_t file;
	uint32_t first_frame, frame_count;
};

// A node of the tree of all stacks. Its id stands for the stack that has it as the leaf.
struct stack {
	uint32_t caller; // a lower id; 0 at the outermost location
	uint32_t location; // 0 only in a stack without frames
	uint8_t end; // enum profilerd_stack_end, the same in all its callers
};

struct wait_object {
	enum profilerd_wait_kind kind;
	int32_t pid; // in which a futex has `address`; else both are 0
	uint64_t address;
	const char *syscall; // or ""
	const char *name; // a futex's symbol where it is a global, a path, "pipe:[7]", or ""
};

// Beside enum profilerd_loss_place: no recorder ran. Nobody counted, and every thread ends there.
#define LOST_IN_GAP 100

struct loss {
	int64_t time; // when it was reported
	int64_t start_time, end_time;
	uint64_t count;
	uint32_t flags; // the subscription flags whose events are missing
	uint32_t place;
};

// The three clocks, read together.
struct clock_reading {
	int64_t time, boot_ns, wall_ns;
};

// What was captured, and how.
struct capture_info {
	int64_t start_time, end_time; // live, the end moves on with every batch
	uint32_t flags; // of the subscription
	uint32_t cpus; // one more than the highest CPU number
	uint32_t online_cpus;
	int64_t interval_ns; // that one sample stands for
	int32_t main_pid; // COMMAND's, or the first --pid; else 0
	int32_t exit_status; // COMMAND's, as a shell gives it; else -1
	int32_t recorder_pid;
	int64_t recorder_cpu_ns; // used by the recorder and, meanwhile, by the daemon
	bool flight_recorder; // its old events expire
	bool finished; // false while it is being written, and after its recorder was killed
	const char *failure; // why its recorder had to stop early; else ""
	const char *scope; // "system", "pid 12 and descendants"
	const char *command; // "" without one
	const char *host, *system, *machine; // "db1", "Linux 6.1.0", "x86_64"
};

enum model_table {
	MODEL_TEAMS,
	MODEL_THREADS,
	MODEL_FILES,
	MODEL_FUNCTIONS,
	MODEL_FRAMES,
	MODEL_LOCATIONS,
	MODEL_STACKS,
	MODEL_WAIT_OBJECTS,
	MODEL_LOSSES,
	MODEL_SOURCES,
	MODEL_CGROUPS,
	MODEL_DEVICES,
	MODEL_CLOCKS,
	MODEL_TABLE_COUNT,
};

struct model_change {
	enum model_table table;
	uint32_t id;
};

struct model {
	struct capture_info info;
	ARRAY(struct team) teams;
	ARRAY(struct thread) threads;
	ARRAY(struct file) files;
	ARRAY(struct function) functions;
	ARRAY(struct frame) frames;
	ARRAY(struct location) locations;
	ARRAY(struct stack) stacks;
	ARRAY(struct wait_object) wait_objects;
	ARRAY(struct loss) losses; // in time order
	ARRAY(struct clock_reading) clocks; // in time order
	ARRAY(const char *) sources; // paths of source files
	ARRAY(const char *) cgroups;
	ARRAY(const char *) devices;

	// Set once an addition has failed for lack of memory, and gave row 0 or "" instead.
	bool out_of_memory;

	// For whoever stores the model: it sets the flag, and empties the list as it goes.
	bool keeps_changes;
	ARRAY(struct model_change) changes;

	uint64_t last_serial;
	size_t text_bytes; // in all its strings
	struct model_indexes *indexes;
};

struct model *model_create(void); // Returns NULL when out of memory.
void model_destroy(struct model *model); // Accepts NULL.
DEFINE_CLEANUP(model_cleanup, struct model *, model_destroy)

// As a shell gives it; below zero if it is not known.
static inline int64_t team_exit_status(const struct team *team)
{
	return team->signal ? 128 + (int64_t)team->signal : team->exit_code;
}

static inline bool thread_is_stand_in(const struct thread *thread)
{
	return thread->tid < 0;
}

static inline bool thread_is_idle(const struct thread *thread)
{
	return PROFILERD_IS_IDLE_THREAD(thread->tid);
}

// On Linux and Haiku a main thread has its process's id. On macOS it is the oldest, and each exec
// makes a new one.
static inline bool thread_is_main(const struct thread *thread)
{
	return thread->tid == thread->pid || (thread->flags & THREAD_LEADS);
}

// Returns the id of the latest main thread that a process had by `time`, or else `pid`.
int32_t model_main_tid(const struct model *model, int32_t pid, int64_t time);

// Returns the team whose program the thread ran at `time`.
static inline uint32_t model_team_at(const struct model *model, uint32_t thread, int64_t time)
{
	uint32_t team = model->threads.items[thread].team;
	while (model->teams.items[team].previous && time < model->teams.items[team].start_time)
		team = model->teams.items[team].previous;
	return team;
}

static inline bool model_function_in_kernel(const struct model *model, uint32_t function)
{
	return model->files.items[model->functions.items[function].file].kind == FILE_KERNEL;
}

// Convert between event time and nanoseconds since 1970.
int64_t model_wall_time(const struct model *model, int64_t time);
int64_t model_time_at_wall(const struct model *model, int64_t wall_ns);

// Adding rows. Each function copies and cleans the strings that it is given, takes NULL for "",
// and returns an id. "Intern" returns the id of an equal row, if there is one.
const char *model_intern_string(struct model *model, const char *text);
const char *model_intern_wire_name(struct model *model, const char name[B_OS_NAME_LENGTH]);
uint32_t model_intern_source(struct model *model, const char *path);
uint32_t model_intern_cgroup(struct model *model, const char *path);
uint32_t model_intern_device(struct model *model, const char *name);
uint32_t model_intern_file(struct model *model, struct file file);
uint32_t model_intern_function(struct model *model, struct function function);
uint32_t model_intern_location(struct model *model, uint32_t file, uint64_t address,
			       const struct frame *frames, size_t count);
uint32_t model_intern_stack(struct model *model, struct stack stack);
uint32_t model_add_location(struct model *model, uint32_t file, uint64_t address); // unnamed
uint32_t model_intern_wait_object(struct model *model, struct wait_object object);
uint32_t model_add_loss(struct model *model, struct loss loss);
void model_add_clocks(struct model *model, struct clock_reading reading);

// These replace the row that has the same serial, if there is one. A serial of 0 gets a new one.
uint32_t model_put_team(struct model *model, struct team team);
uint32_t model_put_thread(struct model *model, struct thread thread);
uint32_t model_find_serial(struct model *model, enum model_table table, uint64_t serial); // or 0

void model_name_location(struct model *model, uint32_t location, uint64_t address,
			 const struct frame *frames, size_t count);
void model_set_info(struct model *model, struct capture_info info);

// Names a function that has no symbol after its file and its start: "libc.so.6+0x891f0".
uint32_t model_intern_nameless_function(struct model *model, uint32_t file, uint64_t start);

// Call this after changing a row in place.
void model_note_change(struct model *model, enum model_table table, uint32_t id);

// Roughly what its rows and strings take, in memory or in a block.
size_t model_size(const struct model *model);

// For code that treats all tables alike. A new row is zeroed; NULL means out of memory.
size_t model_row_count(const struct model *model, enum model_table table);
const void *model_row(const struct model *model, enum model_table table, uint32_t id);
void *model_append_row(struct model *model, enum model_table table);
