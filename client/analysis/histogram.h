// A distribution of durations, in bounded memory. A zeroed histogram is empty.
//
// The first values are kept as they are, so a short-lived thread costs little and its percentiles
// are exact. Past those, values fall into log-scale buckets, and percentiles are within 3.2%.
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "base/macros.h"

#define HISTOGRAM_EXACT_VALUES 256
#define HISTOGRAM_PRECISION_BITS 4
#define HISTOGRAM_RANGE_BITS 47 // 39 hours; longer values share the last bucket
#define HISTOGRAM_BUCKETS \
	((HISTOGRAM_RANGE_BITS - HISTOGRAM_PRECISION_BITS + 1) << HISTOGRAM_PRECISION_BITS)

struct histogram {
	uint64_t count;
	int64_t total;
	int64_t max;
	int64_t max_time; // when the largest value began
	uint64_t *slots; // the values, or with more than HISTOGRAM_EXACT_VALUES the buckets
};

// A distribution that is only read. Each entry counts values of one bucket, which can have several.
struct packed_histogram {
	uint64_t count;
	int64_t total, max, max_time;
	const uint16_t *entries;
	size_t entry_count;
};

#define PACKED_COUNT_BITS 6
#define PACKED_COUNT_MAX (1U << PACKED_COUNT_BITS)

static inline uint16_t packed_entry(unsigned bucket, unsigned count)
{
	return (uint16_t)(bucket << PACKED_COUNT_BITS | (count - 1));
}

static inline unsigned packed_bucket(uint16_t entry)
{
	return entry >> PACKED_COUNT_BITS;
}

static inline unsigned packed_count(uint16_t entry)
{
	return entry % PACKED_COUNT_MAX + 1;
}

void histogram_deinit(struct histogram *histogram); // Leaves it empty and usable.

// Adds all of `from`. Returns 0 or -ENOMEM.
int histogram_merge(struct histogram *into, const struct histogram *from);
int histogram_merge_packed(struct histogram *into, const struct packed_histogram *from);

int64_t histogram_bucket_start(unsigned bucket); // Its lowest value.

// The smallest value that `percent` of the values do not exceed; 0 when there are none.
int64_t histogram_percentile(const struct histogram *histogram, double percent);

// How many values are less than `bound`. Exact when that is a power of two.
uint64_t histogram_count_below(const struct histogram *histogram, int64_t bound);

int histogram_add_slowly(struct histogram *histogram, int64_t value, int64_t time);

static inline unsigned histogram_bucket(int64_t value)
{
	uint64_t bits = MIN((uint64_t)value, ((uint64_t)1 << HISTOGRAM_RANGE_BITS) - 1);
	unsigned shift = 63 - HISTOGRAM_PRECISION_BITS -
			 (unsigned)__builtin_clzll(bits | 1 << HISTOGRAM_PRECISION_BITS);
	return (shift << HISTOGRAM_PRECISION_BITS) + (unsigned)(bits >> shift);
}

// Adds a value, unless that needs memory or makes a new maximum.
static inline bool histogram_add_ordinary(struct histogram *histogram, int64_t value)
{
	if (histogram->count <= HISTOGRAM_EXACT_VALUES || value > histogram->max)
		return false;
	histogram->count++;
	histogram->total += value;
	histogram->slots[histogram_bucket(value)]++;
	return true;
}

// Adds a value that is not negative. Returns 0 or -ENOMEM.
static inline int histogram_add(struct histogram *histogram, int64_t value, int64_t time)
{
	return LIKELY(histogram_add_ordinary(histogram, value))
		       ? 0
		       : histogram_add_slowly(histogram, value, time);
}
