// Folded stacks, as flame graph tools read them: "thread;outermost;...;leaf WEIGHT".
#include <inttypes.h>
#include <string.h>

#include "client/analysis/call_tree.h"
#include "client/export/export.h"
#include "client/export/weigher.h"
#include "client/model/stack_text.h"

struct line {
	uint64_t key;
	int64_t time_ns;
	uint64_t count;
	const char *thread_name;
	uint32_t node;
};

// Where a function's text lies in `fields`.
struct field {
	size_t start, length;
};

struct folder {
	struct call_tree tree;
	KEYED(struct line) lines;
	ARRAY(struct field) functions;
	text_buffer fields, text;
	call_chain chain;
};

static void folder_deinit(struct folder *folder)
{
	call_tree_deinit(&folder->tree);
	keyed_deinit(&folder->lines);
	free(folder->functions.items);
	free(folder->fields.items);
	free(folder->text.items);
	free(folder->chain.items);
}

static void merge_lines(struct folder *folder, const struct profile *profile)
{
	ARRAY_FOREACH(&profile->entries, entry) {
		const char *name = pass_actor_name(profile->observer.pass, entry->actor);
		// A sample without frames is its thread's alone, as it is in an imported line.
		bool is_bare = profile->view == PROFILE_CPU &&
			       stack_marks_of(folder->tree.model, entry->stack, entry->state).inner;
		uint32_t node =
			is_bare ? 0 : call_tree_add(&folder->tree, entry->stack, entry->state);
		struct line *line = KEYED_AT(&folder->lines, id_mix(id_mix_text(0, name), node));
		line->time_ns += entry->time_ns;
		line->count += entry->count;
		line->thread_name = name;
		line->node = node;
	}
	KEYED_SORT(&folder->lines, time_ns);
}

static void spell_functions(struct folder *folder)
{
	ARRAY_FOREACH(&folder->tree.functions, function) {
		size_t start = folder->fields.count;
		ARRAY_APPEND(&folder->fields, ";", 1);
		must(folded_append_name(&folder->fields, function->name));
		if (function->in_kernel)
			ARRAY_APPEND(&folder->fields, "_[k]", 4);
		must(ARRAY_PUSH(&folder->functions,
				(struct field){ start, folder->fields.count - start }));
	}
}

static void write_line(struct folder *folder, const struct line *line, int64_t weight, FILE *out)
{
	folder->text.count = 0;
	must(folded_append_name(&folder->text,
				*line->thread_name ? line->thread_name : "[unknown]"));
	call_tree_chain(&folder->tree, line->node, &folder->chain);
	ARRAY_FOREACH(&folder->chain, frame) {
		const struct field *field =
			ARRAY_AT(&folder->functions, folder->tree.frames.items[*frame].function);
		ARRAY_APPEND(&folder->text, folder->fields.items + field->start, field->length);
	}
	fwrite(folder->text.items, 1, folder->text.count, out);
	fprintf(out, " %" PRId64 "\n", weight);
}

static int write_folded(const struct profile *profile, FILE *out, struct error *err)
{
	AUTO(folder_deinit)
	struct folder folder = { .tree = { profile->observer.pass->model, .by_function = true } };
	merge_lines(&folder, profile);
	spell_functions(&folder);
	struct weigher weigher = weigher_for(profile->view);
	ARRAY_FOREACH(&folder.lines, line) {
		int64_t weight = weigher_take(&weigher, line->count, line->time_ns);
		if (weight)
			write_line(&folder, line, weight, out);
	}
	return 0;
}

const struct export_format folded_format = {
	.name = "folded",
	.is_of_samples = true,
	.write_profile = write_folded,
};
