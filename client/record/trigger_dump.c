#include "client/record/trigger_dump.h"

#include <glob.h>
#include <limits.h>
#include <string.h>

#include "base/clock.h"
#include "base/log.h"
#include "base/thread.h"
#include "client/store/save.h"

#define SUFFIX ".db"
#define STAMP_PATTERN "[0-9][0-9][0-9][0-9][0-9][0-9][0-9][0-9]T??????.???Z"

static int stem_length(const char *path)
{
	size_t length = strlen(path), suffix = strlen(SUFFIX);
	bool has_suffix = length > suffix && strcmp(path + length - suffix, SUFFIX) == 0;
	return (int)(has_suffix ? length - suffix : length);
}

// Names sort by their times. The new dump stays, whatever the wall clock has done.
static void delete_old_dumps(const struct trigger_dumper *dumper, const char *newest)
{
	char pattern[2 * PATH_MAX + 100], *end = pattern;
	for (int i = 0; i < MIN(stem_length(dumper->path), PATH_MAX); i++) {
		if (strchr("*?[\\", dumper->path[i]))
			*end++ = '\\';
		*end++ = dumper->path[i];
	}
	stpcpy(end, "." STAMP_PATTERN ".*" SUFFIX);
	glob_t found;
	if (glob(pattern, 0, NULL, &found) != 0)
		return;
	for (size_t i = 0, left = found.gl_pathc; i < found.gl_pathc && left > dumper->dumps_kept;
	     i++) {
		if (strcmp(found.gl_pathv[i], newest) != 0) {
			unlink(found.gl_pathv[i]);
			left--;
		}
	}
	globfree(&found);
}

static void *save(void *argument)
{
	struct trigger_dumper *dumper = argument;
	const struct trigger_dump *dump = &dumper->dump;
	char stamp[32], path[PATH_MAX + 100];
	struct tm fields;
	strftime(stamp, sizeof(stamp), "%Y%m%dT%H%M%S",
		 gmtime_r(&(time_t){ dump->wall_ns / NS_PER_S }, &fields));
	snprintf(path, sizeof(path), "%.*s.%s.%03dZ.%s" SUFFIX, stem_length(dumper->path),
		 dumper->path, stamp, (int)(dump->wall_ns % NS_PER_S / NS_PER_MS), dump->kind);

	struct error err;
	struct selection selection = { .since = dump->since, .until = dump->until };
	AUTO(recording_cleanup) struct recording *recording = NULL;
	if (recording_open(dumper->path, &recording, &err) < 0 ||
	    recording_save(recording, &selection, path, &err) < 0) {
		log_line("cannot save the dump of a trigger: %s", err.message);
	} else {
		log_line("a trigger on %s saved %s", dump->kind, path);
		delete_old_dumps(dumper, path);
	}
	dumper->working = false;
	return NULL;
}

bool trigger_dumper_start(struct trigger_dumper *dumper, struct trigger_dump dump)
{
	if (dumper->working)
		return false;
	trigger_dumper_wait(dumper);
	dumper->dump = dump;
	dumper->working = true;
	struct error err;
	dumper->has_thread = thread_start(&dumper->thread, "dump", save, dumper, &err) == 0;
	if (!dumper->has_thread) {
		log_line("%s", err.message);
		dumper->working = false;
	}
	return true;
}

void trigger_dumper_wait(struct trigger_dumper *dumper)
{
	if (TAKE(dumper->has_thread, false))
		pthread_join(dumper->thread, NULL);
}
