#include "kernel-bridge/linux/files.h"

#include <link.h>
#include <string.h>
#include <sys/auxv.h>
#define XXH_INLINE_ALL
#include <xxhash.h>

#include "base/cleanup.h"
#include "base/platform.h"
#include "kernel-bridge/linux/cached_file.h"
#include "kernel-bridge/linux/capture.h"
#include "kernel-bridge/linux/images.h"
#include "kernel-bridge/linux/privileged.h"

#define RULES_BUDGET (48 * MIB)

// A file as mappings name it. The path counts too, since btrfs repeats inode numbers.
struct alias {
	uint64_t inode;
	uint32_t device;
	uint32_t number; // of the file that it last led to, which may be gone
	struct errand *opening;
	// A failure holds for one process: another may still have the file mapped.
	uint64_t failed_for;
	enum file_answer failure;
	int64_t looked_at, used_at;
	char path[];
};

struct opening {
	struct errand errand;
	struct alias *alias;
	uint64_t process_serial;
	struct privileged_request request;
	struct cached_file *file;
	int result;
};

struct rules_loading {
	struct errand errand;
	struct cached_file *file;
	struct unwind_rules *rules;
};

// Closing a file can wait for its file system, and frees the blocks of a deleted one.
struct closing {
	struct errand errand;
	ARRAY(struct cached_file *) files;
};

static struct image_file *add_file(struct files *files, struct cached_file *file)
{
	if (!file)
		return NULL;
	file->public.number = ++files->last_number;
	file->released_at = clock_now_ns();
	if (id_map_set(&files->by_number, file->public.number, file) == 0)
		return &file->public;
	cached_file_destroy(file);
	return NULL;
}

// Every 64-bit process has the same one as we have.
static int copy_vdso(void)
{
	const ElfW(Ehdr) *header = (const void *)getauxval(AT_SYSINFO_EHDR);
	return header ? platform_sealed_copy("vdso", header,
					     header->e_shoff +
						     (size_t)header->e_shnum * header->e_shentsize)
		      : -1;
}

int files_init(struct files *files, struct error *err)
{
	files->kernel = add_file(files, cached_file_create(-1));
	files->vdso = add_file(files, cached_file_create(copy_vdso()));
	if (!files->kernel || !files->vdso)
		return error_no_memory(err);
	file_hold(files->kernel);
	file_hold(files->vdso);
	return 0;
}

void files_deinit(struct files *files)
{
	ID_MAP_FOREACH(&files->by_number, entry)
		cached_file_destroy(entry->pointer);
	id_map_deinit(&files->by_number);
	id_map_deinit(&files->by_contents);
	id_map_free_all(&files->aliases);
}

void file_hold(struct image_file *file)
{
	if (file)
		cached_file_of(file)->holders++;
}

void file_release(struct image_file *file, int64_t now)
{
	if (file && --cached_file_of(file)->holders == 0)
		cached_file_of(file)->released_at = now;
}

static void open_file(struct errand *errand)
{
	struct opening *opening = (struct opening *)errand;
	opening->result =
		privileged_open(errand->capture->config.monitor_socket, &opening->request);
	if (opening->result >= 0)
		opening->file = cached_file_create(opening->result);
}

// Returns the number of the file, or of one with the same contents; 0 when out of memory.
static uint32_t adopt_file(struct files *files, struct opening *opening)
{
	uint64_t hash = cached_file_hash(opening->file);
	const struct cached_file *known =
		id_map_get(&files->by_number, id_map_get_number(&files->by_contents, hash));
	if (known && cached_file_is_same(known, opening->file) && cached_file_is_unchanged(known))
		return known->public.number;
	const struct image_file *added = add_file(files, TAKE_PTR(opening->file));
	return added && id_map_set_number(&files->by_contents, hash, added->number) == 0
		       ? added->number
		       : 0;
}

