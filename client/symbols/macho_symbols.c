#include "client/symbols/macho_symbols.h"

#include <inttypes.h>

#include "base/bytes.h"
#include "base/cleanup.h"
#include "base/cursor.h"
#include "base/macros.h"
#include "client/symbols/names.h"

#define SYMBOLS_MAX (1 << 24)
#define STARTS_MAX_SIZE (16 * MIB)
#define SYMBOLS_PER_READ 1024
#define USUAL_NAME_SIZE 512

#define TYPE_MASK 0xee // for a debugger's entries too
#define TYPE_IN_SECTION 0x0e
#define TYPE_EXPORTED 0x01

struct entry {
	uint32_t name;
	uint8_t type, section;
	uint16_t description;
	uint64_t address;
};

static bool section_holds(const struct macho_section *section, uint64_t address)
{
	return address - section->address < section->size;
}

static void add(struct range_table *table, const struct macho_section *section, uint64_t address,
		uint64_t origin, uint32_t name)
{
	range_table_add(table, (struct range){ .start = address - origin,
					       .end = section->address + section->size - origin,
					       .value = name });
}

// They are what keeps a stripped function from taking the name of the one before it.
static void add_function_starts(struct macho_symbols *symbols, const struct macho_image *image,
				uint64_t shift, uint64_t origin)
{
	AUTO(bytes_free)
	struct bytes bytes = bytes_allocate(MIN(image->starts_size, STARTS_MAX_SIZE));
	struct cursor steps =
		cursor_over(bytes.data, bytes_read_at(symbols->fd, bytes.data, bytes.size,
						      shift + image->starts_offset));
	const struct macho_section *section = image->sections,
				   *end = section + image->section_count;
	for (uint64_t address = image->text_address, step; (step = cursor_uleb(&steps));) {
		address += step;
		while (section < end && section->address + section->size <= address)
			section++;
		if (section < end && section_holds(section, address))
			add(&symbols->functions, section, address, origin, 0);
	}
}

static void add_symbol(struct macho_symbols *exported, struct macho_symbols *local,
		       const struct macho_image *image, const struct entry *entry, uint64_t origin)
{
	if ((entry->type & TYPE_MASK) != TYPE_IN_SECTION || !entry->name || !entry->section ||
	    entry->section > image->section_count)
		return;
	const struct macho_section *section = &image->sections[entry->section - 1];
	struct macho_symbols *symbols = entry->type & TYPE_EXPORTED ? exported : local;
	if (section_holds(section, entry->address))
		add(section->is_code ? &symbols->functions : &symbols->variables, section,
		    entry->address, origin, entry->name);
}

// Of several ranges with one start, a search finds the one that was added last.
void macho_symbols_load(struct macho_symbols *symbols, const struct macho_image *image, int fd,
			uint64_t shift, uint64_t origin)
{
	*symbols = (struct macho_symbols){ fd, shift + image->strings_offset, image->strings_size };
	add_function_starts(symbols, image, shift, origin);

	AUTO(macho_symbols_deinit) struct macho_symbols exported = { 0 };
	struct entry entries[SYMBOLS_PER_READ];
	size_t total = MIN(image->symbol_count, SYMBOLS_MAX);
	for (size_t done = 0, count = 1; done < total && count; done += count) {
		count = bytes_read_at(fd, entries,
				      MIN(total - done, SYMBOLS_PER_READ) * sizeof(*entries),
				      shift + image->symbols_offset + done * sizeof(*entries)) /
			sizeof(*entries);
		for (size_t i = 0; i < count; i++)
			add_symbol(&exported, symbols, image, &entries[i], origin);
	}
	range_table_add_all(&symbols->functions, &exported.functions);
	range_table_add_all(&symbols->variables, &exported.variables);
}

void macho_symbols_deinit(struct macho_symbols *symbols)
{
	range_table_deinit(&symbols->functions);
	range_table_deinit(&symbols->variables);
}

// Returns a string to free, or NULL.
static char *read_name(const struct macho_symbols *symbols, uint64_t place)
{
	if (!place || place >= symbols->strings_size)
		return NULL;
	size_t limit = MIN(symbols->strings_size - place, SYMBOL_NAME_MAX);
	AUTO_FREE char *name = malloc(limit + 1);
	if (!name)
		return NULL;
	uint64_t offset = symbols->strings_offset + place;
	size_t size = bytes_read_at(symbols->fd, name, MIN(limit, USUAL_NAME_SIZE), offset);
	if (!memchr(name, '\0', size))
		size = bytes_read_at(symbols->fd, name, limit, offset);
	name[size] = '\0';
	// What a cache has in place of a name that was taken out of it.
	if (strcmp(name, "<redacted>") == 0)
		return NULL;
	// The compiler puts an underscore before each name.
	return name_for_display(name + (name[0] == '_'));
}

static const struct range *find(struct range_table *table, uint64_t address)
{
	const struct range *range = range_table_floor(table, address);
	return range && address < range->end ? range : NULL;
}

void macho_symbols_lookup(struct macho_symbols *symbols, uint64_t address, struct answer *answer)
{
	const struct range *function = find(&symbols->functions, address);
	if (!function)
		return;
	AUTO_FREE char *name = read_name(symbols, function->value);
	answer->symbol.start = function->start;
	answer_name_function(answer, name);
}

void macho_symbols_variable(struct macho_symbols *symbols, uint64_t address, struct answer *answer)
{
	const struct range *variable = find(&symbols->variables, address);
	AUTO_FREE char *name = variable ? read_name(symbols, variable->value) : NULL;
	AUTO_FREE char *text = NULL;
	if (name && address > variable->start &&
	    asprintf(&text, "%s+0x%" PRIx64, name, address - variable->start) < 0)
		text = NULL;
	answer_name_function(answer, text ?: name);
}
