#include "client/symbols/kernel_symbols.h"

#include <string.h>
#include <sys/mman.h>

#include "base/cleanup.h"
#include "base/macros.h"
#include "client/symbols/answer.h"
#include "client/symbols/code_history.h"
#include "client/symbols/hex.h"
#include "client/symbols/names.h"

#define LIST_MAX (256 * MIB)
#define PAGE (4 * KIB)
#define BPF_PROGRAM_MAX MIB
#define NEARBY_LINES 12 // on each side: enough for a function's aliases

typedef ARRAY(char) text_array;

// Each line is cut up in place, so that a symbol's name is followed by its module's. The list has
// no sizes: ranges are open-ended, and empty for what is not a function.
struct parsed_lines {
	text_array text;
	struct range_table symbols;
};

struct kernel_symbols {
	struct answer *answer;
	// The kernel's own symbols come first, and in order. They are too many to parse them all.
	const char *list;
	size_t list_size, own_size;
	struct parsed_lines nearby, modules;
	struct code_history added;
	text_array added_names;
};

static void forget_list(struct kernel_symbols *kernel)
{
	if (kernel->list)
		munmap((void *)kernel->list, kernel->list_size);
}

static void parsed_lines_deinit(struct parsed_lines *lines)
{
	free(lines->text.items);
	range_table_deinit(&lines->symbols);
}

struct kernel_symbols *kernel_symbols_create(struct symbolizer *symbolizer)
{
	struct kernel_symbols *kernel = calloc(1, sizeof(*kernel));
	if (kernel)
		kernel->answer = symbolizer_answer(symbolizer);
	return kernel;
}

void kernel_symbols_destroy(struct kernel_symbols *kernel)
{
	if (!kernel)
		return;
	forget_list(kernel);
	parsed_lines_deinit(&kernel->nearby);
	parsed_lines_deinit(&kernel->modules);
	code_history_deinit(&kernel->added);
	free(kernel->added_names.items);
	free(kernel);
}

static bool has_suffix(const char *name, size_t length, const char *suffix)
{
	return length >= strlen(suffix) && strcmp(name + length - strlen(suffix), suffix) == 0;
}

static bool is_marker(const char *name, size_t length)
{
	return name[0] == '$' ||
	       (name[0] == '_' &&
		(has_suffix(name, length, "text_start") || has_suffix(name, length, "text_end") ||
		 !strcmp(name, "_etext") || !strcmp(name, "_einittext")));
}

// A line is "address type name", and for a module "\t[module]".
static void add_line(struct range_table *symbols, char *line, char *end)
{
	uint64_t address;
	const char *after = hex_parse(line, end, &address);
	// kptr_restrict hides an address as 0.
	if (!after || !address || end - after < 4)
		return;
	char type = after[1];
	char *name = line + (after - line) + 3;
	*end = '\0';
	size_t length = strcspn(name, " \t\r");
	if (name + length < end && end[-1] == ']')
		end[-1] = '\0';
	name[length] = '\0';

	bool is_code = type == 't' || type == 'T' || type == 'w' || type == 'W';
	struct range range = { .start = address, .end = address, .name = name };
	if (is_code && length && !is_marker(name, length)) {
		range.end = UINT64_MAX;
		range.value = type == 't' ? NAME_LOCAL : NAME_EXPORTED;
	} else if (name[0] == '$') {
		return; // arm64 marks code and data inside functions
	}
	range_table_add(symbols, range);
}

static int parse_lines(struct parsed_lines *lines, const char *text, size_t size)
{
	lines->symbols.ranges.count = lines->symbols.sorted_count = 0;
	if (ARRAY_RESERVE(&lines->text, size + 2) < 0)
		return -ENOMEM;
	char *text_end = (char *)memcpy(lines->text.items, text, size) + size;
	// These end the last name, and the name of its module.
	text_end[0] = text_end[1] = '\0';
	for (char *line = lines->text.items, *end; line < text_end; line = end + 1) {
		end = memchr(line, '\n', (size_t)(text_end - line)) ?: text_end;
		add_line(&lines->symbols, line, end);
	}
	return 0;
}

static size_t line_start(const char *text, size_t at)
{
	while (at && text[at - 1] != '\n')
		at--;
	return at;
}

static size_t next_line(const char *text, size_t at, size_t size)
{
	const char *end = memchr(text + at, '\n', size - at);
	return end ? (size_t)(end + 1 - text) : size;
}

