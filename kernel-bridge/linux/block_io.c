#include "kernel-bridge/linux/block_io.h"

#include <stdlib.h>

#include "kernel-bridge/linux/capture.h"

#define SECTOR_SIZE 512
#define SUBMISSION_LIFE_NS (60 * NS_PER_S)
#define FLUSH_LIFE_NS (5 * NS_PER_S)

_Static_assert((int)IO_DISCARD == PROFILERD_IO_DISCARD && (int)IO_SYNC == PROFILERD_IO_SYNC,
	       "the programs' values are passed on as they are");

struct submission {
	int64_t time;
	uint64_t sector;
	uint32_t device, task;
	uint16_t flags;
};

struct disk {
	const struct device *device; // NULL until its first request
	// The kernel makes a flush of its own for those that asked for one.
	struct submission flusher;
	uint32_t flushes_owed;
};

struct request {
	struct bridge_io io; // with the request's offset and length
	uint64_t operation_offset, operation_length, operation_transferred;
	bool is_issued;
};

void block_io_clear(struct block_io *io)
{
	id_map_free_all(&io->submissions);
	id_map_free_all(&io->requests);
	id_map_free_all(&io->disks);
}

// Returns the value under `key`, a zeroed one if it is new, or NULL when out of memory.
static void *find_or_add(struct id_map *map, uint64_t key, size_t size)
{
	void *value = id_map_get(map, key);
	if (!value && (value = calloc(1, size)) && id_map_set(map, key, value) < 0) {
		free(value);
		return NULL;
	}
	return value;
}

static void note_submission(struct capture *capture, const struct io_record *record)
{
	struct block_io *io = &capture->block_io;
	struct submission noted = { capture->keeper.now, record->sector, record->device,
				    record->header.task, record->flags };
	struct disk *disk =
		record->flushes ? find_or_add(&io->disks, record->device, sizeof(*disk)) : NULL;
	if (disk) {
		disk->flusher = noted;
		disk->flushes_owed = record->flushes;
	}
	struct submission *submission =
		record->bytes ? find_or_add(&io->submissions, record->bio, sizeof(*submission))
			      : NULL;
	if (submission)
		*submission = noted;
}

// Gives a submission of time 0 if none was seen.
static struct submission take_submission(struct capture *capture, struct disk *disk,
					 const struct io_record *record)
{
	struct submission taken = { 0 };
	if (record->operation == IO_FLUSH) {
		if (disk->flushes_owed && capture->keeper.now < disk->flusher.time + FLUSH_LIFE_NS)
			taken = disk->flusher;
		disk->flushes_owed -= !!disk->flushes_owed;
		return taken;
	}
	struct submission *noted = id_map_get(&capture->block_io.submissions, record->bio);
	if (noted && noted->sector == record->sector && noted->device == record->device)
		taken = *noted;
	id_map_remove(&capture->block_io.submissions, record->bio);
	free(noted);
	return taken;
}

static void tell_operation(struct capture *capture, uint32_t cpu, enum bridge_event_type type,
			   const struct request *request)
{
	struct bridge_io io = request->io;
	io.offset = request->operation_offset;
	io.length = request->operation_length;
	io.transferred = request->operation_transferred;
	census_tell(&capture->keeper,
		    &(struct bridge_event){ .type = type, .cpu = cpu, .io = &io });
}

static uint64_t offset_of(const struct io_record *record)
{
	return record->operation == IO_FLUSH ? 0 : record->sector * SECTOR_SIZE;
}

static void start_operation(struct capture *capture, uint32_t cpu, struct request *request,
			    const struct io_record *record)
{
	request->io.operation = ++capture->block_io.last_key;
	request->operation_offset = offset_of(record);
	request->operation_length = record->bytes;
	request->operation_transferred = 0;
	request->is_issued = true;
	tell_operation(capture, cpu, BRIDGE_IO_OPERATION_STARTED, request);
}

