#include "client/symbols/names.h"

#include <libiberty/demangle.h>
#include <pthread.h>
#include <setjmp.h>
#include <string.h>
#include <sys/param.h>

#include "base/cleanup.h"
#include "client/symbols/symbols.h"

#define ALIASES_MAX 256

// The C++ demangler works on the stack, and needs up to the square of a name's length. It refuses
// names over 1 KiB for that reason, but templates make longer ones: those get a stack of their own.
#define SHORT_NAME_MAX 1024
#define LONG_NAME_MAX 8192
#define LONG_NAME_STACK ((size_t)256 << 20)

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

struct demangling {
	const char *mangled;
	int cplus_options;
	bool done;
	jmp_buf full;
	size_t length;
	char text[SYMBOL_NAME_MAX];
};

// A short name can expand to gigabytes, and the demanglers have no other way to be stopped.
static void append_piece(const char *piece, size_t length, void *argument)
{
	struct demangling *job = argument;
	size_t taken = MIN(length, sizeof(job->text) - job->length);
	if (taken)
		memcpy(job->text + job->length, piece, taken);
	job->length += taken;
	if (taken < length)
		longjmp(job->full, 1);
}

static void *demangle(void *argument)
{
	struct demangling *job = argument;
	job->done = true;
	if (setjmp(job->full))
		return NULL;
	// Rust first: its older names are valid C++ too.
	if (rust_demangle_callback(job->mangled, DMGL_NO_OPTS, append_piece, job))
		return NULL;
	job->length = 0;
	job->done = cplus_demangle_v3_callback(job->mangled, job->cplus_options, append_piece, job);
	return NULL;
}

static void demangle_long_name(struct demangling *job)
{
	pthread_attr_t attributes;
	pthread_t thread;
	job->cplus_options |= DMGL_NO_RECURSE_LIMIT;
	pthread_attr_init(&attributes);
	pthread_attr_setstacksize(&attributes, LONG_NAME_STACK);
	if (pthread_create(&thread, &attributes, demangle, job) == 0)
		pthread_join(thread, NULL);
	pthread_attr_destroy(&attributes);
}

char *name_for_display(const char *linker_name)
{
	AUTO_FREE char *name = strndup(linker_name, unversioned_length(linker_name));
	if (!name || !name[0])
		return TAKE_PTR(name);
	drop_clone_suffix(name);
	if (name[0] != '_' || (name[1] != 'Z' && name[1] != 'R'))
		return TAKE_PTR(name);

	AUTO_FREE struct demangling *job = malloc(sizeof(*job));
	if (!job)
		return NULL;
	memset(job, 0, offsetof(struct demangling, text));
	job->mangled = name;
	job->cplus_options = DMGL_PARAMS | DMGL_ANSI;
	size_t length = strlen(name);
	if (length > SHORT_NAME_MAX && length <= LONG_NAME_MAX)
		demangle_long_name(job);
	else
		demangle(job);
	return job->done && job->length ? strndup(job->text, job->length) : TAKE_PTR(name);
}
