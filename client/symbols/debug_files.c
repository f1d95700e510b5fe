#include "client/symbols/debug_files.h"

#include <libdeflate.h>
#include <limits.h>
#include <stdarg.h>

#include "base/cursor.h"
#include "base/macros.h"
#include "client/symbols/debug_dirs.h"
#include "client/symbols/debuginfod.h"
#include "client/symbols/process_files.h"

#define SYSTEM_DIRECTORY "/usr/lib/debug"

// What a file has to offer, in rising order.
enum worth {
	WORTH_NOTHING,
	WORTH_EXPORTS,
	WORTH_SYMBOLS,
	WORTH_DWARF
};

struct indexed_file {
	struct build_id id;
	char *path;
};

struct debug_files {
	struct symbolizer_options options;
	struct debuginfod *debuginfod;
	ARRAY(struct indexed_file) index; // of the directories in the options
	bool indexed;
};

struct search {
	struct debug_files *files;
	int roots[2]; // the process's and ours; negative where there is none
	struct build_id id;
	uint32_t checksum; // counts only without an id
	struct elf_file *best;
	enum worth best_worth;
	char best_path[PATH_MAX];
};

// A file's pointer to another, from .gnu_debugaltlink or DWARF 5's .debug_sup.
struct supplement_link {
	struct bytes contents;
	const char *path;
	struct build_id id;
	bool is_to_itself;
};

static struct supplement_link read_supplement_link(struct elf_file *file)
{
	const struct elf_section *standard = elf_file_section(file, ".debug_sup");
	const struct elf_section *gnu = elf_file_section(file, ".gnu_debugaltlink");
	struct supplement_link link = { .contents =
						elf_file_read(file, standard ? standard : gnu) };
	struct cursor cursor = cursor_over(link.contents.data, link.contents.size);
	if (standard) {
		cursor_take(&cursor, 2); // the version
		link.is_to_itself = cursor_uint(&cursor, 1);
	}
	link.path = cursor_string(&cursor);
	size_t size = standard ? cursor_uleb(&cursor) : cursor.left;
	link.id = build_id_from(cursor_take(&cursor, size), size);
	return link;
}

static struct build_id identity_of(struct elf_file *file)
{
	if (file->build_id.size)
		return file->build_id;
	struct supplement_link link = read_supplement_link(file);
	bytes_free(&link.contents);
	return link.is_to_itself ? link.id : file->build_id;
}

static enum worth worth_of(const struct elf_file *file)
{
	if (!file)
		return WORTH_NOTHING;
	if (elf_file_section(file, ".debug_info"))
		return WORTH_DWARF;
	return elf_file_section_of_type(file, SHT_SYMTAB) ? WORTH_SYMBOLS : WORTH_EXPORTS;
}

static bool has_checksum(const struct elf_file *file, uint32_t expected)
{
	AUTO(bytes_free) struct bytes chunk = bytes_allocate(256 * KIB);
	if (file->size > file->budget || !chunk.size)
		return false;
	uint32_t checksum = 0;
	for (uint64_t at = 0; at < file->size; at += chunk.size)
		checksum = libdeflate_crc32(checksum, chunk.data,
					    bytes_read_at(file->fd, chunk.data, chunk.size, at));
	return checksum == expected;
}

static bool is_over(const struct search *search)
{
	return search->best_worth == WORTH_DWARF;
}

static void consider(struct search *search, int fd, const char *path)
{
	AUTO(elf_file_cleanup) struct elf_file *file = elf_file_open(fd);
	if (!file || worth_of(file) <= search->best_worth)
		return;
	struct build_id id = identity_of(file);
	if (search->id.size ? !build_id_equal(&id, &search->id)
			    : !has_checksum(file, search->checksum))
		return;
	elf_file_close(search->best);
	search->best_worth = worth_of(file);
	search->best = TAKE_PTR(file);
	snprintf(search->best_path, sizeof(search->best_path), "%s", path);
}

static PRINTF_LIKE(2) void try_in_roots(struct search *search, const char *format, ...)
{
	char path[PATH_MAX];
	va_list arguments;
	va_start(arguments, format);
	int length = vsnprintf(path, sizeof(path), format, arguments);
	va_end(arguments);
	for (size_t i = 0; i < ARRAY_SIZE(search->roots) && length < PATH_MAX; i++)
		if (search->roots[i] >= 0 && !is_over(search))
			consider(search, process_file_open(search->roots[i], path), path);
}

static void index_file(void *context, const char *path)
{
	struct debug_files *files = context;
	AUTO(elf_file_cleanup) struct elf_file *file = elf_file_open(debug_dirs_open(path));
	if (!file)
		return;
	struct indexed_file entry = { .id = identity_of(file), .path = strdup(path) };
	if (!entry.path || ARRAY_PUSH(&files->index, entry) < 0)
		free(entry.path);
}

