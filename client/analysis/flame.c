#include "client/analysis/flame.h"

#include <string.h>

#define LABEL_KEY_BITS 48

const char *const flame_roots_names[] = { "none", "thread", "process", NULL };

void flame_deinit(struct flame *flame)
{
	keyed_deinit(&flame->labels);
	keyed_deinit(&flame->nodes);
}

static uint32_t add_label(struct flame *flame, struct flame_label label)
{
	label.key = id_mix_text(label.kind, label.name) >> (64 - LABEL_KEY_BITS);
	struct flame_label *row = KEYED_AT(&flame->labels, label.key);
	if (!row->name)
		*row = label;
	return (uint32_t)(row - flame->labels.items);
}

static uint32_t add_node(struct flame *flame, uint32_t parent, uint32_t label)
{
	struct flame_node *node = KEYED_AT(&flame->nodes, key_pair(parent, label));
	node->parent = parent;
	node->label = label;
	return (uint32_t)(node - flame->nodes.items);
}

static void add_root(struct flame *flame)
{
	KEYED_AT(&flame->nodes, UINT64_MAX);
}

static void add_times(struct flame_times *sum, const struct flame_times *part)
{
	sum->total_ns += part->total_ns;
	sum->runnable_ns += part->runnable_ns;
	sum->blocked_ns += part->blocked_ns;
	sum->base_ns += part->base_ns;
}

// Where a node of the call tree was last put. Under another root it is looked up again.
struct placement {
	uint32_t root, number; // 1 + the node
};

struct builder {
	struct flame *flame;
	const struct pass *pass;
	struct call_tree *tree;
	ARRAY(uint32_t) labels, roots; // by function and by actor: 1 + the label or node, or 0
	ARRAY(struct placement) placements;
	ARRAY(uint32_t) pending;
};

static const char *root_name(const struct pass *pass, uint32_t actor, enum flame_roots roots)
{
	return roots == ROOTS_THREAD
		       ? pass_actor_name(pass, actor)
		       : pass->model->teams.items[pass->actors.items[actor].team].name;
}

static uint64_t all_alike(const struct pass *pass, uint32_t actor)
{
	return 0;
}

static uint64_t thread_name(const struct pass *pass, uint32_t actor)
{
	return (uintptr_t)root_name(pass, actor, ROOTS_THREAD);
}

static uint64_t process_name(const struct pass *pass, uint32_t actor)
{
	return (uintptr_t)root_name(pass, actor, ROOTS_PROCESS);
}

uint64_t (*const flame_kinships[])(const struct pass *pass,
				   uint32_t actor) = { all_alike, thread_name, process_name };

static uint32_t root_of(struct builder *builder, uint32_t actor)
{
	struct flame *flame = builder->flame;
	if (flame->roots == ROOTS_NONE)
		return 0;
	uint32_t *number = ARRAY_AT(&builder->roots, actor);
	if (!*number) {
		struct flame_label label = { 0, root_name(builder->pass, actor, flame->roots), "",
					     FLAME_GROUP };
		*number = 1 + add_node(flame, 0, add_label(flame, label));
	}
	return *number - 1;
}

static uint32_t label_of(struct builder *builder, uint32_t function)
{
	uint32_t *number = ARRAY_AT(&builder->labels, function);
	if (!*number) {
		const struct call_function *row = &builder->tree->functions.items[function];
		const struct file *file = &builder->tree->model->files.items[row->file];
		struct flame_label label = { .name = row->name,
					     .path = row->file ? file->path : "" };
		label.kind = row->mark			    ? FLAME_MARK
			     : row->in_kernel		    ? FLAME_KERNEL
			     : file->kind == FILE_GENERATED ? FLAME_GENERATED
							    : FLAME_USER;
		*number = 1 + add_label(builder->flame, label);
	}
	return *number - 1;
}

static uint32_t place_node(struct builder *builder, uint32_t root, uint32_t call)
{
	struct flame *flame = builder->flame;
	const struct call_tree *tree = builder->tree;
	struct placement *placements = ARRAY_AT(&builder->placements, call) - call;
	builder->pending.count = 0;
	for (; call && !(placements[call].number && placements[call].root == root);
	     call = tree->nodes.items[call - 1].caller)
		must(ARRAY_PUSH(&builder->pending, call));
	uint32_t node = call ? placements[call].number - 1 : root;
	while (builder->pending.count) {
		call = builder->pending.items[--builder->pending.count];
		uint32_t frame = tree->nodes.items[call - 1].frame;
		uint32_t label = label_of(builder, tree->frames.items[frame].function);
		// A kernel thread keeps its outermost frame.
		if (!flame->hides_kernel || flame->labels.items[label].kind != FLAME_KERNEL ||
		    node == root)
			node = add_node(flame, node, label);
		placements[call] = (struct placement){ root, node + 1 };
	}
	return node;
}

static struct flame_times times_of(const struct profile_entry *entry, bool is_base)
{
	if (is_base)
		return (struct flame_times){ .base_ns = entry->time_ns };
	return (struct flame_times){ entry->time_ns,
				     entry->state == STATE_WOKEN ? entry->time_ns : 0,
				     entry->state == STATE_BLOCKED ? entry->time_ns : 0 };
}

