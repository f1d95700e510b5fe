// What the parts of the time index share.
#pragma once

#include "client/analysis/index/shades.h"
#include "client/analysis/index/time_index.h"

#define SLICE_BINS 64

enum trait {
	TRAIT_SWITCHED = 0x1,
	TRAIT_PARTIAL = 0x2,
	TRAIT_OPEN = 0x4,
	TRAIT_SPANS_LOSS = 0x8,
	TRAIT_BRIEF = 0x10,
	TRAIT_BY_INTERRUPT = 0x20,
	TRAIT_STACK_INFERRED = 0x40,
};

// All that like intervals have in common.
struct habit {
	uint64_t key;
	uint32_t thread, actor; // 0 for whatever runs outside the selection
	uint32_t stack, wait_object;
	uint8_t state; // enum thread_state
	uint8_t traits;
	uint8_t shade; // enum shade
};

// An interval.
struct piece {
	int64_t start, end;
	uint32_t habit;
	uint32_t partner; // the waker when BLOCKED, else the CPU
};

typedef ARRAY(struct piece) piece_list;

// The pieces of one habit inside a slice. Its entries follow those of the cell before.
struct cell {
	int64_t total_ns, max_ns, max_time;
	uint32_t habit, count, entry_count;
};

// The share of each bin that the pieces inside a slice cover, from 0 to 255.
struct thread_bins {
	uint32_t thread;
	uint8_t shares[SLICE_BINS][SHADE_COUNT];
};

struct cpu_bins {
	uint32_t cpu;
	uint32_t leaders[SLICE_BINS];
	uint8_t shares[SLICE_BINS][SHADE_COUNT];
};

// A piece is inside if it touches neither end.
struct slice {
	int64_t start, end;
	piece_list crossing; // that end here, and are not inside
	size_t inside_count;
	piece_list inside; // always in the last slice; else only while it is cached
	uint64_t last_used;

	// The last slice has none of these yet.
	ARRAY(struct cell) cells;
	ARRAY(uint16_t) entries;
	ARRAY(struct thread_bins) threads;
	ARRAY(struct cpu_bins) cpus;
	shades *totals; // of all threads, by bin
};

struct indexed_sample {
	int64_t time;
	uint32_t actor, stack, weight;
	uint16_t cpu;
};

struct indexed_request {
	int64_t time, start_time;
	uint64_t bytes;
	uint32_t actor, device;
	int32_t status;
	uint16_t operation, flags;
};

// Turns the intervals of one pass into pieces.
struct collector {
	struct observer observer;
	struct time_index *index;
	struct slice *slice;
	bool replays; // Then only the pieces inside are wanted.
	ARRAY(struct latest_habits) latest; // by the pass's actor
};

struct time_index {
	const struct model *model;
	struct time_index_options options;
	struct pass pass;
	struct collector collector;

	ARRAY(struct actor) actors;
	struct id_map actor_numbers; // by key_pair(thread, team)
	KEYED(struct habit) habits;
	ARRAY(struct slice) slices; // never empty
	ARRAY(struct indexed_sample) samples;
	ARRAY(struct indexed_request) requests; // by their ends
	int64_t longest_request_ns;

	size_t cached_pieces;
	uint64_t uses;
	struct summer *summer;
};

// Makes the sums of a slice from the pieces inside. A summer is room to work in.
void slice_sum(struct time_index *index, struct slice *slice);
void slice_deinit(struct slice *slice);
void summer_destroy(struct summer *summer);

struct index_visitor {
	// Returns whether the sums of a slice will do. If not, the pieces inside are handed out.
	bool (*take_sums)(struct index_visitor *visitor, const struct slice *slice);
	// The pieces can lie outside the range.
	void (*take_pieces)(struct index_visitor *visitor, const struct piece *pieces,
			    size_t count);
};

// Hands out each interval that overlaps the range once.
int time_index_visit(struct time_index *index, const struct index_query *query,
		     struct index_visitor *visitor, struct error *err);

// Returns the place of the last slice that starts before `time`, or else of the first.
size_t time_index_slice_at(const struct time_index *index, int64_t time);

// How many pieces lie inside the slices that the range touches.
size_t time_index_piece_count(const struct time_index *index, const struct index_query *query);

static inline bool query_has_thread(const struct index_query *query, uint32_t thread)
{
	return !query->threads || query->threads[thread];
}

static inline bool query_covers(const struct index_query *query, const struct slice *slice)
{
	return query->since <= slice->start && slice->end <= query->until;
}
