// How far stacks and names can be trusted, and what to do where they cannot.
#include <string.h>

#include "client/analysis/stack_quality.h"
#include "client/report/view.h"

#define WHOLE_STACKS_WANTED 0.98
#define NAMED_FRAMES_WANTED 0.9
#define FILES_NAMED 3

static const char *explain_stack_end(enum profilerd_stack_end end, enum file_kind file)
{
	switch (end) {
	case PROFILERD_STACK_TOO_DEEP:
		return "are deeper than the limit; their inner frames are right";
	case PROFILERD_STACK_NOT_COPIED:
		return "are larger than the part that is copied; their inner frames are right";
	case PROFILERD_STACK_NO_FILE:
		return "end in a file that could not be read in time; keep it on a local disk";
	case PROFILERD_STACK_UNSUPPORTED:
		return "cannot be unwound on this kernel or in this instruction set; see profctl doctor";
	default:
		if (file != FILE_PROGRAM)
			return "end in generated code; have it keep frame pointers (Java: -XX:+PreserveFramePointer)";
		return "end in code without unwind rules; build it with -fasynchronous-unwind-tables";
	}
}

static void explain_broken_stacks(struct view *view, const struct stack_quality *quality)
{
	bool low = (double)quality->whole_stacks < WHOLE_STACKS_WANTED * (double)quality->stacks;
	page_table(view->page, "broken", 0, 0);
	ARRAY_FOREACH(&quality->broken, row) {
		const struct file *file = &view->model->files.items[key_high(row->key)];
		const char *reason = explain_stack_end(key_low(row->key), file->kind);
		page_row(view->page);
		page_text(view->page, NULL, "file", file->path);
		page_count(view->page, NULL, "stacks", (uint64_t)row->total);
		page_text(view->page, NULL, "reason", reason);
		size_t place = (size_t)(row - quality->broken.items);
		if (low && (!place ||
			    (place < FILES_NAMED && (uint64_t)row->total * 100 > quality->stacks)))
			page_line(view->page, "%s of stacks, cut in %s, %s.",
				  PERCENT(row->total, quality->stacks),
				  *file->path ? path_short_name(file->path) : "no known file",
				  reason);
	}
	page_end(view->page);
}

static const char *remedy_for_names(const struct model *model, const struct file *file)
{
	enum file_kind kind = file->kind;
	bool is_of_mac = strncmp(model->info.system, "Darwin", strlen("Darwin")) == 0 ||
			 strcmp(model->info.system, "XNU") == 0;
	if (kind == FILE_PROGRAM && !*file->build_id)
		return "Without a build id, no debug file can add them afterwards.";
	if (kind == FILE_PROGRAM && is_of_mac)
		return "Run profctl symbolize with --debug-dir on the dSYM bundles.";
	if (kind == FILE_PROGRAM)
		return "Install or copy the debug files (Debian: PACKAGE-dbgsym), then run profctl symbolize.";
	if (kind == FILE_KERNEL)
		return "The kernel hides its addresses: set kernel.kptr_restrict below 2.";
	return "Have the runtime write a perf map (node --perf-basic-prof, java -XX:+DumpPerfMapAtExit).";
}

static void explain_unnamed_frames(struct view *view, const struct stack_quality *quality)
{
	struct phrase files = { "" };
	page_table(view->page, "unnamed", 0, 0);
	ARRAY_FOREACH(&quality->unnamed, row) {
		const struct file *file = &view->model->files.items[row->key];
		page_row(view->page);
		page_text(view->page, NULL, "file", file->path);
		page_count(view->page, NULL, "frames", (uint64_t)row->total);
		size_t place = (size_t)(row - quality->unnamed.items);
		if (!place || (place < FILES_NAMED && (uint64_t)row->total * 50 > quality->frames))
			phrase_add(&files, "%s%s (%s)", place ? ", " : "",
				   *file->path ? path_short_name(file->path) : "no known file",
				   PERCENT(row->total, quality->frames));
	}
	page_end(view->page);
	if ((double)quality->named_frames < NAMED_FRAMES_WANTED * (double)quality->frames)
		page_line(
			view->page, "Frames without names are in %s. %s", files.text,
			remedy_for_names(view->model,
					 &view->model->files.items[quality->unnamed.items[0].key]));
}

struct phrase part_stack_quality(struct view *view, const struct profile *profile)
{
	AUTO(stack_quality_deinit) struct stack_quality quality = stack_quality_of(profile);
	page_object(view->page, "quality");
	page_count(view->page, NULL, "stacks", quality.stacks);
	page_count(view->page, NULL, "whole_stacks", quality.whole_stacks);
	page_count(view->page, NULL, "frames", quality.frames);
	page_count(view->page, NULL, "named_frames", quality.named_frames);
	explain_broken_stacks(view, &quality);
	explain_unnamed_frames(view, &quality);
	page_end(view->page);
	if (!quality.frames)
		return (struct phrase){ "" };
	return phrase_printf("%s of stacks whole, %s of frames named",
			     PERCENT_FINE(quality.whole_stacks, quality.stacks),
			     PERCENT(quality.named_frames, quality.frames));
}
