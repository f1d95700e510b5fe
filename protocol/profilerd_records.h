// What Haiku's structs have no room for. Each record is the payload of a USER_EVENT and begins
// with its type. Readers skip types that they do not know; later versions may append fields.
//
// A record that "precedes" an event comes just before it, and is lost only together with it.
// Strings at the end of a record follow one another, each with its NUL.
#pragma once

#include "profilerd_wire.h"

enum profilerd_record_type {
	// With PROFILERD_DETAIL_EVENTS, and the flag of the events that they describe.
	PROFILERD_RECORD_LOST = 1,
	PROFILERD_RECORD_PROGRESS,
	PROFILERD_RECORD_CPU_NUMBER,
	PROFILERD_RECORD_TEAM_DETAIL,
	PROFILERD_RECORD_TEAM_MOVED,
	PROFILERD_RECORD_TEAM_EXIT,
	PROFILERD_RECORD_THREAD_DETAIL,
	PROFILERD_RECORD_THREAD_RENAMED,
	PROFILERD_RECORD_THREAD_EXIT,
	PROFILERD_RECORD_IMAGE_DETAIL,
	PROFILERD_RECORD_KERNEL_SYMBOL,
	PROFILERD_RECORD_SAMPLE_DETAIL,
	PROFILERD_RECORD_WAKER,
	PROFILERD_RECORD_SUPPLIED_SWITCH,
	PROFILERD_RECORD_WAIT_OBJECT_DETAIL,
	PROFILERD_RECORD_IO_DETAIL,
	// With PROFILERD_OFFCPU_EVENTS.
	PROFILERD_RECORD_BLOCKED_STACK,
	PROFILERD_RECORD_BLOCKED_TIME,
	// With PROFILERD_SNAPSHOT_EVENTS.
	PROFILERD_RECORD_THREAD_SNAPSHOT,
	PROFILERD_RECORD_TASK_SNAPSHOT,
};

enum profilerd_loss_place {
	PROFILERD_LOST_IN_KERNEL = 1, // the daemon did not drain the kernel's rings in time
	PROFILERD_LOST_IN_RING, // the subscriber did not read in time
};

// Why a stack ends where it does.
enum profilerd_stack_end {
	PROFILERD_STACK_WHOLE, // at the entry of its program, thread or goroutine, or of the kernel
	PROFILERD_STACK_TOO_DEEP, // at the subscription's stack_depth
	PROFILERD_STACK_NOT_COPIED, // the rest lay beyond the bytes copied, or was not resident
	PROFILERD_STACK_NO_RULES, // nothing says how to leave the outermost frame
	PROFILERD_STACK_NO_FILE, // the outermost frame's file could not be read, or not in time
	PROFILERD_STACK_BAD_FRAME, // the rules led outside the process's code
	PROFILERD_STACK_UNSUPPORTED, // the kernel or the process's instruction set prevents
				     // unwinding
};

enum profilerd_wait_kind {
	PROFILERD_WAIT_OTHER,
	PROFILERD_WAIT_IO,
	PROFILERD_WAIT_FUTEX,
	PROFILERD_WAIT_SLEEP,
	PROFILERD_WAIT_POLL,
};

enum profilerd_io_operation {
	PROFILERD_IO_READ,
	PROFILERD_IO_WRITE,
	PROFILERD_IO_FLUSH,
	PROFILERD_IO_DISCARD,
};

// Flags of a team_detail or thread_detail.
enum {
	PROFILERD_TASK_PRESENT =
		0x1, // found alive, at the start or after a loss; not seen to begin
	PROFILERD_TASK_KERNEL = 0x2, // runs only in the kernel
};

// Flags of an io_detail.
enum {
	PROFILERD_IO_WRITEBACK = 0x1, // the kernel wrote dirty pages on its own
	PROFILERD_IO_METADATA = 0x2,
	PROFILERD_IO_READAHEAD = 0x4,
	PROFILERD_IO_SYNC = 0x8,
};

// Wakers that are not threads.
#define PROFILERD_WAKER_INTERRUPT 0
#define PROFILERD_WAKER_UNKNOWN INT32_MIN

