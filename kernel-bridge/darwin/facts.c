#include "kernel-bridge/darwin/facts.h"

#define FIRST_CAPACITY 1024

void kd_user_stack_release(struct kd_user_stack *stack)
{
	if (!stack || --stack->holders)
		return;
	free(stack->frames);
	free(stack);
}

void kd_stack_destroy(struct kd_stack *stack)
{
	if (stack)
		kd_user_stack_release(stack->user);
	free(stack);
}

void kd_facts_clear(struct kd_facts *facts)
{
	while (kd_facts_count(facts))
		kd_facts_drop_oldest(facts);
	free(facts->items);
	facts->items = NULL;
	facts->capacity = 0;
}

bool kd_facts_grow(struct kd_facts *facts)
{
	size_t capacity = MAX(2 * facts->capacity, FIRST_CAPACITY);
	struct kd_fact *items = malloc(capacity * sizeof(*items));
	if (!items)
		return false;
	for (uint64_t number = facts->taken + 1; number <= facts->added; number++)
		items[number & (capacity - 1)] = facts->items[number & (facts->capacity - 1)];
	free(facts->items);
	facts->items = items;
	facts->capacity = capacity;
	return true;
}
