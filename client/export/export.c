#include "client/export/export.h"

#include <string.h>

#include "client/store/scan.h"
#include "client/symbols/hex.h"

#define LIST_FORMAT(name) &name##_format,
#define LIST_NAME(name) #name,
const struct export_format *const export_formats[] = { FORMATS(LIST_FORMAT) NULL };
const char *const export_format_names[] = { FORMATS(LIST_NAME) NULL };

int export_check(const struct export_format *format, const struct export_job *job,
		 struct error *err)
{
	const struct model *model = recording_model(job->recording);
	const char *path = recording_path(job->recording);
	enum profile_view view = job->options.view;
	if (format->needs && !model_has(model, format->needs))
		return error_set(err, -ENODATA,
				 "the %s format holds scheduling and IO, and %s has neither\n"
				 "  record again without --flags, or with sched among them",
				 format->name, path);
	if ((!format->is_of_samples && view == PROFILE_CPU) ||
	    model_has(model, profile_view_flag(view)))
		return 0;
	if (view == PROFILE_CPU)
		return error_set(err, -ENODATA,
				 "%s has no CPU samples\n"
				 "  record again without --flags, or with samples among them%s",
				 path,
				 model_has(model, HAS_SCHEDULING)
					 ? "\n  or export its scheduling, with --view wall"
					 : "");
	return error_set(err, -ENODATA,
			 "the %s view needs scheduling events, and %s has none\n"
			 "  record again without --flags, or with sched,offcpu among them",
			 profile_view_names[view], path);
}

int export_write(const struct export_format *format, const struct export_job *job, FILE *out,
		 struct error *err)
{
	if (format->write_recording)
		return format->write_recording(job, out, err);
	if (job->profile)
		return format->write_profile(job->profile, out, err);
	AUTO(pass_deinit)
	struct pass pass = pass_over(recording_model(job->recording), job->selection);
	AUTO(profile_deinit) struct profile profile = { 0 };
	profile_observe(&profile, &pass, job->options.view);
	return recording_scan(job->recording, &pass, err)
		       ?: format->write_profile(&profile, out, err);
}

bool export_has_loss(const struct export_job *job, const struct loss *loss)
{
	return (loss->count || loss->place == LOST_IN_GAP) &&
	       loss->end_time >= job->selection->since && loss->start_time <= job->selection->until;
}

const char *loss_name(const struct loss *loss)
{
	return loss->place == LOST_IN_GAP ? "Not recorded" : "Events lost";
}

struct binary_id binary_id_of(const struct file *file)
{
	struct binary_id id = { 0 };
	size_t size = MIN(strlen(file->build_id) / 2, sizeof(id.bytes));
	uint64_t byte;
	for (const char *digits = file->build_id;
	     id.size < size && hex_parse(digits, digits + 2, &byte); digits += 2)
		id.bytes[id.size++] = (uint8_t)byte;
	return id;
}
