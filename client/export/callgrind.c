// Callgrind's format, for KCachegrind and callgrind_annotate. Each thread name is a function that
// calls the outermost frames.
#include <inttypes.h>

#include "client/analysis/call_tree.h"
#include "client/export/export.h"
#include "client/export/weigher.h"
#include "client/text/terminal.h"

// What a line of a function costs by itself, or in one function that it calls.
struct cost {
	uint64_t key;
	int64_t order;
	int64_t weight;
	uint64_t count;
	uint32_t function, source, line;
	uint32_t callee; // plus 1; 0 for the line itself
};

// The sums of everything below a node of the call tree.
struct subtree {
	int64_t weight;
	uint64_t count;
	uint32_t first_callee, next_sibling;
};

struct callgrind {
	FILE *out;
	struct call_tree tree;
	KEYED(struct cost) costs;
	ARRAY(struct subtree) subtrees; // by node
	ARRAY(uint32_t) depths; // by function: how often it is among the callers of a node
	ARRAY(bool) named_files, named_sources, named_functions;
};

static void callgrind_deinit(struct callgrind *callgrind)
{
	call_tree_deinit(&callgrind->tree);
	keyed_deinit(&callgrind->costs);
	free(callgrind->subtrees.items);
	free(callgrind->depths.items);
	free(callgrind->named_files.items);
	free(callgrind->named_sources.items);
	free(callgrind->named_functions.items);
}

static void add_cost(struct callgrind *callgrind, struct call_frame frame, uint32_t callee,
		     int64_t weight, uint64_t count)
{
	uint64_t key = id_mix(id_mix(0, key_pair(frame.function, callee)),
			      key_pair(frame.source, frame.line));
	struct cost *cost = KEYED_AT(&callgrind->costs, key);
	*cost = (struct cost){
		.key = key,
		.order = -(int64_t)key_pair(frame.function, frame.source),
		.weight = cost->weight + weight,
		.count = cost->count + count,
		.function = frame.function,
		.source = frame.source,
		.line = frame.line,
		.callee = callee,
	};
}

static struct call_frame frame_of(const struct callgrind *callgrind, uint32_t node)
{
	return callgrind->tree.frames.items[callgrind->tree.nodes.items[node - 1].frame];
}

static void add_entry(struct callgrind *callgrind, const struct profile *profile,
		      const struct profile_entry *entry, int64_t weight)
{
	struct call_tree *tree = &callgrind->tree;
	uint32_t leaf = call_tree_add(tree, entry->stack, entry->state), root = leaf;
	struct subtree *subtree = ARRAY_AT(&callgrind->subtrees, leaf);
	subtree->weight += weight;
	subtree->count += entry->count;
	add_cost(callgrind, frame_of(callgrind, leaf), 0, weight, entry->count);

	while (tree->nodes.items[root - 1].caller)
		root = tree->nodes.items[root - 1].caller;
	const char *name = pass_actor_name(profile->observer.pass, entry->actor);
	struct call_function *thread = KEYED_AT(&tree->functions, id_mix_text(0, name));
	*thread = (struct call_function){ thread->key, name, .mark = MARK_THREAD };
	add_cost(callgrind,
		 (struct call_frame){ .function = (uint32_t)(thread - tree->functions.items) },
		 frame_of(callgrind, root).function + 1, weight, entry->count);
}

static void sum_subtrees(struct callgrind *callgrind)
{
	uint32_t count = (uint32_t)callgrind->tree.nodes.count;
	struct subtree *subtrees = ARRAY_AT(&callgrind->subtrees, count) - count;
	for (uint32_t node = count; node; node--) {
		struct subtree *caller = &subtrees[callgrind->tree.nodes.items[node - 1].caller];
		caller->weight += subtrees[node].weight;
		caller->count += subtrees[node].count;
		subtrees[node].next_sibling = caller->first_callee;
		caller->first_callee = node;
	}
}

