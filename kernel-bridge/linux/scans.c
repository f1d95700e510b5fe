#include "kernel-bridge/linux/scans.h"

#include <bpf/bpf.h>
#include <string.h>

#include "base/cleanup.h"
#include "base/log.h"
#include "base/read_all.h"
#include "kernel-bridge/linux/capture.h"
#include "kernel-bridge/linux/images.h"
#include "kernel-bridge/linux/snapshots.h"

struct scan {
	struct errand errand;
	uint32_t mode;
	int64_t start_time;
	char *bytes;
	ssize_t size; // or a negative errno
	ssize_t reported;
};

static void run_scan(struct errand *errand)
{
	struct scan *scan = (struct scan *)errand;
	const struct programs *programs = &errand->capture->programs;
	*programs->scan_mode = scan->mode;
	AUTO_CLOSE int iterator = bpf_iter_create(programs->scan_link_fd);
	scan->size = iterator < 0 ? iterator : read_all(iterator, &scan->bytes);
}

static void handle_record(struct capture *capture, uint32_t mode, const struct task_record *record)
{
	if (!record->tid)
		return;
	if (mode != SCAN_WANTED_PROCESSES) {
		tasks_handle(capture, record);
		return;
	}
	struct task *task = capture_find_task(capture, record->header.task);
	if (task && !(record->flags & (TASK_IS_EXITING | TASK_IS_IN_EXEC))) {
		tasks_note_owner(capture, process_of(task->thread.team), &record->owner);
		images_check_size(capture, process_of(task->thread.team), record->executable_pages);
	}
}

static void finish_census(struct capture *capture, const struct scan *scan)
{
	tasks_remove_missing(capture, scan->start_time);
	capture->tasks.is_whole = true;
	// A late scan can bring back a task that has ended since.
	if (scan->errand.is_overdue)
		losses_repair_later(&capture->losses, LOSS_TASKS);
}

static bool report_scan(struct errand *errand)
{
	struct scan *scan = (struct scan *)errand;
	struct capture *capture = errand->capture;
	if (scan->size < 0) {
		log_line("cannot list the tasks: %s", strerror((int)-scan->size));
		losses_repair_later(&capture->losses, LOSS_TASKS);
		return true;
	}
	capture->keeper.now = MAX(capture->keeper.now, errand->source.time);
	if (scan->mode == SCAN_COUNTERS) {
		snapshots_report(capture, (const void *)scan->bytes,
				 (size_t)scan->size / sizeof(struct counters_record));
		return true;
	}
	while (scan->reported < scan->size) {
		const struct task_record *record = (const void *)(scan->bytes + scan->reported);
		if ((int64_t)record->header.time > errand->source.time) {
			errand->source.time = (int64_t)record->header.time;
			return false;
		}
		handle_record(capture, scan->mode, record);
		scan->reported += record->header.size;
	}
	if (scan->mode == SCAN_EVERY_TASK)
		finish_census(capture, scan);
	return true;
}

static void release_scan(struct errand *errand)
{
	free(((struct scan *)errand)->bytes);
	errand->capture->scans.running = 0;
}

static const struct errand_kind scan_kind = { sizeof(struct scan), run_scan, report_scan,
					      release_scan };

void scans_start_next(struct capture *capture)
{
	struct scans *scans = &capture->scans;
	if (scans->running || !scans->requested)
		return;
	struct scan *scan = errand_create(&capture->errands, &scan_kind);
	if (!scan)
		return;
	scan->mode = scans->requested & -scans->requested; // the lowest bit is the most urgent
	scan->start_time = clock_now_ns();
	scans->requested &= ~(scan->mode | (scan->mode == SCAN_EVERY_TASK ? SCAN_WANTED_TASKS : 0));
	scans->running = scan->mode;
	errand_start(&scan->errand, scan->start_time);
}

bool scans_are_settled(const struct scans *scans)
{
	return !((scans->requested | scans->running) & (SCAN_EVERY_TASK | SCAN_WANTED_TASKS));
}
