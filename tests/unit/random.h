// Repeatable random numbers for property tests. TEST_SEED=N in the environment tries another seed.
#pragma once

#include <inttypes.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>

struct random {
	uint64_t state;
};

static inline struct random random_seeded(void)
{
	const char *text = getenv("TEST_SEED");
	struct random random = { .state = text ? strtoull(text, NULL, 0) : 1 };
	printf("# TEST_SEED=%" PRIu64 "\n", random.state);
	return random;
}

// SplitMix64.
static inline uint64_t random_next(struct random *random)
{
	uint64_t value = random->state += 0x9e3779b97f4a7c15U;
	value = (value ^ value >> 30) * 0xbf58476d1ce4e5b9U;
	value = (value ^ value >> 27) * 0x94d049bb133111ebU;
	return value ^ value >> 31;
}

static inline uint64_t random_below(struct random *random, uint64_t limit)
{
	return random_next(random) % limit;
}
