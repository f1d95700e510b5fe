#include "kernel-bridge/linux/images.h"

#include <string.h>

#include "base/cleanup.h"
#include "base/read_all.h"
#include "kernel-bridge/linux/capture.h"
#include "kernel-bridge/linux/image_set.h"
#include "kernel-bridge/linux/privileged.h"

// The kernel's image spans all that its code can be in, modules and BPF programs too. That says
// nothing of where it was put.
#ifdef __x86_64__
#define KERNEL_START 0xffffffff80000000
#define VSYSCALL_START 0xffffffffff600000
#define KERNEL_END VSYSCALL_START
#else
#define KERNEL_START 0xffff000000000000
#define KERNEL_END 0xfffffffffffff000
#endif

struct maps_reading {
	struct errand errand;
	uint32_t process_key;
	uint64_t process_serial;
	int32_t tid;
	bool is_first;
	int64_t start_time, end_time;
	ARRAY(struct mapping *) mappings;
};

int images_add_kernel(struct capture *capture)
{
	struct process *kernel = &capture->tasks.kernel;
	struct image image = { .type = B_SYSTEM_IMAGE,
			       .start = KERNEL_START,
			       .end = KERNEL_END,
			       .file = capture->files.kernel };
	int result = image_set_add_copy(capture, kernel, &image, "[kernel]");
#ifdef VSYSCALL_START
	image = (struct image){ .type = B_SYSTEM_IMAGE,
				.start = VSYSCALL_START,
				.end = VSYSCALL_START + 4096 };
	if (result == 0)
		result = image_set_add_copy(capture, kernel, &image, "[vsyscall]");
#endif
	return result;
}

static void free_mappings(struct mapping **mappings, size_t count)
{
	for (size_t i = 0; i < count; i++)
		free(mappings[i]);
	free(mappings);
}

// Asks for every file at once, so that they open side by side.
static bool prepare_all(struct capture *capture, struct process *process, struct mapping **mappings,
			size_t count)
{
	bool are_ready = true;
	for (size_t i = 0; i < count; i++)
		are_ready &= image_set_prepare(capture, process, mappings[i]);
	return are_ready;
}

static void read_maps(struct errand *errand)
{
	struct maps_reading *reading = (struct maps_reading *)errand;
	reading->start_time = clock_now_ns();
	AUTO_CLOSE int fd =
		privileged_open(errand->capture->config.monitor_socket,
				&(struct privileged_request){ OPEN_MAPS, .tid = reading->tid });
	AUTO_FREE char *text = NULL;
	if (fd >= 0 && read_all(fd, &text) >= 0) {
		for (char *rest = text, *line; (line = strsep(&rest, "\n"));) {
			struct mapping *mapping = mapping_parse(line, reading->start_time);
			if (mapping && ARRAY_PUSH(&reading->mappings, mapping) < 0)
				free(mapping);
		}
	}
	reading->end_time = clock_now_ns();
}

static struct process *process_being_read(const struct maps_reading *reading)
{
	struct process *process =
		id_map_get(&reading->errand.capture->tasks.processes_by_key, reading->process_key);
	return process && process->serial == reading->process_serial ? process : NULL;
}

// The first reading applies at once, as nothing better is known. Any other shows what was unmapped
// only by its end.
static bool report_maps(struct errand *errand)
{
	struct maps_reading *reading = (struct maps_reading *)errand;
	struct capture *capture = errand->capture;
	if (!reading->is_first && errand->source.time < reading->end_time) {
		errand->source.time = reading->end_time;
		return false;
	}
	capture->keeper.now = MAX(capture->keeper.now, errand->source.time);
	struct process *process = process_being_read(reading);
	if (!process || process->image_state == IMAGES_UNTRACKED)
		return true;
	if (!process->is_in_exec && reading->mappings.count) {
		if (!prepare_all(capture, process, reading->mappings.items,
				 reading->mappings.count))
			return false;
		process->has_late_files = false;
		for (size_t i = 0; i < reading->mappings.count; i++)
			image_set_apply(capture, process, reading->mappings.items[i]);
		if (!reading->is_first)
			image_set_remove_older(capture, process, reading->start_time);
	}
	process->image_state = IMAGES_TRACKED;
	return true;
}

