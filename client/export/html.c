// The dashboard as one file, which needs no server and no network.
#include "client/web/html.h"

#include "client/export/export.h"

static int write_html(const struct export_job *job, FILE *out, struct error *err)
{
	AUTO(source_deinit)
	struct source source = { .recording = job->recording,
				 .selection = *job->selection,
				 .hides_args = !job->options.with_args,
				 .first_view = job->options.view };
	int result = source_init(&source, err) ?: source_complete(&source, err);
	return result ?: html_write(&source, out, err);
}

const struct export_format html_format = {
	.name = "html",
	.write_recording = write_html,
};
