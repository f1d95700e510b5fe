#include "client/analysis/histogram.h"

#include <errno.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

void histogram_deinit(struct histogram *histogram)
{
	free(histogram->slots);
	*histogram = (struct histogram){ 0 };
}

static bool is_exact(const struct histogram *histogram)
{
	return histogram->count <= HISTOGRAM_EXACT_VALUES;
}

static void count_into(uint64_t *buckets, const struct histogram *histogram)
{
	if (is_exact(histogram)) {
		for (size_t i = 0; i < histogram->count; i++)
			buckets[histogram_bucket((int64_t)histogram->slots[i])]++;
	} else {
		for (size_t i = 0; i < HISTOGRAM_BUCKETS; i++)
			buckets[i] += histogram->slots[i];
	}
}

// The caller then raises the count above HISTOGRAM_EXACT_VALUES.
static int switch_to_buckets(struct histogram *histogram)
{
	uint64_t *buckets = calloc(HISTOGRAM_BUCKETS, sizeof(*buckets));
	if (!buckets)
		return -ENOMEM;
	count_into(buckets, histogram);
	free(histogram->slots);
	histogram->slots = buckets;
	return 0;
}

static int store(struct histogram *histogram, int64_t value)
{
	uint64_t count = histogram->count;
	if (count >= HISTOGRAM_EXACT_VALUES) {
		if (count == HISTOGRAM_EXACT_VALUES && switch_to_buckets(histogram) < 0)
			return -ENOMEM;
		histogram->slots[histogram_bucket(value)]++;
		return 0;
	}
	// The room doubles whenever the count is a power of two.
	if ((count & (count - 1)) == 0) {
		uint64_t *slots = realloc(histogram->slots, MAX(2 * count, 1) * sizeof(*slots));
		if (!slots)
			return -ENOMEM;
		histogram->slots = slots;
	}
	histogram->slots[count] = (uint64_t)value;
	return 0;
}

// Comes before the count is raised.
static void note_max(struct histogram *histogram, int64_t value, int64_t time)
{
	if (value > histogram->max || !histogram->count) {
		histogram->max = value;
		histogram->max_time = time;
	}
}

int histogram_add_slowly(struct histogram *histogram, int64_t value, int64_t time)
{
	if (store(histogram, value) < 0)
		return -ENOMEM;
	note_max(histogram, value, time);
	histogram->count++;
	histogram->total += value;
	return 0;
}

static int store_all(struct histogram *into, const struct histogram *from)
{
	for (size_t i = 0; is_exact(from) && i < from->count; i++, into->count++)
		if (store(into, (int64_t)from->slots[i]) < 0)
			return -ENOMEM;
	if (is_exact(from))
		return 0;
	if (is_exact(into) && switch_to_buckets(into) < 0)
		return -ENOMEM;
	count_into(into->slots, from);
	into->count += from->count;
	return 0;
}

// The total and the maximum are carried over, since a list may hold only the middles of buckets.
int histogram_merge(struct histogram *into, const struct histogram *from)
{
	note_max(into, from->max, from->max_time);
	into->total += from->total;
	return store_all(into, from);
}

int64_t histogram_bucket_start(unsigned bucket)
{
	unsigned shift = MAX(bucket >> HISTOGRAM_PRECISION_BITS, 1) - 1;
	return (int64_t)(bucket - (shift << HISTOGRAM_PRECISION_BITS)) << shift;
}

static int64_t bucket_middle(unsigned bucket)
{
	return (histogram_bucket_start(bucket) + histogram_bucket_start(bucket + 1)) / 2;
}

// A few values stay a list, which is much smaller than the buckets.
static int store_packed(struct histogram *into, const struct packed_histogram *from)
{
	const uint16_t *entry = from->entries, *end = entry + from->entry_count;
	if (into->count + from->count > HISTOGRAM_EXACT_VALUES) {
		if (is_exact(into) && switch_to_buckets(into) < 0)
			return -ENOMEM;
		for (; entry < end; entry++)
			into->slots[packed_bucket(*entry)] += packed_count(*entry);
		into->count += from->count;
		return 0;
	}
	for (; entry < end; entry++) {
		int64_t value = MIN(bucket_middle(packed_bucket(*entry)), from->max);
		for (unsigned i = 0; i < packed_count(*entry); i++, into->count++)
			if (store(into, value) < 0)
				return -ENOMEM;
	}
	return 0;
}

int histogram_merge_packed(struct histogram *into, const struct packed_histogram *from)
{
	note_max(into, from->max, from->max_time);
	into->total += from->total;
	return store_packed(into, from);
}

static int compare_values(const void *left, const void *right)
{
	uint64_t a = *(const uint64_t *)left, b = *(const uint64_t *)right;
	return (a > b) - (a < b);
}

int64_t histogram_percentile(const struct histogram *histogram, double percent)
{
	uint64_t rank = (uint64_t)MAX(ceil((double)histogram->count * percent / 100), 1);
	if (rank >= histogram->count)
		return histogram->max;
	if (is_exact(histogram)) {
		uint64_t sorted[HISTOGRAM_EXACT_VALUES];
		memcpy(sorted, histogram->slots, histogram->count * sizeof(*sorted));
		qsort(sorted, histogram->count, sizeof(*sorted), compare_values);
		return (int64_t)sorted[rank - 1];
	}
	unsigned bucket = 0;
	for (uint64_t seen = histogram->slots[0]; seen < rank; seen += histogram->slots[bucket])
		bucket++;
	return MIN(bucket_middle(bucket), histogram->max);
}

uint64_t histogram_count_below(const struct histogram *histogram, int64_t bound)
{
	if (bound > histogram->max)
		return histogram->count;
	uint64_t count = 0;
	if (is_exact(histogram)) {
		for (size_t i = 0; i < histogram->count; i++)
			count += (int64_t)histogram->slots[i] < bound;
	} else {
		for (unsigned i = 0; i < histogram_bucket(bound); i++)
			count += histogram->slots[i];
	}
	return count;
}
