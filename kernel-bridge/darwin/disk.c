// Disk IO. XNU has one level of it, so a request is also its only operation.
#include <stdio.h>

#include "kernel-bridge/darwin/apply.h"

#define MAX_DISKS 256
#define MAX_OPEN_REQUESTS 65536
#define USUAL_BLOCK_SIZE 4096 // that of APFS, and of every Apple SSD

struct disk {
	struct kd_device facts;
	const struct device *device; // NULL before its first request
};

struct request {
	struct bridge_io io;
	uint64_t waiter; // the tid that issued it, if it is synchronous
};

static struct disk *find_disk(struct kd_decoder *decoder, uint32_t number)
{
	struct disk *disk = id_map_get(&decoder->disks, number);
	if (disk || decoder->disks.count >= MAX_DISKS)
		return disk;
	if (!(disk = calloc(1, sizeof(*disk))) || id_map_set(&decoder->disks, number, disk) < 0) {
		free(disk);
		return NULL;
	}
	disk->facts.block_size = USUAL_BLOCK_SIZE;
	snprintf(disk->facts.name, sizeof(disk->facts.name), "device %u,%u", number >> 24,
		 number & 0xffffff);
	return disk;
}

void kd_on_device_finding(struct kd_decoder *decoder, struct kd_fact *fact)
{
	const struct kd_device *found = fact->data;
	struct disk *disk = find_disk(decoder, found->number);
	if (!disk)
		return;
	kd_copy_name(disk->facts.name, found->name);
	disk->facts.block_size = found->block_size ?: USUAL_BLOCK_SIZE;
}

static void destroy_request(const struct kd_decoder *decoder, struct request *request)
{
	struct kd_task *waiter = kd_find_task(decoder, request->waiter);
	if (waiter && waiter->open_requests)
		waiter->open_requests--;
	free(request);
}

void kd_forget_requests(struct kd_decoder *decoder)
{
	ID_MAP_FOREACH(&decoder->requests, entry)
		destroy_request(decoder, entry->pointer);
	id_map_deinit(&decoder->requests);
}

void kd_free_disks(struct kd_decoder *decoder)
{
	kd_forget_requests(decoder);
	id_map_free_all(&decoder->disks);
}

static uint16_t flags_of(uint32_t bits)
{
	bool is_writeback = bits & KD_DISK_PAGING && bits & KD_DISK_ASYNC && !(bits & KD_DISK_READ);
	return (bits & KD_DISK_ASYNC ? 0 : PROFILERD_IO_SYNC) |
	       (bits & KD_DISK_METADATA ? PROFILERD_IO_METADATA : 0) |
	       (is_writeback ? PROFILERD_IO_WRITEBACK : 0);
}

// Returns NULL when there is no room for it.
static struct request *add_request(struct kd_decoder *decoder, const struct kd_fact *fact)
{
	struct disk *disk = find_disk(decoder, (uint32_t)fact->args[1]);
	if (disk && !disk->device)
		disk->device = census_add_device(&decoder->keeper, disk->facts.name);
	struct request *request = disk && disk->device ? calloc(1, sizeof(*request)) : NULL;
	if (!request || id_map_set(&decoder->requests, fact->args[0], request) < 0) {
		free(request);
		return NULL;
	}
	uint32_t bits = KD_CODE(fact->id);
	uint64_t key = ++decoder->last_request;
	request->io = (struct bridge_io){
		.device = disk->device,
		.request = key,
		.operation = key,
		.kind = bits & KD_DISK_READ ? PROFILERD_IO_READ : PROFILERD_IO_WRITE,
		.flags = flags_of(bits),
		.submit_time = decoder->keeper.now,
		.offset = fact->args[2] * disk->facts.block_size % INT64_MAX,
		.length = (uint32_t)fact->args[3],
	};
	return request;
}

static void on_issued(struct kd_decoder *decoder, const struct kd_fact *fact)
{
	if (decoder->requests.count >= MAX_OPEN_REQUESTS) {
		kd_tell_loss(decoder, B_SYSTEM_PROFILER_IO_SCHEDULING_EVENTS, MAX_OPEN_REQUESTS,
			     decoder->keeper.now);
		kd_forget_requests(decoder);
	}
	struct request *request = add_request(decoder, fact);
	if (!request) {
		kd_tell_loss(decoder, B_SYSTEM_PROFILER_IO_SCHEDULING_EVENTS, 1,
			     decoder->keeper.now);
		return;
	}
	struct kd_task *task = kd_find_task(decoder, fact->tid) ?: &decoder->stranger;
	if (request->io.flags & PROFILERD_IO_SYNC && !kd_is_stand_in(task)) {
		request->waiter = task->tid;
		task->open_requests++;
	}
	CENSUS_TELL(&decoder->keeper, IO_SCHEDULED, .cpu = fact->cpu, .thread = &task->thread,
		    .io = &request->io);
	CENSUS_TELL(&decoder->keeper, IO_OPERATION_STARTED, .cpu = fact->cpu, .io = &request->io);
}

static void on_done(struct kd_decoder *decoder, struct bridge_io *io, const struct kd_fact *fact)
{
	io->transferred = io->length - MIN((uint32_t)fact->args[2], io->length);
	io->status = fact->args[3] ? B_IO_ERROR : 0;
	CENSUS_TELL(&decoder->keeper, IO_OPERATION_FINISHED, .cpu = fact->cpu, .io = io);
	CENSUS_TELL(&decoder->keeper, IO_FINISHED, .cpu = fact->cpu, .io = io);
}

// The two records of a request share a buffer's id, which later requests use again.
void kd_on_disk(struct kd_decoder *decoder, struct kd_fact *fact)
{
	bool is_done = KD_CODE(fact->id) & KD_DISK_DONE;
	struct request *open = id_map_get(&decoder->requests, fact->args[0]);
	if (open) {
		if (is_done)
			on_done(decoder, &open->io, fact);
		id_map_remove(&decoder->requests, fact->args[0]);
		destroy_request(decoder, open);
	}
	if (!is_done)
		on_issued(decoder, fact);
}