// Returns the start of the first line that is a module's or lies beyond `address`.
static size_t bisect(const char *text, size_t size, uint64_t address)
{
	size_t low = 0, high = size;
	while (low < high) {
		size_t start = line_start(text, low + (high - low) / 2);
		size_t end = next_line(text, start, size);
		uint64_t listed = 0;
		hex_parse(text + start, text + end, &listed);
		if (listed > address || memchr(text + start, '[', end - start))
			high = start;
		else
			low = end;
	}
	return low;
}

int kernel_symbols_load(struct kernel_symbols *kernel, int fd)
{
	off_t size = lseek(fd, 0, SEEK_END);
	if (size > (off_t)LIST_MAX)
		return -EFBIG;
	const char *list = mmap(NULL, (size_t)MAX(size, 0), PROT_READ, MAP_PRIVATE, fd, 0);
	if (list == MAP_FAILED)
		return -errno;
	forget_list(kernel);
	kernel->list = list;
	kernel->list_size = (size_t)size;
	kernel->own_size = bisect(list, kernel->list_size, UINT64_MAX);
	return parse_lines(&kernel->modules, list + kernel->own_size,
			   kernel->list_size - kernel->own_size);
}

int kernel_symbols_add(struct kernel_symbols *kernel, uint64_t address, uint64_t size, int64_t time,
		       const char *name)
{
	text_array *names = &kernel->added_names;
	size_t length = strnlen(name, SYMBOL_NAME_MAX);
	if (names->count > LIST_MAX || ARRAY_RESERVE(names, names->count + length + 1) < 0)
		return -ENOMEM;
	struct code_span span = { .start = address,
				  .size = (uint32_t)MIN(size, UINT32_MAX),
				  .time = time,
				  .offset = (uint32_t)names->count };
	memcpy(names->items + names->count, name, length);
	names->count += length + 1;
	return code_history_add(&kernel->added, span);
}

// Gives "" for the kernel proper.
static const char *module_of(const char *name)
{
	const char *rest = name + strlen(name) + 1;
	return rest[0] == '[' ? rest + 1 : "";
}

// A function ends where the next symbol of its module begins. After a module's last one there may
// be code that the list does not know, though not before the end of a guard page.
static uint64_t function_size_max(const struct range *symbol, const struct range *next)
{
	const char *module = module_of(symbol->name);
	if (strcmp(module, "bpf") == 0)
		return BPF_PROGRAM_MAX;
	if (next && strcmp(module, module_of(next->name)) == 0)
		return next->start - symbol->start;
	return 2 * PAGE - symbol->start % PAGE;
}

static bool lookup_in(struct kernel_symbols *kernel, struct range_table *symbols, uint64_t address)
{
	const struct range *last = range_table_floor(symbols, address);
	const struct range *symbol = range_table_find(symbols, address);
	if (!last || !symbol || symbol->start != last->start ||
	    address - symbol->start >= function_size_max(symbol, range_table_next(symbols, last)))
		return false;
	const char *name = name_choose_alias(symbols, symbol, address);
	// C names stay as the kernel's own tools spell them, ".isra.0" and all.
	AUTO_FREE char *demangled = strncmp(name, "_R", 2) ? NULL : name_for_display(name);
	answer_name_function(kernel->answer, demangled ? demangled : name);
	kernel->answer->symbol.start = symbol->start;
	kernel->answer->symbol.module = module_of(name)[0] ? module_of(name) : NULL;
	return true;
}

static bool lookup_listed(struct kernel_symbols *kernel, uint64_t address)
{
	if (!kernel->list)
		return false;
	size_t start = bisect(kernel->list, kernel->own_size, address), end = start;
	for (int i = 0; i < NEARBY_LINES; i++) {
		start = line_start(kernel->list, start - (start > 0));
		end = next_line(kernel->list, end, kernel->own_size);
	}
	return (parse_lines(&kernel->nearby, kernel->list + start, end - start) == 0 &&
		lookup_in(kernel, &kernel->nearby.symbols, address)) ||
	       lookup_in(kernel, &kernel->modules.symbols, address);
}

const struct symbol *kernel_symbols_lookup(struct kernel_symbols *kernel, uint64_t address,
					   int64_t time)
{
	answer_begin(kernel->answer, address);
	int64_t until;
	const struct code_span *span =
		code_history_find(&kernel->added, address, time, NULL, NULL, &until);
	if ((span && span->time <= time) || (!lookup_listed(kernel, address) && span)) {
		const char *name = kernel->added_names.items + span->offset;
		answer_name_function(kernel->answer, name);
		kernel->answer->symbol.start = span->start;
		kernel->answer->symbol.module = strncmp(name, "bpf_", 4) ? NULL : "bpf";
	}
	return answer_finish(kernel->answer);
}