void flame_add(struct flame *flame, const struct profile *profile, struct call_tree *tree,
	       bool is_base)
{
	struct builder builder = { flame, profile->observer.pass, tree };
	add_root(flame);
	ARRAY_FOREACH(&profile->entries, entry) {
		uint32_t call = call_tree_add(tree, entry->stack, entry->state);
		uint32_t node = place_node(&builder, root_of(&builder, entry->actor), call);
		struct flame_times times = times_of(entry, is_base);
		add_times(&flame->nodes.items[node].self, &times);
	}
	free(builder.labels.items);
	free(builder.roots.items);
	free(builder.placements.items);
	free(builder.pending.items);
}

int64_t flame_matching_ns(const struct flame *flame, const char *text)
{
	AUTO(array_cleanup) ARRAY(bool) labels = { 0 };
	AUTO(array_cleanup) ARRAY(bool) nodes = { 0 };
	ARRAY_AT(&labels, flame->labels.count);
	ARRAY_AT(&nodes, flame->nodes.count);
	for (size_t i = 0; i < flame->labels.count; i++)
		labels.items[i] = strcasestr(flame->labels.items[i].name, text);
	int64_t total_ns = 0;
	for (size_t i = 1; i < flame->nodes.count; i++) {
		const struct flame_node *node = &flame->nodes.items[i];
		nodes.items[i] = nodes.items[node->parent] || labels.items[node->label];
		total_ns += nodes.items[i] ? node->self.total_ns : 0;
	}
	return total_ns;
}

static bool is_visible(const struct flame_times *times, const struct flame_times *focus,
		       int64_t resolution)
{
	return (times->total_ns && times->total_ns >= focus->total_ns / resolution) ||
	       (times->base_ns && times->base_ns >= focus->base_ns / resolution);
}

// Follows one stack from its leaf outwards.
struct climber {
	struct flame_times times;
	uint32_t from; // the next node of the upright graph
	uint32_t to; // the latest of the inverted one
};

// Inverting every stack in full would cost their number times their depth. So all climb a level at
// a time, and those in a box too small to draw stop there. `inverted` gets totals, not self times.
static void invert(const struct flame *flame, const struct flame_cut *cut, struct flame *inverted)
{
	AUTO(array_cleanup) ARRAY(struct climber) climbers = { 0 };
	add_root(inverted);
	for (uint32_t i = 0; i < flame->nodes.count; i++) {
		const struct flame_times *self = &flame->nodes.items[i].self;
		add_times(&inverted->nodes.items[0].self, self);
		if (i && (self->total_ns || self->base_ns))
			must(ARRAY_PUSH(&climbers, (struct climber){ *self, i }));
	}
	struct flame_times focus = inverted->nodes.items[0].self;
	for (size_t depth = 0; climbers.count; depth++) {
		ARRAY_FOREACH(&climbers, climber) {
			const struct flame_node *from = &flame->nodes.items[climber->from];
			climber->to = add_node(inverted, climber->to, from->label);
			climber->from = from->parent;
			add_times(&inverted->nodes.items[climber->to].self, &climber->times);
		}
		size_t kept = 0;
		ARRAY_FOREACH(&climbers, climber) {
			const struct flame_node *to = &inverted->nodes.items[climber->to];
			bool goes_on =
				depth < cut->focus_depth
					? flame->labels.items[to->label].key == cut->focus[depth]
					: is_visible(&to->self, &focus, cut->resolution);
			if (goes_on && depth < cut->focus_depth)
				focus = to->self;
			if (goes_on && climber->from)
				climbers.items[kept++] = *climber;
		}
		climbers.count = kept;
	}
}

// Gives a box for every node.
static void add_up(const struct flame *graph, bool has_totals, flame_boxes *all)
{
	ARRAY_AT(all, graph->nodes.count - 1);
	for (size_t i = graph->nodes.count; i--;) {
		const struct flame_node *node = &graph->nodes.items[i];
		struct flame_box *box = &all->items[i];
		box->parent = node->parent;
		box->label = node->label;
		add_times(&box->times, &node->self);
		if (has_totals) {
			box->self_ns = i && !node->parent ? node->self.total_ns : 0;
			continue;
		}
		box->self_ns = node->self.total_ns;
		if (i)
			add_times(&all->items[node->parent].times, &box->times);
	}
}

flame_boxes flame_cut_out(const struct flame *flame, const struct flame_cut *cut)
{
	AUTO(flame_deinit) struct flame inverted = { 0 };
	AUTO(array_cleanup) flame_boxes all = { 0 };
	if (cut->inverted)
		invert(flame, cut, &inverted);
	add_up(cut->inverted ? &inverted : flame, cut->inverted, &all);

	struct kept {
		uint32_t number, depth; // 1 + its place among those kept, or 0
	};
	AUTO(array_cleanup) ARRAY(struct kept) kept = { 0 };
	ARRAY_AT(&kept, all.count);
	flame_boxes boxes = { 0 };
	must(ARRAY_PUSH(&boxes, all.items[0]));
	kept.items[0].number = 1;
	struct flame_times focus = all.items[0].times;
	for (size_t i = 1; i < all.count; i++) {
		struct flame_box box = all.items[i];
		struct kept parent = kept.items[box.parent];
		bool leads_there = parent.depth < cut->focus_depth;
		if (!parent.number ||
		    (leads_there ? flame->labels.items[box.label].key != cut->focus[parent.depth]
				 : !is_visible(&box.times, &focus, cut->resolution)))
			continue;
		if (leads_there)
			focus = box.times;
		box.parent = parent.number - 1;
		must(ARRAY_PUSH(&boxes, box));
		kept.items[i] = (struct kept){ (uint32_t)boxes.count, parent.depth + 1 };
	}
	return boxes;
}
