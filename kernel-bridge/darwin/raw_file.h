// A raw kdebug file of version 2: a header, a map of the threads that were alive, then records.
#pragma once

#include <stdbool.h>

#include "base/error.h"
#include "kernel-bridge/darwin/kdebug.h"

struct kd_mapped_thread {
	uint64_t tid;
	int32_t pid;
	char process_name[20]; // need not end in a NUL
};

struct kd_raw_file {
	int fd; // borrowed
	struct kd_timebase timebase;
	struct kd_mapped_thread *threads; // by pid, and kernel_task's is 0
	size_t thread_count;
	uint64_t records_offset, record_count;

	// From a first pass over the records.
	uint32_t cpu_count;
	int64_t start_time;
	bool has_stacks;
	int64_t sample_period_ns; // the CPU time that a sample stands for; 0 without samples
};

// Says what is wrong with a file that is not one. The file needs deinit either way.
int kd_raw_file_open(struct kd_raw_file *file, int fd, size_t max_threads, struct error *err);
void kd_raw_file_deinit(struct kd_raw_file *file);

// Reads up to `room` records from number `first` on, and returns how many.
size_t kd_raw_file_read(const struct kd_raw_file *file, uint64_t first, struct kd_record *records,
			size_t room);
