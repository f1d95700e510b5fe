// The lives of processes and threads.
#pragma once

#include "kernel-bridge/linux/task.h"

struct capture;

struct tasks {
	struct id_map by_key, by_id, processes_by_key;
	TAILQ_HEAD(, task) exiting;
	uint64_t last_serial;
	bool is_whole; // a scan has found those that were alive at the start
	bool sees_every_task; // we are in the first pid namespace

	struct process kernel;
	struct task idle, stranger;
};

void tasks_init(struct capture *capture);
void tasks_clear(struct capture *capture); // without events

// Returns false if it must be called again, after an errand that it started.
bool tasks_handle(struct capture *capture, const struct task_record *record);
// A thread that calls exec takes its leader's id some time before the exec is reported. Returns
// that thread for the id of a leader that has been removed, or NULL.
struct task *tasks_find_successor(const struct capture *capture, uint32_t key);
// Removes those that a scan of every task, begun at `start_time`, did not find.
void tasks_remove_missing(struct capture *capture, int64_t start_time);
// Its process goes with the last one.
void tasks_remove(struct capture *capture, struct task *task);

// A task runs on after its exit was reported. It stays until its last switch, or where switches are
// not followed until nothing has been heard of it for a while.
void tasks_linger(struct capture *capture, struct task *task);
void tasks_remove_lingerers(struct capture *capture);
// Removes those that began to exit by `time`, but for any whose last switch is worth waiting for.
// Returns true if none is left.
bool tasks_finish_exits(struct capture *capture, int64_t time);

void tasks_note_owner(struct capture *capture, struct process *process,
		      const struct task_owner *owner);
void tasks_note_private(struct capture *capture, struct process *process);

// Works out what is wanted of a process now, and has whatever that newly needs loaded.
void tasks_review_wants(struct capture *capture, struct process *process);