// The system call of a thread that was found waiting, where the system cannot say in which.
#define PROFILERD_UNSEEN_CALL "unseen call"

#define PROFILERD_BUILD_ID_MAX 32
#define PROFILERD_STACK_SLOTS 32
#define PROFILERD_NO_STACK_SLOT 0xffff

#pragma pack(push, 4)

// `count` events of the kinds in `flags` are missing between start_time and end_time.
struct profilerd_lost {
	uint32_t type;
	uint32_t flags;
	int64_t time;
	int64_t start_time;
	int64_t end_time;
	uint64_t count;
	uint32_t place; // enum profilerd_loss_place
};

// Everything up to `time` has been sent. It opens a stream, ends the present state, closes the
// stream, and comes at least once a second in between.
struct profilerd_progress {
	uint32_t type;
	int64_t time;
};

// Precedes an event on a CPU above 255, whose header holds only the number's low byte.
struct profilerd_cpu_number {
	uint32_t type;
	uint32_t number;
};

// Precedes TEAM_ADDED and TEAM_EXEC. A new team has no images until they are announced.
struct profilerd_team_detail {
	uint32_t type;
	int32_t team;
	int64_t time;
	int64_t start_time; // of the process, which an exec does not change
	int32_t parent;
	int32_t inner_pid; // in the process's own pid namespace
	uint32_t uid;
	uint32_t flags;
	char cgroup[];
};

struct profilerd_team_moved {
	uint32_t type;
	int32_t team;
	int64_t time;
	char cgroup[];
};

// Precedes TEAM_REMOVED. The exit code is -1 after a signal, and when the exit was not seen.
struct profilerd_team_exit {
	uint32_t type;
	int32_t team;
	int64_t end_time;
	int32_t exit_code;
	int32_t signal;
};

// Precedes THREAD_ADDED. A thread that was just created is SUSPENDED until its first enqueue.
struct profilerd_thread_detail {
	uint32_t type;
	int32_t thread;
	int64_t time;
	int64_t start_time;
	uint64_t wait_object; // when WAITING; 0 if unknown
	uint16_t state;
	uint16_t priority;
	uint32_t flags;
};

struct profilerd_thread_renamed {
	uint32_t type;
	int32_t thread;
	int64_t time;
	char name[B_OS_NAME_LENGTH];
};

// Precedes THREAD_REMOVED, which follows the thread's last switch and sample.
struct profilerd_thread_exit {
	uint32_t type;
	int32_t thread;
	int64_t end_time;
};

// Precedes IMAGE_ADDED. An image is one executable mapping. Images of the same contents share a
// `file`, a number that the daemon never reuses; it is 0 where no file can be opened.
struct profilerd_image_detail {
	uint32_t type;
	int32_t image;
	int64_t time;
	uint64_t size;
	uint64_t file_offset;
	uint32_t file;
	uint32_t build_id_size;
	uint8_t build_id[PROFILERD_BUILD_ID_MAX];
};

// Code that the kernel gained after the subscription began, such as a BPF program.
struct profilerd_kernel_symbol {
	uint32_t type;
	uint32_t size;
	int64_t time;
	uint64_t address;
	char name[];
};

// Precedes SAMPLES. Frame 0 and the first user frame are looked up as they are, every other
// frame at its address less 1. The daemon adds 1 to frames that are not return addresses (a
// signal's trampoline, the code that it interrupted), so the rule has no exception.
struct profilerd_sample_detail {
	uint32_t type;
	uint16_t kernel_frames;
	uint16_t end; // enum profilerd_stack_end
	int64_t time;
};

// Precedes the enqueue that ends a wait, or starts a new thread. Other enqueues are preemptions.
struct profilerd_waker {
	uint32_t type;
	int32_t waker;
};

// Precedes a THREAD_SCHEDULED that the kernel did not report: its time is an upper bound.
struct profilerd_supplied_switch {
	uint32_t type;
};