static void release_maps(struct errand *errand)
{
	struct maps_reading *reading = (struct maps_reading *)errand;
	struct process *process = process_being_read(reading);
	if (process && !reading->is_first)
		process->is_rereading_maps = false;
	free_mappings(reading->mappings.items, reading->mappings.count);
}

static const struct errand_kind maps_kind = { sizeof(struct maps_reading), read_maps, report_maps,
					      release_maps };

static void start_reading(struct capture *capture, struct process *process, bool is_first)
{
	struct maps_reading *reading = errand_create(&capture->errands, &maps_kind);
	if (!reading)
		return;
	reading->process_key = process->key;
	reading->process_serial = process->serial;
	reading->tid = process_live_tid(process);
	reading->is_first = is_first;
	process->is_rereading_maps |= !is_first;
	errand_start(&reading->errand, is_first ? capture->keeper.now : clock_now_ns());
}

void images_reread(struct capture *capture, struct process *process)
{
	if (process->image_state != IMAGES_UNTRACKED && !process->is_rereading_maps &&
	    !(process->team.flags & PROFILERD_TASK_KERNEL))
		start_reading(capture, process, false);
}

void images_review(struct capture *capture, struct process *process)
{
	if (!(process->wants_in_force & WANT_IMAGES)) {
		images_discard(capture, process);
	} else if (process->team.flags & PROFILERD_TASK_KERNEL) {
		process->image_state = IMAGES_TRACKED;
	} else if (process->image_state == IMAGES_UNTRACKED) {
		process->image_state = IMAGES_LOADING;
		start_reading(capture, process, true);
	}
}

void images_discard(struct capture *capture, struct process *process)
{
	image_set_clear(capture, process);
	process->image_state = IMAGES_UNTRACKED;
	process->is_rereading_maps = false;
}

void images_inherit(struct capture *capture, struct process *process, const struct process *creator)
{
	if (!(process->wants_in_force & WANT_IMAGES) || !creator ||
	    creator->image_state != IMAGES_TRACKED)
		return;
	image_set_inherit(capture, process, creator);
	process->image_state = IMAGES_TRACKED;
}

bool images_handle_mapping(struct capture *capture, struct process *process,
			   const struct mapping *mapping)
{
	if (process->is_in_exec) {
		struct mapping *copy =
			mapping_create(mapping, mapping->path, strlen(mapping->path));
		if (copy && ARRAY_PUSH(&process->exec_mappings, copy) < 0)
			free(copy);
		return true;
	}
	if (process->image_state == IMAGES_UNTRACKED)
		return true;
	if (!image_set_prepare(capture, process, mapping))
		return false;
	image_set_apply(capture, process, mapping);
	process->has_new_mappings = true;
	return true;
}

void images_begin_exec(struct process *process)
{
	images_end_exec(process);
	process->is_in_exec = true;
}

bool images_prepare_program(struct capture *capture, struct process *process)
{
	return prepare_all(capture, process, process->exec_mappings.items,
			   process->exec_mappings.count);
}

void images_begin_program(struct capture *capture, struct process *process)
{
	if (process->exec_mappings.count && (process->wants_in_force & WANT_IMAGES)) {
		for (size_t i = 0; i < process->exec_mappings.count; i++)
			image_set_apply(capture, process, process->exec_mappings.items[i]);
		process->image_state = IMAGES_TRACKED;
	}
	images_end_exec(process);
}

void images_end_exec(struct process *process)
{
	free_mappings(process->exec_mappings.items, process->exec_mappings.count);
	memset(&process->exec_mappings, 0, sizeof(process->exec_mappings));
	process->is_in_exec = false;
}

void images_check_size(struct capture *capture, struct process *process, uint64_t executable_pages)
{
	bool has_changed =
		executable_pages != process->executable_pages || process->has_new_mappings;
	process->executable_pages = executable_pages;
	process->has_new_mappings = false;
	uint64_t size = 0;
	for (size_t i = 0; has_changed && i < process->team.images.count; i++)
		size += process->team.images.items[i]->end - process->team.images.items[i]->start;
	if (has_changed && size != executable_pages * (uint64_t)getpagesize())
		images_reread(capture, process);
}
