#include "client/profctl/export_output.h"

#include "client/profctl/command.h"
#include "client/store/output_file.h"

int export_output(const struct export_format *format, const struct export_job *job,
		  const char *path, struct error *err)
{
	FILE *out;
	int result = output_stream_open(path, &out, err);
	if (result < 0)
		return result;
	bool is_file = out != stdout;
	if (format->is_binary && isatty(fileno(out)))
		result = error_usage(err, "the %s format is not text: name a file with -o",
				     format->name);
	result = result ?: export_write(format, job, out, err);
	struct error later;
	int closed = output_stream_close(out, path, result < 0 ? &later : err);
	result = result ?: closed;
	if (result < 0 && is_file)
		output_file_discard(path);
	return result;
}