static void finish_operation(struct capture *capture, uint32_t cpu, struct request *request)
{
	if (request->is_issued)
		tell_operation(capture, cpu, BRIDGE_IO_OPERATION_FINISHED, request);
	request->is_issued = false;
}

static void finish_request(struct capture *capture, uint32_t cpu, struct request *request)
{
	finish_operation(capture, cpu, request);
	CENSUS_TELL(&capture->keeper, IO_FINISHED, .cpu = cpu, .io = &request->io);
	free(request);
}

static struct request *start_request(struct capture *capture, uint32_t cpu,
				     const struct io_record *record)
{
	struct block_io *io = &capture->block_io;
	struct disk *disk = find_or_add(&io->disks, record->device, sizeof(*disk));
	if (!disk)
		return NULL;
	struct submission submission = take_submission(capture, disk, record);
	if (!submission.time && !(*capture->programs.wanted_everywhere & WANT_IO))
		return NULL;
	if (!disk->device)
		disk->device = census_add_device(&capture->keeper, record->device_name);
	struct request *request =
		disk->device ? find_or_add(&io->requests, record->request, sizeof(*request)) : NULL;
	if (!request)
		return NULL;

	request->io = (struct bridge_io){
		.device = disk->device,
		.request = ++io->last_key,
		.kind = record->operation,
		.flags = record->flags | submission.flags,
		.submit_time = submission.time ? submission.time : capture->keeper.now,
		.offset = offset_of(record),
		.length = record->bytes,
	};
	struct task *task = capture_find_task(capture, submission.task);
	const struct thread *thread = task ? &task->thread : capture->keeper.census.stranger;
	CENSUS_TELL(&capture->keeper, IO_SCHEDULED, .cpu = cpu, .team = thread->team,
		    .thread = thread, .io = &request->io);
	return request;
}

static void end_request(struct capture *capture, uint32_t cpu, uint64_t address,
			struct request *request)
{
	id_map_remove(&capture->block_io.requests, address);
	finish_request(capture, cpu, request);
}

static void handle_issue(struct capture *capture, uint32_t cpu, struct request *request,
			 const struct io_record *record)
{
	// A driver that was busy gets the same request again, with no word in between.
	if (request && request->is_issued && request->operation_offset != offset_of(record)) {
		end_request(capture, cpu, record->request, request);
		request = NULL;
	}
	if (request)
		finish_operation(capture, cpu, request);
	else
		request = start_request(capture, cpu, record);
	if (request)
		start_operation(capture, cpu, request, record);
}

static void handle_completion(struct capture *capture, uint32_t cpu, struct request *request,
			      const struct io_record *record)
{
	if (record->failed) {
		request->io.status = B_IO_ERROR;
	} else {
		request->io.transferred += record->bytes;
		request->operation_transferred += record->bytes;
	}
	if (record->is_last)
		end_request(capture, cpu, record->request, request);
}

void block_io_handle(struct capture *capture, uint32_t cpu, const struct io_record *record)
{
	if (!(capture->programs.attached & WANT_IO))
		return;
	struct request *request = id_map_get(&capture->block_io.requests, record->request);
	if (record->header.type == RECORD_IO_SUBMIT)
		note_submission(capture, record);
	else if (record->header.type == RECORD_IO_ISSUE)
		handle_issue(capture, cpu, request, record);
	else if (request && record->header.type == RECORD_IO_REQUEUE)
		finish_operation(capture, cpu, request);
	else if (request)
		handle_completion(capture, cpu, request, record);
}

void block_io_give_up(struct capture *capture)
{
	ID_MAP_FOREACH(&capture->block_io.requests, entry)
		finish_request(capture, 0, entry->pointer);
	id_map_deinit(&capture->block_io.requests);
}

static bool is_forgotten(void *context, void *pointer)
{
	const struct capture *capture = context;
	struct submission *submission = pointer;
	if (capture->keeper.now < submission->time + SUBMISSION_LIFE_NS)
		return false;
	free(submission);
	return true;
}

void block_io_tidy(struct capture *capture)
{
	id_map_remove_if(&capture->block_io.submissions, is_forgotten, capture);
}
