// Writes a recording in another program's format. Each format has a file, and a line in FORMATS.
#pragma once

#include <stdio.h>

#include "client/analysis/profile.h"
#include "client/store/recording.h"

// X(name) stands for `const struct export_format name_format`.
// clang-format off
#define FORMATS(X) \
	X(folded) \
	X(pprof) \
	X(firefox) \
	X(perfetto) \
	X(callgrind) \
	X(haiku) \
	X(sqlite) \
	X(html) \
	// Keep this line last.
// clang-format on

struct export_options {
	enum profile_view view;
	bool reuse_threads; // Threads of one name that never overlap share a track.
	bool with_args; // Command lines can hold secrets, so they are left out without it.
};

struct export_job {
	struct recording *recording; // with the selection's range loaded
	const struct selection *selection;
	struct export_options options;
	// Totals that are ready, or NULL. With them, a format of totals needs nothing above.
	const struct profile *profile;
};

// A site that shows a format, and fetches the file from this machine.
struct export_viewer {
	const char *origin;
	const char *page; // on that site; the file's URL follows
	bool encodes_url; // with percent signs
	const char *file_name, *content_type;
	int port; // the only one that the site may fetch from; or 0
};

// Whoever closes `out` reports a write that failed, so a format need not check each one.
struct export_format {
	const char *name;
	bool is_binary; // never written to a terminal
	bool is_of_samples; // has nothing to show unless the recording has the view's events
	uint32_t needs; // subscription flags, of which the recording must have one; or 0
	const struct export_viewer *viewer; // or NULL

	// A format that holds only totals has the first, and needs no recording. Others the second.
	int (*write_profile)(const struct profile *profile, FILE *out, struct error *err);
	int (*write_recording)(const struct export_job *job, FILE *out, struct error *err);
};

#define DECLARE_FORMAT(name) extern const struct export_format name##_format;
FORMATS(DECLARE_FORMAT)

// In the same order. Both end with NULL.
extern const struct export_format *const export_formats[];
extern const char *const export_format_names[];

// Fails, with the remedy, if the recording lacks what the format and the view are made of.
int export_check(const struct export_format *format, const struct export_job *job,
		 struct error *err);

int export_write(const struct export_format *format, const struct export_job *job, FILE *out,
		 struct error *err);

// The rest is shared among the formats.

// Whether the loss falls in the job's range.
bool export_has_loss(const struct export_job *job, const struct loss *loss);
const char *loss_name(const struct loss *loss);

struct binary_id {
	uint8_t bytes[PROFILERD_BUILD_ID_MAX]; // zeros follow the id
	size_t size;
};

struct binary_id binary_id_of(const struct file *file);
