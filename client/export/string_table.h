// Numbers the strings of an export, in the order of their first use. Number 0 is the empty one.
#pragma once

#include "client/analysis/keyed.h"

// Zeroed, it is empty.
struct string_table {
	ARRAY(const char *) strings;
	struct id_map numbers;
};

void string_table_deinit(struct string_table *table);

// Goes by the address of `text`, which must outlive the table, as a model's strings do.
uint32_t string_table_add(struct string_table *table, const char *text);
