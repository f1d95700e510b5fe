// Folded text: "thread;outermost;...;leaf WEIGHT". It has no times, so the lines' samples are laid
// out one after another on one CPU.
#include <ctype.h>
#include <inttypes.h>

#include "base/clock.h"
#include "client/analysis/keyed.h"
#include "client/import/folded_stacks.h"
#include "client/import/import.h"

#define TOTAL_NS_MAX ((int64_t)1 << 60)

// Up to this many, each sample is an event. Beyond it, one event has a line's whole weight.
#define SINGLE_SAMPLES_MAX 4000000

struct weighted_stack {
	uint32_t thread, stack;
	int64_t weight;
};

struct folded {
	struct import *import;
	size_t line_number;
	ARRAY(struct weighted_stack) lines;
	int64_t total;
	struct folded_stacks stacks;
};

static void folded_deinit(struct folded *folded)
{
	free(folded->lines.items);
	folded_stacks_deinit(&folded->stacks);
}

#define line_error(folded, code, err, format, ...)                            \
	error_set(err, code, "%s, line %zu: " format, (folded)->import->name, \
		  (folded)->line_number, ##__VA_ARGS__)

static int take_stack(struct folded *folded, struct span rest, int64_t weight, struct error *err)
{
	struct weighted_stack line = { folded_thread(&folded->stacks, take_until(&rest, ';')),
				       .weight = weight };
	if (!line.thread || !folded_stack(&folded->stacks, rest, &line.stack))
		return line_error(folded, -E2BIG, err,
				  "a name can have up to 64 KiB, and a stack 65,536 frames");
	must(ARRAY_PUSH(&folded->lines, line));
	return 0;
}

// Returns a whole number, as in "12" or "12.0", capped at `limit`; or -1.
static int64_t parse_weight(struct span word, int64_t limit)
{
	int64_t weight = 0;
	const char *at = word.start;
	for (; at < word.end && isdigit((unsigned char)*at); at++)
		weight = weight > limit / 10 ? limit : MIN(weight * 10 + (*at - '0'), limit);
	if (at == word.start)
		return -1;
	if (word.end - at > 1 && word.end - at < 4 && *at == '.') // "1.000" could be a thousand.
		while (++at < word.end && *at == '0')
			continue;
	return at == word.end ? weight : -1;
}

static int take_line(struct folded *folded, struct span line, bool is_ended, struct error *err)
{
	struct span word = { line.end, line.end };
	while (word.start > line.start && !is_blank(word.start[-1]))
		word.start--;
	int64_t room = TOTAL_NS_MAX / folded->import->interval_ns - folded->total;
	int64_t weight = word.start > line.start ? parse_weight(word, room + 1) : -1;
	if (!length_of(line) ||
	    (*line.start == '#' && (weight < 0 || !memchr(line.start, ';', length_of(line)))))
		return 0;
	if (weight < 0 && !is_ended && folded->lines.count) {
		snprintf(folded->import->shortfall, sizeof(folded->import->shortfall),
			 "the imported text was cut short in line %zu", folded->line_number);
		return 0;
	}
	if (weight < 0)
		return line_error(folded, -EINVAL, err,
				  "'%.*s' is not a whole number of samples\n"
				  "  folded lines read: thread;outermost;...;leaf 12",
				  (int)MIN(length_of(word), 40),
				  word.end - MIN(length_of(word), 40));
	if (weight > room)
		return line_error(folded, -ERANGE, err,
				  "the weights add up to more than 36 years\n"
				  "  say with --interval what time a weight of 1 stands for");
	folded->total += weight;
	return weight ? take_stack(folded, trimmed((struct span){ line.start, word.start }), weight,
				   err)
		      : 0;
}

static int take_lines(struct folded *folded, struct span rest, struct error *err)
{
	static const char byte_order_mark[3] = "\xef\xbb\xbf";
	int result = 0;
	while (result == 0 && length_of(rest)) {
		struct span row = take_until(&rest, '\n');
		do {
			struct span line = take_until(&row, '\r');
			if (length_of(line) >= 3 && memcmp(line.start, byte_order_mark, 3) == 0)
				line.start += 3;
			folded->line_number++;
			result = take_line(folded, trimmed(line), line.end < rest.end, err);
		} while (result == 0 && length_of(row));
	}
	return result;
}

static void add_events(struct folded *folded)
{
	struct import *import = folded->import;
	int64_t time = FOLDED_START_TIME,
		most = folded->total <= SINGLE_SAMPLES_MAX ? 1 : UINT32_MAX;
	for (uint32_t thread = 1; thread < import->model->threads.count; thread++)
		import_add(import, (struct event){ time, thread, .kind = EVENT_THREAD_STATE,
						   .found.since = time });
	ARRAY_FOREACH(&folded->lines, line) {
		for (int64_t left = line->weight; left > 0 && import->result == 0; left -= most) {
			uint32_t weight = (uint32_t)MIN(left, most);
			import_add(import, (struct event){ time, line->thread, .kind = EVENT_SAMPLE,
							   .sample = { line->stack, weight } });
			time += weight * import->interval_ns;
		}
	}
}

int import_folded(struct import *import, struct cursor input, struct error *err)
{
	struct span text = { (const char *)input.next, (const char *)input.next + input.left };
	uint64_t first_bytes = cursor_uint(&input, 2);
	if (first_bytes == 0xfeff || first_bytes == 0xfffe)
		return error_set(err, -EILSEQ,
				 "%s is in UTF-16\n  convert it: iconv -f UTF-16 -t UTF-8",
				 import->name);
	if (first_bytes == 0x8b1f)
		return error_set(err, -EILSEQ, "%s is compressed\n  pipe it through gunzip",
				 import->name);
	if (length_of(text) && memchr(text.start, '\0', length_of(text)))
		return error_set(err, -EILSEQ,
				 "%s is not a Haiku recording, a kdebug file or folded text",
				 import->name);
	AUTO(folded_deinit) struct folded folded = { import, .stacks.model = import->model };
	int result = take_lines(&folded, text, err);
	if (result < 0)
		return result;
	if (!folded.total)
		return error_set(err, -ENODATA, "%s holds no samples", import->name);
	import_begin(import,
		     (struct capture_info){
			     .start_time = FOLDED_START_TIME,
			     .end_time = FOLDED_START_TIME + folded.total * import->interval_ns,
			     .flags = B_SYSTEM_PROFILER_SAMPLING_EVENTS,
			     .cpus = 1,
			     .interval_ns = import->interval_ns,
			     .scope = "imported stacks",
		     },
		     err);
	add_events(&folded);
	return import_end(import);
}
