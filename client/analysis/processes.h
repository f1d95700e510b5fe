// The programs that ran: how often, for how long, and at what cost.
#pragma once

#include "client/analysis/thread_times.h"

struct process_figures {
	uint64_t key; // the group
	struct time_figures times; // without distributions
	uint64_t runs; // of programs, or by thread of threads; a fork that execs is one run
	uint64_t failures; // runs that ended with a status other than 0
	int64_t start, end; // of the first and the last, clipped to the range
	int64_t longest_ns;
	uint32_t longest_team;
	uint64_t peak_resident_bytes; // of the largest process; 0 without snapshots
};

typedef KEYED(struct process_figures) process_table;

struct processes {
	struct observer observer;
	struct thread_times times;
	struct id_map peak_resident_bytes; // by team
};

void processes_observe(struct processes *processes, struct pass *pass);
void processes_deinit(struct processes *processes);

// Returns rows ordered by the time that they ran.
process_table processes_by(const struct processes *processes, enum group_by by);

struct head_count {
	size_t processes, threads;
};

// Counts the selected threads that a finished pass has met.
struct head_count head_count_of(const struct pass *pass);
