#include "client/symbols/kernel_symbols.h"

#include <string.h>

#include "base/bytes.h"
#include "base/cleanup.h"
#include "base/macros.h"
#include "client/symbols/answer.h"
#include "client/symbols/code_history.h"
#include "client/symbols/hex.h"
#include "client/symbols/names.h"

#define LIST_MAX (256 * MIB)
#define PAGE (4 * KIB)
#define BPF_PROGRAM_MAX MIB

typedef ARRAY(char) text_array;

struct kernel_symbols {
	struct answer *answer;
	// Each line is cut up in place, so that a symbol's name is followed by its module's. The
	// list has no sizes: ranges are open-ended, and empty for what is not a function.
	text_array list;
	struct range_table symbols;
	struct code_history added;
	text_array added_names;
};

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
	free(kernel->list.items);
	range_table_deinit(&kernel->symbols);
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

static int read_list(text_array *list, int fd)
{
	// A size says nothing for a file in /proc.
	off_t size = lseek(fd, 0, SEEK_END);
	for (size_t wanted = CLAMP((size_t)MAX(size, 0), PAGE, LIST_MAX) + PAGE;; wanted *= 2) {
		if (list->count > LIST_MAX)
			return -EFBIG;
		if (ARRAY_RESERVE(list, wanted) < 0)
			return -ENOMEM;
		// Two NULs stay at the end: that of the last name, and that of its module.
		size_t room = list->capacity - list->count - 2;
		size_t count = bytes_read_at(fd, list->items + list->count, room, list->count);
		list->count += count;
		if (count < room)
			return 0;
	}
}

int kernel_symbols_load(struct kernel_symbols *kernel, int fd)
{
	AUTO(array_cleanup) text_array list = { 0 };
	int status = read_list(&list, fd);
	if (status < 0)
		return status;
	range_table_deinit(&kernel->symbols);
	free(kernel->list.items);
	kernel->list = list;
	list.items = NULL;

	char *list_end = kernel->list.items + kernel->list.count;
	for (char *line = kernel->list.items, *end; line < list_end; line = end + 1) {
		end = memchr(line, '\n', (size_t)(list_end - line));
		end = end ? end : list_end;
		add_line(&kernel->symbols, line, end);
	}
	return 0;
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

static bool lookup_listed(struct kernel_symbols *kernel, uint64_t address)
{
	struct range_table *symbols = &kernel->symbols;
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