// Describes a wait object before its first use, and again if the subscription's lookup table has
// forgotten it. An object key always means the same thing.
struct profilerd_wait_object_detail {
	uint32_t type;
	uint32_t kind; // enum profilerd_wait_kind
	uint64_t object;
	uint64_t address; // of a futex, in the waiting team; else 0
	char strings[]; // system call, name; either can be empty
};

// Precedes IO_REQUEST_SCHEDULED, whose time is when the device got the request. Flushes and
// discards move no data: there they are writes of length 0.
struct profilerd_io_detail {
	uint32_t type;
	uint16_t operation; // enum profilerd_io_operation
	uint16_t flags;
	int64_t submit_time;
	uint64_t length;
};

// The stack on which a thread is blocked right now. Frames are as in SAMPLES.
struct profilerd_blocked_stack {
	uint32_t type;
	int32_t thread;
	int64_t time;
	uint16_t kernel_frames;
	uint16_t end; // enum profilerd_stack_end
	profilerd_address frames[];
};

// A wait has ended; precedes its waker. Each thread has PROFILERD_STACK_SLOTS slots for stacks.
// If `inferred` is 0, the wait had a blocked_stack, which now goes into `slot`. Otherwise its stack
// was not copied, and the one in `slot`, from a like wait at the same call site, stands for it.
struct profilerd_blocked_time {
	uint32_t type;
	int32_t thread;
	int64_t duration_ns;
	uint16_t slot; // or PROFILERD_NO_STACK_SLOT
	uint16_t inferred;
};

enum profilerd_run_state {
	PROFILERD_RUN_RUNNING = 1,
	PROFILERD_RUN_STOPPED,
	PROFILERD_RUN_WAITING,
	PROFILERD_RUN_UNINTERRUPTIBLE,
	PROFILERD_RUN_HALTED,
	PROFILERD_RUN_RUNNABLE,
};

enum profilerd_policy {
	PROFILERD_POLICY_TIMESHARE,
	PROFILERD_POLICY_FIFO,
	PROFILERD_POLICY_ROUND_ROBIN,
	PROFILERD_POLICY_BATCH,
	PROFILERD_POLICY_IDLE = 5,
	PROFILERD_POLICY_DEADLINE,
	PROFILERD_POLICY_EXTENSIBLE,
};

// Bits of a snapshot's `present`: the fields that not every system has.
enum {
	PROFILERD_HAS_IO_BYTES = 0x1,
	PROFILERD_HAS_RUNNABLE_TIME = 0x2,
	PROFILERD_HAS_SWITCH_COUNTS = 0x4,
	PROFILERD_HAS_MAX_PRIORITY = 0x8,
	PROFILERD_HAS_CPU_USAGE = 0x10,
	PROFILERD_HAS_RUN_MODE = 0x20,
	PROFILERD_HAS_DISPATCH_QUEUE = 0x40,
	PROFILERD_HAS_SUSPEND_COUNT = 0x80,
	PROFILERD_HAS_FLAGS = 0x100,
};

// Counters run from the thread's start. Priorities are on Haiku's scale.
struct profilerd_thread_snapshot {
	uint32_t type;
	int32_t thread;
	int64_t time;
	uint32_t present;
	uint8_t state; // enum profilerd_run_state
	uint8_t policy; // enum profilerd_policy
	uint8_t priority;
	uint8_t base_priority;
	uint64_t user_ns;
	uint64_t system_ns;
	uint64_t read_bytes;
	uint64_t write_bytes;
	uint64_t runnable_ns;
	uint64_t voluntary_switches;
	uint64_t involuntary_switches;
	uint64_t dispatch_queue;
	uint32_t max_priority;
	uint32_t cpu_usage;
	uint32_t run_mode;
	uint32_t suspend_count;
	uint32_t flags;
};

struct profilerd_task_snapshot {
	uint32_t type;
	int32_t team;
	int64_t time;
	uint32_t present;
	uint32_t suspend_count;
	uint64_t terminated_user_ns;
	uint64_t terminated_system_ns;
	uint64_t pageins;
	uint64_t resident_bytes;
	uint32_t flags;
};

#pragma pack(pop)