// Readers add up the calls into a function for its inclusive cost. So only the outermost of
// recursive calls carries any, or a stack would count more than once.
static void add_calls(struct callgrind *callgrind)
{
	const struct call_node *nodes = callgrind->tree.nodes.items;
	const struct subtree *subtrees = callgrind->subtrees.items;
	for (uint32_t node = subtrees[0].first_callee; node;) {
		uint32_t function = frame_of(callgrind, node).function;
		bool recurs = (*ARRAY_AT(&callgrind->depths, function))++;
		if (nodes[node - 1].caller)
			add_cost(callgrind, frame_of(callgrind, nodes[node - 1].caller),
				 function + 1, recurs ? 0 : subtrees[node].weight,
				 subtrees[node].count);
		uint32_t next = subtrees[node].first_callee;
		for (; !next && node; node = nodes[node - 1].caller) {
			callgrind->depths.items[frame_of(callgrind, node).function]--;
			next = subtrees[node].next_sibling;
		}
		node = next;
	}
}

// A name is spelled out once, and stands as its number from then on.
static void put_name(FILE *out, const char *key, uint32_t id, bool *named, const char *format,
		     const char *name)
{
	fprintf(out, "%s=(%" PRIu32 ")", key, id + 1);
	if (!*named)
		terminal_print(out, format, *name ? name : "???");
	*named = true;
	fputc('\n', out);
}

static void put_source(struct callgrind *callgrind, const char *key, uint32_t source)
{
	put_name(callgrind->out, key, source, ARRAY_AT(&callgrind->named_sources, source), " %s",
		 callgrind->tree.model->sources.items[source]);
}

static void put_function(struct callgrind *callgrind, uint32_t index, bool is_callee)
{
	const struct call_function *function = &callgrind->tree.functions.items[index];
	put_name(callgrind->out, is_callee ? "cob" : "ob", function->file,
		 ARRAY_AT(&callgrind->named_files, function->file), " %s",
		 function->file ? callgrind->tree.model->files.items[function->file].path : "");
	put_source(callgrind, is_callee ? "cfi" : "fl", function->source);
	put_name(callgrind->out, is_callee ? "cfn" : "fn", index,
		 ARRAY_AT(&callgrind->named_functions, index),
		 function->mark == MARK_THREAD ? " [thread %s]" : " %s", function->name);
}

static void put_costs(struct callgrind *callgrind)
{
	KEYED_SORT(&callgrind->costs, order);
	ARRAY_FOREACH(&callgrind->costs, cost) {
		if (cost == callgrind->costs.items || cost->function != cost[-1].function) {
			fputc('\n', callgrind->out);
			put_function(callgrind, cost->function, false);
		}
		if (cost->callee) {
			put_function(callgrind, cost->callee - 1, true);
			fprintf(callgrind->out, "calls=%" PRIu64 " 0\n", MAX(cost->count, 1));
		}
		// Readers would split a function whose lines lie in several files.
		bool in_own_source =
			cost->source == callgrind->tree.functions.items[cost->function].source;
		fprintf(callgrind->out, "%" PRIu32 " %" PRId64 "\n", in_own_source ? cost->line : 0,
			cost->weight);
	}
}

static int write_callgrind(const struct profile *profile, FILE *out, struct error *err)
{
	AUTO(callgrind_deinit)
	struct callgrind callgrind = { out, { profile->observer.pass->model } };
	struct weigher weigher = weigher_for(profile->view);
	ARRAY_FOREACH(&profile->entries, entry)
		add_entry(&callgrind, profile, entry,
			  weigher_take(&weigher, entry->count, entry->time_ns));
	sum_subtrees(&callgrind);
	add_calls(&callgrind);
	fprintf(out,
		"# callgrind format\nversion: 1\ncreator: profctl " PROFILERD_VERSION "\n"
		"positions: line\nevents: %s\nsummary: %" PRId64 "\n",
		profile->view == PROFILE_CPU ? "Samples" : "Microseconds",
		ARRAY_AT(&callgrind.subtrees, 0)->weight);
	put_costs(&callgrind);
	return 0;
}

const struct export_format callgrind_format = {
	.name = "callgrind",
	.is_of_samples = true,
	.write_profile = write_callgrind,
};
