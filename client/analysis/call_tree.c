#include "client/analysis/call_tree.h"

struct stack_marks stack_marks_of(const struct model *model, uint32_t stack,
				  enum thread_state state)
{
	const struct stack *leaf = &model->stacks.items[stack];
	struct stack_marks marks = { 0 };
	if (leaf->end != PROFILERD_STACK_WHOLE)
		marks.outer = MARK_TRUNCATED;
	if (state_is_runnable(state))
		marks.inner = MARK_RUNNABLE;
	else if (!leaf->location && !marks.outer)
		marks.inner = state == STATE_BLOCKED ? MARK_BLOCKED : MARK_RUNNING;
	return marks;
}

const char *mark_name(enum mark mark)
{
	static const char *const names[] = { "",	  "[truncated]", "[runnable]",
					     "[blocked]", "[running]",	 "[thread]" };
	return names[mark];
}

uint64_t address_in_file(const struct model *model, uint32_t location)
{
	const struct location *row = &model->locations.items[location];
	return model->files.items[row->file].kind == FILE_PROGRAM ? row->address : 0;
}

void call_tree_deinit(struct call_tree *tree)
{
	keyed_deinit(&tree->functions);
	keyed_deinit(&tree->frames);
	keyed_deinit(&tree->nodes);
	free(tree->stack_nodes.items);
	free(tree->pending.items);
}

static uint32_t add_function(struct call_tree *tree, struct call_function function)
{
	struct call_function *row = KEYED_AT(&tree->functions, function.key);
	if (!row->name || !row->source)
		*row = function;
	return (uint32_t)(row - tree->functions.items);
}

static uint32_t add_node(struct call_tree *tree, uint32_t caller, struct call_frame frame)
{
	if (tree->by_function)
		frame = (struct call_frame){ .key = frame.function, .function = frame.function };
	struct call_frame *row = KEYED_AT(&tree->frames, frame.key);
	*row = frame;
	uint32_t index = (uint32_t)(row - tree->frames.items);
	struct call_node *node = KEYED_AT(&tree->nodes, key_pair(caller, index));
	node->caller = caller;
	node->frame = index;
	return (uint32_t)(node - tree->nodes.items) + 1;
}

static uint32_t add_mark(struct call_tree *tree, uint32_t caller, enum mark mark)
{
	if (!mark)
		return caller;
	struct call_function function = { key_pair(0, mark), mark_name(mark), .mark = mark };
	return add_node(tree, caller,
			(struct call_frame){ key_pair(0, mark), add_function(tree, function) });
}

static uint32_t add_location(struct call_tree *tree, uint32_t caller, uint32_t id)
{
	const struct model *model = tree->model;
	const struct location *location = &model->locations.items[id];
	for (uint32_t depth = 0; depth < location->frame_count; depth++) {
		const struct frame *frame = &model->frames.items[location->first_frame + depth];
		struct call_function function = {
			.key = key_pair(1, frame->function),
			.name = model->functions.items[frame->function].name,
			.file = model->functions.items[frame->function].file,
			.source = frame->source,
			.in_kernel = model_function_in_kernel(model, frame->function),
		};
		caller = add_node(tree, caller,
				  (struct call_frame){ .key = key_pair(id, depth),
						       .function = add_function(tree, function),
						       .location = id,
						       .source = frame->source,
						       .line = frame->line,
						       .inline_depth = depth });
	}
	return caller;
}

// Each stack of the model is expanded once, below the nearest of its callers that already was.
static uint32_t add_stack(struct call_tree *tree, uint32_t stack, enum mark outer)
{
	const struct stack *stacks = tree->model->stacks.items;
	ARRAY_AT(&tree->stack_nodes, stack);
	uint32_t *nodes = tree->stack_nodes.items;
	tree->pending.count = 0;
	for (; stacks[stack].location && !nodes[stack]; stack = stacks[stack].caller)
		must(ARRAY_PUSH(&tree->pending, stack));
	uint32_t node = nodes[stack] ?: add_mark(tree, 0, outer);
	while (tree->pending.count) {
		stack = tree->pending.items[--tree->pending.count];
		node = nodes[stack] = add_location(tree, node, stacks[stack].location);
	}
	return node;
}

uint32_t call_tree_add(struct call_tree *tree, uint32_t stack, enum thread_state state)
{
	struct stack_marks marks = stack_marks_of(tree->model, stack, state);
	return add_mark(tree, add_stack(tree, stack, marks.outer), marks.inner);
}

void call_tree_chain(const struct call_tree *tree, uint32_t node, call_chain *chain)
{
	chain->count = 0;
	for (; node; node = tree->nodes.items[node - 1].caller)
		must(ARRAY_PUSH(chain, tree->nodes.items[node - 1].frame));
	for (size_t i = 0; i < chain->count / 2; i++) {
		uint32_t inner = chain->items[i];
		chain->items[i] = chain->items[chain->count - 1 - i];
		chain->items[chain->count - 1 - i] = inner;
	}
}