static void try_given_directories(struct search *search, const char *link_name)
{
	struct debug_files *files = search->files;
	if (!TAKE(files->indexed, true))
		debug_dirs_walk(&files->options, index_file, files);
	for (size_t i = 0; i < files->index.count && !is_over(search); i++) {
		const struct indexed_file *entry = &files->index.items[i];
		const char *slash = strrchr(entry->path, '/');
		if (link_name ? !strcmp(slash ? slash + 1 : entry->path, link_name)
			      : build_id_equal(&entry->id, &search->id))
			consider(search, debug_dirs_open(entry->path), entry->path);
	}
}

static void try_build_id(struct search *search)
{
	if (!search->id.size)
		return;
	try_given_directories(search, NULL);
	char hex[2 * ELF_BUILD_ID_MAX + 1];
	for (size_t i = 0; i < search->id.size; i++)
		snprintf(hex + 2 * i, 3, "%02x", search->id.bytes[i]);
	try_in_roots(search, SYSTEM_DIRECTORY "/.build-id/%.2s/%s.debug", hex, hex + 2);
}

static int directory_length(const char *path)
{
	const char *slash = strrchr(path, '/');
	return slash ? (int)(slash - path) : 0;
}

static void try_debug_link(struct search *search, struct elf_file *program, const char *path)
{
	AUTO(bytes_free)
	struct bytes link = elf_file_read(program, elf_file_section(program, ".gnu_debuglink"));
	const char *name = bytes_string(&link, 0);
	size_t checksum_at = ALIGN_UP(strlen(name) + 1, 4);
	if (checksum_at + sizeof(search->checksum) > link.size)
		return;
	memcpy(&search->checksum, link.data + checksum_at, sizeof(search->checksum));

	int length = directory_length(path);
	if (!search->id.size)
		try_given_directories(search, name);
	try_in_roots(search, "%.*s/%s", length, path, name);
	try_in_roots(search, "%.*s/.debug/%s", length, path, name);
	try_in_roots(search, SYSTEM_DIRECTORY "%.*s/%s", length, path, name);
	// Where /lib is a link to /usr/lib, packages still file under the old name.
	if (strncmp(path, "/usr/", 5) == 0)
		try_in_roots(search, SYSTEM_DIRECTORY "%.*s/%s", length - 4, path + 4, name);
}

static void try_servers(struct search *search)
{
	if (search->files->debuginfod && search->id.size && !is_over(search))
		consider(search, debuginfod_fetch(search->files->debuginfod, &search->id), "");
}

static struct elf_file *find_supplement(const struct search *first, struct elf_file *file,
					const char *path)
{
	struct supplement_link link = read_supplement_link(file);
	struct search search = { .files = first->files,
				 .roots = { first->roots[0], first->roots[1] },
				 .id = link.id };
	if (link.id.size && link.path && !link.is_to_itself) {
		try_build_id(&search);
		if (link.path[0] == '/')
			try_in_roots(&search, "%s", link.path);
		else
			try_in_roots(&search, "%.*s/%s", directory_length(path), path, link.path);
		try_servers(&search);
	}
	bytes_free(&link.contents);
	return search.best;
}

struct debug_match debug_files_find(struct debug_files *files, const struct debug_request *request)
{
	AUTO_CLOSE int process_root = request->pid > 0 ? process_root_open(request->pid) : -1;
	AUTO_CLOSE int our_root = process_root_open(0);
	struct search search = { .files = files,
				 .roots = { process_root, our_root },
				 .id = request->build_id,
				 .best_worth = worth_of(request->program) };
	if (is_over(&search))
		return (struct debug_match){ .supplement = find_supplement(
						     &search, request->program, request->path) };

	try_build_id(&search);
	if (request->program)
		try_debug_link(&search, request->program, request->path);
	try_servers(&search);
	struct debug_match match = { .file = search.best };
	if (match.file)
		match.supplement = find_supplement(&search, match.file, search.best_path);
	return match;
}

void debug_match_deinit(struct debug_match *match)
{
	elf_file_close(match->file);
	elf_file_close(match->supplement);
}

struct debug_files *debug_files_create(const struct symbolizer_options *options)
{
	struct debug_files *files = calloc(1, sizeof(*files));
	if (files && options) {
		files->options = *options;
		files->debuginfod = options->debuginfod ? debuginfod_create() : NULL;
	}
	return files;
}

void debug_files_destroy(struct debug_files *files)
{
	if (!files)
		return;
	for (size_t i = 0; i < files->index.count; i++)
		free(files->index.items[i].path);
	free(files->index.items);
	debuginfod_destroy(files->debuginfod);
	free(files);
}
