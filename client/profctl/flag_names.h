// Subscription flags, as --flags takes them and `status` shows them.
#pragma once

#include <stddef.h>
#include <stdint.h>

#include "base/error.h"

struct flag_names {
	char text[80];
};

const char *flag_name_at(size_t index); // NULL past the last
int flag_names_parse(const char *list, uint32_t *flags_ret, struct error *err);
struct flag_names flag_names_of(uint32_t flags); // "samples,sched"
