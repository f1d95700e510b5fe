// Folded text: "thread;outermost;...;leaf WEIGHT". It has no times, so the lines' samples are laid
// out one after another on one CPU.
#include <ctype.h>
#include <inttypes.h>

#include "base/clock.h"
#include "client/analysis/call_tree.h"
#include "client/import/import.h"
#include "client/model/stack_text.h"

#define NAME_BYTES_MAX (64 * KIB)
#define FRAMES_MAX 65536
#define TOTAL_NS_MAX ((int64_t)1 << 60)
#define START_TIME NS_PER_S

// Up to this many, each sample is an event. Beyond it, one event has a line's whole weight.
#define SINGLE_SAMPLES_MAX 4000000

struct span {
	const char *start, *end;
};

struct weighted_stack {
	uint32_t thread, stack;
	int64_t weight;
};

struct folded {
	struct import *import;
	size_t line_number;
	ARRAY(struct weighted_stack) lines;
	int64_t total;
	struct id_map threads, locations; // by their interned names
	text_buffer name;
};

static void folded_deinit(struct folded *folded)
{
	free(folded->lines.items);
	id_map_deinit(&folded->threads);
	id_map_deinit(&folded->locations);
	free(folded->name.items);
}

static size_t length_of(struct span span)
{
	return (size_t)(span.end - span.start);
}

static bool is_blank(char character)
{
	return character == ' ' || character == '\t';
}

static struct span trimmed(struct span span)
{
	while (span.start < span.end && is_blank(*span.start))
		span.start++;
	while (span.start < span.end && is_blank(span.end[-1]))
		span.end--;
	return span;
}

// Takes the text up to `separator`, or all of it, off the front.
static struct span take_until(struct span *rest, char separator)
{
	const char *found = memchr(rest->start, separator, length_of(*rest));
	struct span taken = { rest->start, found ?: rest->end };
	rest->start = found ? found + 1 : rest->end;
	return taken;
}

static const char *intern(struct folded *folded, struct span span)
{
	char *text = ARRAY_AT(&folded->name, length_of(span)) - length_of(span);
	memcpy(text, span.start, length_of(span));
	text[length_of(span)] = '\0';
	return model_intern_string(folded->import->model, text);
}

static uint32_t thread_named(struct folded *folded, const char *name)
{
	struct model *model = folded->import->model;
	uint32_t thread = (uint32_t)id_map_get_number(&folded->threads, (uintptr_t)name);
	if (thread)
		return thread;
	int32_t id = (int32_t)model->threads.count;
	struct team team = { .pid = id,
			     .flags = PROFILERD_TASK_PRESENT,
			     .exit_code = -1,
			     .start_time = START_TIME,
			     .end_time = TIME_NEVER,
			     .name = name };
	thread = model_put_thread(model,
				  (struct thread){ 0, id, id, model_put_team(model, team),
						   team.flags, START_TIME, TIME_NEVER, name });
	must(id_map_set_number(&folded->threads, (uintptr_t)name, thread));
	return thread;
}

// Knows our own marks: "_[k]" for the kernel, and "libc.so.6+0x891f0" for a frame without a symbol.
static uint32_t add_location(struct folded *folded, const char *text)
{
	struct model *model = folded->import->model;
	struct span name = { text, text + strlen(text) };
	struct file file = { "[imported]", .kind = FILE_PROGRAM };
	if (length_of(name) > 4 && strcmp(name.end - 4, "_[k]") == 0) {
		name.end -= 4;
		file = (struct file){ "[kernel]", .kind = FILE_KERNEL };
	}
	struct function function = { intern(folded, name) };
	const char *offset = strstr(function.name, "+0x");
	function.named = !offset || offset[3 + strspn(offset + 3, "0123456789abcdef")];
	if (!function.named && offset > function.name && file.kind == FILE_PROGRAM)
		file.path = intern(folded, (struct span){ function.name, offset });
	function.file = model_intern_file(model, file);
	struct frame frame = { model_intern_function(model, function) };
	return model_intern_location(model, function.file, 0, &frame, 1);
}

static uint32_t location_named(struct folded *folded, const char *name)
{
	uint32_t location = (uint32_t)id_map_get_number(&folded->locations, (uintptr_t)name);
	if (!location) {
		location = add_location(folded, name);
		must(id_map_set_number(&folded->locations, (uintptr_t)name, location));
	}
	return location;
}

#define line_error(folded, code, err, format, ...)                            \
	error_set(err, code, "%s, line %zu: " format, (folded)->import->name, \
		  (folded)->line_number, ##__VA_ARGS__)

static int take_stack(struct folded *folded, struct span rest, int64_t weight, struct error *err)
{
	struct model *model = folded->import->model;
	struct weighted_stack line = { .weight = weight };
	uint8_t end = PROFILERD_STACK_WHOLE;
	for (size_t depth = 0; length_of(rest); depth++) {
		struct span field = trimmed(take_until(&rest, ';'));
		if (length_of(field) > NAME_BYTES_MAX || depth > FRAMES_MAX)
			return line_error(
				folded, -E2BIG, err,
				"a name can have up to 64 KiB, and a stack 65,536 frames");
		const char *name = intern(folded, field);
		if (depth == 0)
			line.thread = thread_named(folded, *name ? name : "[unknown]");
		else if (depth == 1 && strcmp(name, mark_name(MARK_TRUNCATED)) == 0)
			end = PROFILERD_STACK_NO_RULES;
		else if (*name)
			line.stack = model_intern_stack(
				model,
				(struct stack){ line.stack, location_named(folded, name), end });
	}
	if (!line.stack && end != PROFILERD_STACK_WHOLE)
		line.stack = model_intern_stack(model, (struct stack){ .end = end });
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
	int64_t time = START_TIME, most = folded->total <= SINGLE_SAMPLES_MAX ? 1 : UINT32_MAX;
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
	AUTO(folded_deinit) struct folded folded = { import };
	int result = take_lines(&folded, text, err);
	if (result < 0)
		return result;
	if (!folded.total)
		return error_set(err, -ENODATA, "%s holds no samples", import->name);
	import_begin(import,
		     (struct capture_info){
			     .start_time = START_TIME,
			     .end_time = START_TIME + folded.total * import->interval_ns,
			     .flags = B_SYSTEM_PROFILER_SAMPLING_EVENTS,
			     .cpus = 1,
			     .interval_ns = import->interval_ns,
			     .scope = "imported stacks",
		     },
		     err);
	add_events(&folded);
	return import_end(import);
}
