// Asks the system for what its trace does not report, and hands on each finding. A process that
// ends meanwhile is left out. Nothing here parses a file.
#pragma once

#include "base/array.h"
#include "kernel-bridge/darwin/system.h"

#define KD_EVERY_PROCESS (-1)

// The caller sets the first three members, and zeroes the rest. It lasts as long as the monitor.
struct kd_survey {
	const struct kd_system *system;
	void (*found)(void *context, enum kd_finding_type type, const void *finding, size_t size);
	void *context;
	ARRAY(int32_t) pids;
	ARRAY(uint64_t) tids;
	char *arguments;
};

void kd_survey_system(struct kd_survey *survey); // processes, threads, disks and the shared cache
void kd_survey_program(struct kd_survey *survey, int32_t pid);
void kd_survey_regions(struct kd_survey *survey, int32_t pid);
void kd_survey_snapshots(struct kd_survey *survey, int32_t pid); // or KD_EVERY_PROCESS

// Opens the file that a process has mapped as code at `address`, if it is still that inode. The
// path comes from the kernel, so no record can make this open anything else.
int kd_open_mapped_file(const struct kd_system *system, int32_t pid, uint64_t address,
			uint64_t inode);