static bool report_file(struct errand *errand)
{
	struct opening *opening = (struct opening *)errand;
	struct capture *capture = errand->capture;
	struct alias *alias = opening->alias;
	alias->number = opening->file ? adopt_file(&capture->files, opening) : 0;
	alias->failed_for = alias->number ? 0 : opening->process_serial;
	alias->failure = opening->result == -ENOEXEC ? FILE_NOT_ELF : FILE_UNREADABLE;
	if (errand->is_overdue)
		TEAM_FOREACH(&capture->keeper.census, team)
			if (process_of(team)->has_late_files)
				images_reread(capture, process_of(team));
	return true;
}

static void release_opening(struct errand *errand)
{
	struct opening *opening = (struct opening *)errand;
	opening->alias->opening = NULL;
	cached_file_destroy(opening->file);
}

static const struct errand_kind opening_kind = { sizeof(struct opening), open_file, report_file,
						 release_opening };

static enum file_answer start_opening(struct capture *capture, struct alias *alias,
				      const struct process *process, const struct mapping *mapping)
{
	struct opening *opening = errand_create(&capture->errands, &opening_kind);
	if (!opening)
		return FILE_UNREADABLE;
	opening->alias = alias;
	opening->process_serial = process->serial;
	opening->request.operation = OPEN_MAPPED_FILE;
	opening->request.tid = process_live_tid(process);
	struct mapped_file *file = &opening->request.mapping;
	*file = (struct mapped_file){
		.parent = process->team.parent_id,
		.device = mapping->device,
		.start = mapping->start,
		.end = mapping->end,
		.inode = mapping->inode,
		.generation = mapping->generation,
		.wall_time = mapping->time + clock_read_ns(CLOCK_REALTIME) - clock_now_ns(),
	};
	snprintf(file->path, sizeof(file->path), "%s", mapping->path);
	alias->opening = &opening->errand;
	return errand_start(&opening->errand, MERGE_AT_ONCE) == 0 ? FILE_OPENING : FILE_UNREADABLE;
}

static struct alias *find_alias(struct files *files, const struct process *process,
				const struct mapping *mapping)
{
	// A process can change its vDSO, so a copy of that serves no other.
	size_t path_size = strlen(mapping->path) + 1;
	uint64_t key = XXH3_64bits_withSeed(
		mapping->path, path_size,
		id_mix(mapping->device, mapping->inode ?: id_mix(process->key, mapping->start)));
	struct alias *alias = id_map_get(&files->aliases, key);
	if (alias)
		return alias->inode == mapping->inode && alias->device == mapping->device &&
				       strcmp(alias->path, mapping->path) == 0
			       ? alias
			       : NULL;
	alias = malloc(sizeof(*alias) + path_size);
	if (!alias || id_map_set(&files->aliases, key, alias) < 0) {
		free(alias);
		return NULL;
	}
	*alias = (struct alias){ .inode = mapping->inode, .device = mapping->device };
	memcpy(alias->path, mapping->path, path_size);
	return alias;
}

enum file_answer files_find(struct capture *capture, const struct process *process,
			    const struct mapping *mapping, struct image_file **file_ret)
{
	struct alias *alias = find_alias(&capture->files, process, mapping);
	if (!alias)
		return FILE_UNREADABLE;
	alias->used_at = capture->keeper.now;
	if (alias->opening)
		return errand_holds_stream(alias->opening) ? FILE_OPENING : FILE_LATE;
	if (alias->failed_for == process->serial)
		return alias->failure;

	// For a mapping that is older than our last look, another look would tell nothing new.
	struct cached_file *file = id_map_get(&capture->files.by_number, alias->number);
	bool needs_look = !file || mapping->time > alias->looked_at;
	if (needs_look)
		alias->looked_at = clock_now_ns();
	if (!file || (needs_look && !cached_file_is_unchanged(file)))
		return start_opening(capture, alias, process, mapping);
	file->released_at = MAX(file->released_at, capture->keeper.now);
	*file_ret = &file->public;
	return FILE_FOUND;
}

