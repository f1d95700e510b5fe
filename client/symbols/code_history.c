#include "client/symbols/code_history.h"

#include <errno.h>
#include <stdlib.h>

#include "base/id_map.h"
#include "base/macros.h"

#define SPANS_MAX (8 * MIB)
#define CHAIN_COUNT 16384
#define CHECKS_MAX 1024

// A span is chained by the block that it starts in, of the smallest of these sizes that it fits.
// So what holds an address starts in its block or the one before, at one of the sizes.
static const unsigned block_bits[] = { 16, 24, 32 };
#define CHAINS_PER_ADDRESS (2 * ARRAY_SIZE(block_bits))

// Goes through the spans that hold an address, newest first.
struct walk {
	const struct code_history *history;
	uint64_t address;
	uint32_t heads[CHAINS_PER_ADDRESS];
};

static uint32_t *chain_of(const struct code_history *history, size_t level, uint64_t block)
{
	return &history->chains[id_mix(id_mix(0, block), level) % CHAIN_COUNT];
}

void code_history_deinit(struct code_history *history)
{
	free(history->spans.items);
	free(history->chains);
	*history = (struct code_history){ 0 };
}

int code_history_add(struct code_history *history, struct code_span span)
{
	if (!history->chains)
		history->chains = calloc(CHAIN_COUNT, sizeof(*history->chains));
	size_t count = history->spans.count;
	if (!history->chains || count == SPANS_MAX)
		return -ENOMEM;
	size_t level = 0;
	while (level + 1 < ARRAY_SIZE(block_bits) && span.size > (uint64_t)1 << block_bits[level])
		level++;
	uint32_t *chain = chain_of(history, level, span.start >> block_bits[level]);
	span.older = *chain;
	if (count)
		span.time = MAX(span.time, history->spans.items[count - 1].time);
	if (ARRAY_PUSH(&history->spans, span) < 0)
		return -ENOMEM;
	*chain = (uint32_t)history->spans.count;
	return 0;
}

static const struct code_span *walk_next(struct walk *walk)
{
	for (;;) {
		uint32_t newest = 0;
		for (size_t i = 0; i < CHAINS_PER_ADDRESS; i++)
			newest = MAX(newest, walk->heads[i]);
		if (!newest)
			return NULL;
		const struct code_span *span = &walk->history->spans.items[newest - 1];
		for (size_t i = 0; i < CHAINS_PER_ADDRESS; i++)
			if (walk->heads[i] == newest)
				walk->heads[i] = span->older;
		if (walk->address - span->start < span->size)
			return span;
	}
}

const struct code_span *code_history_find(const struct code_history *history, uint64_t address,
					  int64_t time, code_span_check *check, void *context,
					  int64_t *until_ret)
{
	struct walk walk = { .history = history, .address = address };
	for (size_t i = 0; history->chains && i < CHAINS_PER_ADDRESS; i++)
		walk.heads[i] = *chain_of(history, i / 2, (address >> block_bits[i / 2]) - i % 2);

	const struct code_span *found = NULL;
	*until_ret = INT64_MAX;
	int misses = 0;
	for (const struct code_span *span; misses < CHECKS_MAX && (span = walk_next(&walk));) {
		// Of spans with one time, only the newest was ever in force.
		if (found && span->time == found->time)
			continue;
		if (check && !check(span, context)) {
			misses++;
			continue;
		}
		if (found)
			*until_ret = found->time;
		found = span;
		if (span->time <= time)
			break;
	}
	return found;
}
