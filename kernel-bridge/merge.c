#include "kernel-bridge/merge.h"

#include <stdlib.h>

void merge_deinit(struct merge *merge)
{
	free(merge->entries.items);
	*merge = (struct merge){ 0 };
}

int merge_add(struct merge *merge, struct merge_source *source)
{
	return ARRAY_PUSH(&merge->entries, (struct merge_entry){ .source = source });
}

// Puts `entry` at the top of the heap, and lets it sink to its place.
static void sink(struct merge *merge, struct merge_entry entry)
{
	struct merge_entry *heap = merge->entries.items;
	size_t at = 0;
	for (size_t child = 1; child < merge->heap_size; child = 2 * at + 1) {
		if (child + 1 < merge->heap_size)
			child += heap[child + 1].time < heap[child].time;
		if (entry.time <= heap[child].time)
			break;
		heap[at] = heap[child];
		at = child;
	}
	heap[at] = entry;
}

static void admit_new_entries(struct merge *merge)
{
	struct merge_entry *heap = merge->entries.items;
	for (; merge->heap_size < merge->entries.count; merge->heap_size++) {
		size_t at = merge->heap_size;
		struct merge_entry entry = { heap[at].source->time, heap[at].source };
		for (; at > 0 && entry.time < heap[(at - 1) / 2].time; at = (at - 1) / 2)
			heap[at] = heap[(at - 1) / 2];
		heap[at] = entry;
	}
}

static void remove_top(struct merge *merge)
{
	struct merge_entry *entries = merge->entries.items;
	struct merge_entry last = entries[--merge->heap_size];
	entries[merge->heap_size] = entries[--merge->entries.count];
	if (merge->heap_size)
		sink(merge, last);
}

bool merge_run(struct merge *merge, int64_t until)
{
	merge->heap_size = 0;
	for (;;) {
		if (merge->heap_size < merge->entries.count)
			admit_new_entries(merge);
		if (!merge->heap_size || merge->entries.items[0].time > until)
			return true;

		struct merge_source *source = merge->entries.items[0].source;
		enum merge_step step = source->take(source);
		if (step == MERGE_NEXT)
			sink(merge, (struct merge_entry){ source->time, source });
		else if (step == MERGE_GONE)
			remove_top(merge);
		else
			return false;
	}
}