static void load_rules(struct errand *errand)
{
	struct rules_loading *loading = (struct rules_loading *)errand;
	if (cached_file_holds_same_code(loading->file))
		loading->rules = unwind_rules_load(loading->file->fd);
}

static bool report_rules(struct errand *errand)
{
	struct rules_loading *loading = (struct rules_loading *)errand;
	loading->file->has_no_rules = !loading->rules;
	loading->file->rules = TAKE_PTR(loading->rules);
	return true;
}

static void release_rules(struct errand *errand)
{
	struct rules_loading *loading = (struct rules_loading *)errand;
	unwind_rules_destroy(loading->rules);
	loading->file->loading_rules = NULL;
	file_release(&loading->file->public, clock_now_ns());
}

static const struct errand_kind rules_kind = { sizeof(struct rules_loading), load_rules,
					       report_rules, release_rules };

enum unwind_code_kind files_rules(struct capture *capture, struct image_file *image_file,
				  struct unwind_rules **rules_ret)
{
	struct cached_file *file = cached_file_of(image_file);
	file->rules_used_at = capture->keeper.now;
	*rules_ret = file->rules;
	if (LIKELY(file->rules))
		return UNWIND_FILE;
	if (file->loading_rules)
		return errand_holds_stream(file->loading_rules) ? UNWIND_PENDING
								: UNWIND_UNREADABLE;

	struct rules_loading *loading =
		file->has_no_rules ? NULL : errand_create(&capture->errands, &rules_kind);
	if (!loading)
		return UNWIND_UNREADABLE;
	loading->file = file;
	file->loading_rules = &loading->errand;
	file_hold(image_file);
	return errand_start(&loading->errand, MERGE_AT_ONCE) == 0 ? UNWIND_PENDING
								  : UNWIND_UNREADABLE;
}

static void close_files(struct errand *errand)
{
	struct closing *closing = (struct closing *)errand;
	while (closing->files.count)
		cached_file_destroy(closing->files.items[--closing->files.count]);
	free(TAKE_PTR(closing->files.items));
}

static const struct errand_kind closing_kind = { sizeof(struct closing), close_files, NULL,
						 close_files };

struct tidying {
	struct capture *capture;
	int64_t long_ago;
	size_t rules_memory;
	struct closing *closing;
};

static bool is_alias_unused(void *context, void *pointer)
{
	const struct tidying *tidying = context;
	struct alias *alias = pointer;
	if (alias->opening || alias->used_at > tidying->long_ago ||
	    id_map_get(&tidying->capture->files.by_number, alias->number))
		return false;
	free(alias);
	return true;
}

static bool is_file_unused(void *context, void *pointer)
{
	struct tidying *tidying = context;
	struct files *files = &tidying->capture->files;
	struct cached_file *file = pointer;
	tidying->rules_memory += file->rules ? unwind_rules_memory(file->rules) : 0;
	if (tidying->rules_memory > RULES_BUDGET && file->rules_used_at < tidying->long_ago)
		unwind_rules_destroy(TAKE_PTR(file->rules));
	if (file->holders || file->released_at > tidying->long_ago)
		return false;

	if (!tidying->closing)
		tidying->closing = errand_create(&tidying->capture->errands, &closing_kind);
	if (!tidying->closing || ARRAY_PUSH(&tidying->closing->files, file) < 0)
		return false;
	if (id_map_get_number(&files->by_contents, cached_file_hash(file)) == file->public.number)
		id_map_remove(&files->by_contents, cached_file_hash(file));
	return true;
}

bool files_tidy(struct capture *capture, int64_t now)
{
	struct files *files = &capture->files;
	struct tidying tidying = { capture, now - FILE_RETENTION_NS };
	id_map_remove_if(&files->by_number, is_file_unused, &tidying);
	id_map_remove_if(&files->aliases, is_alias_unused, &tidying);
	if (tidying.closing)
		errand_start(&tidying.closing->errand, ERRAND_UNORDERED);
	return files->aliases.count > 0;
}
