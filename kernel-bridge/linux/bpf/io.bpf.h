// Block IO. Only the allocation of a request always runs in the thread that asked for it, so the
// daemon joins that with the request's issue, by its first bio.
#pragma once

#include "kernel-bridge/linux/bpf/output.bpf.h"

#define REQUEST_FLAG(name) (1U << bpf_core_enum_value(enum req_flag_bits, __REQ_##name))
#define OPERATION_MASK 0xff
#define NOT_REPORTED 0xffff

static __always_inline __u16 operation_of(__u32 flags)
{
	switch (flags & OPERATION_MASK) {
	case 0:
		return IO_READ;
	case 1:
	case 9: // write zeroes
		return IO_WRITE;
	case 2:
		return IO_FLUSH;
	case 3:
	case 5: // secure erase
		return IO_DISCARD;
	default: // commands to the driver, and zone management
		return NOT_REPORTED;
	}
}

static __always_inline __u32 device_of(struct gendisk *disk)
{
	return disk->major << 20 | disk->first_minor;
}

static __always_inline void send_io(struct io_record *record, __u64 size)
{
	if (record->operation != NOT_REPORTED && !send_event(&record->header, size, LOSS_IO))
		count_loss(LOSS_IO);
}

static __always_inline int note_submitter(struct bio *bio)
{
	struct task_struct *task = bpf_get_current_task_btf();
	if (!(wanted(task) & WANT_IO))
		return 0;
	struct io_record record = {
		.header = { .task = task->pid, .type = RECORD_IO_SUBMIT },
		.bio = (__u64)bio,
		.sector = bio->bi_iter.bi_sector,
		.bytes = bio->bi_iter.bi_size,
		.device = device_of(bio->bi_bdev->bd_disk),
		.operation = operation_of(bio->bi_opf),
		.flushes = !!(bio->bi_opf & REQUEST_FLAG(PREFLUSH)) +
			   !!(bio->bi_opf & REQUEST_FLAG(FUA)),
	};
	// A worker that is not a loop device's, with a write that is neither direct nor metadata.
	if ((task->flags & (PF_WQ_WORKER | PF_LOCAL_THROTTLE)) == PF_WQ_WORKER &&
	    record.operation == IO_WRITE &&
	    !(bio->bi_opf & (REQUEST_FLAG(IDLE) | REQUEST_FLAG(META))))
		record.flags = IO_WRITEBACK;
	send_io(&record, __builtin_offsetof(struct io_record, device_name));
	return 0;
}

SEC("tp_btf/block_getrq")
int on_io_submit(__u64 *context)
{
	return note_submitter(ARGUMENT(struct bio *, 0));
}

// A bio merged at the front becomes its request's first.
SEC("tp_btf/block_bio_frontmerge")
int on_io_merge(__u64 *context)
{
	return note_submitter(ARGUMENT(struct bio *, 0));
}

SEC("tp_btf/block_rq_issue")
int on_io_issue(__u64 *context)
{
	struct request *request = ARGUMENT(struct request *, 0);
	struct gendisk *disk = request->q->disk;
	__u32 flags = request->cmd_flags;
	struct io_record record = {
		.header.type = RECORD_IO_ISSUE,
		.request = (__u64)request,
		.bio = (__u64)request->bio,
		.sector = request->__sector,
		.bytes = request->__data_len,
		.device = device_of(disk),
		.operation = operation_of(flags),
		.flags = (flags & REQUEST_FLAG(META) ? IO_METADATA : 0) |
			 (flags & REQUEST_FLAG(RAHEAD) ? IO_READAHEAD : 0) |
			 (flags & REQUEST_FLAG(SYNC) ? IO_SYNC : 0),
	};
	bpf_core_read(record.device_name, sizeof(record.device_name), &disk->disk_name);
	send_io(&record, sizeof(record));
	return 0;
}

static __always_inline int end_operation(struct request *request, enum record_type type,
					 __u32 bytes, bool failed)
{
	struct io_record record = {
		.header.type = type,
		.request = (__u64)request,
		.bytes = bytes,
		.operation = operation_of(request->cmd_flags),
		.failed = failed,
		.is_last = bytes >= request->__data_len,
	};
	send_io(&record, __builtin_offsetof(struct io_record, device_name));
	return 0;
}

SEC("tp_btf/block_rq_requeue")
int on_io_requeue(__u64 *context)
{
	return end_operation(ARGUMENT(struct request *, 0), RECORD_IO_REQUEUE, 0, false);
}

SEC("tp_btf/block_rq_complete")
int on_io_complete(__u64 *context)
{
	return end_operation(ARGUMENT(struct request *, 0), RECORD_IO_COMPLETE, ARGUMENT(__u32, 2),
			     ARGUMENT(__u8, 1));
}
