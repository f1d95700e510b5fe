#include "client/symbols/names.h"

#include <string.h>

#include "base/cleanup.h"
#include "base/macros.h"
#include "client/symbols/demangle.h"
#include "client/symbols/symbols.h"

#define ALIASES_MAX 256

static size_t unversioned_length(const char *name)
{
	size_t length = strnlen(name, SYMBOL_NAME_MAX);
	const char *version = memchr(name, '@', length);
	return version && version > name ? (size_t)(version - name) : length;
}

static bool is_better_alias(const struct range *alias, const struct range *best)
{
	if (alias->value != best->value)
		return alias->value > best->value;
	size_t underscores = strspn(alias->name, "_"), best_underscores = strspn(best->name, "_");
	if (underscores != best_underscores)
		return underscores < best_underscores;
	size_t length = unversioned_length(alias->name);
	size_t best_length = unversioned_length(best->name);
	if (length != best_length)
		return length < best_length;
	// Any fixed order will do, if it puts "_exit" before "_Exit" and "strtol" before "strtoq".
	int order = strncasecmp(alias->name, best->name, length);
	return order ? order < 0 : strncmp(alias->name, best->name, length) > 0;
}

const char *name_choose_alias(const struct range_table *table, const struct range *symbol,
			      uint64_t address)
{
	const struct range *best = symbol, *alias = symbol;
	for (int i = 0; i < ALIASES_MAX; i++) {
		alias = range_table_previous(table, alias);
		if (!alias || alias->start != symbol->start)
			break;
		if (address < alias->end && is_better_alias(alias, best))
			best = alias;
	}
	return best->name;
}

static void drop_clone_suffix(char *name)
{
	static const char *const suffixes[] = { "cold",	      "part",	    "isra",   "constprop",
						"lto_priv",   "llvm",	    "__uniq", "__part",
						"localalias", "specialized" };
	for (char *dot = strchr(name + 1, '.'); dot; dot = strchr(dot + 1, '.')) {
		size_t length = strcspn(dot + 1, ".");
		for (size_t i = 0; i < ARRAY_SIZE(suffixes); i++) {
			if (length == strlen(suffixes[i]) &&
			    !memcmp(dot + 1, suffixes[i], length)) {
				*dot = '\0';
				return;
			}
		}
	}
}

char *name_for_display(const char *linker_name)
{
	AUTO_FREE char *name = strndup(linker_name, unversioned_length(linker_name));
	if (!name || !name[0])
		return TAKE_PTR(name);
	drop_clone_suffix(name);
	if (name[0] != '_' || (name[1] != 'Z' && name[1] != 'R'))
		return TAKE_PTR(name);

	return demangle_name(name) ?: TAKE_PTR(name);
}
