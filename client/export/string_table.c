#include "client/export/string_table.h"

void string_table_deinit(struct string_table *table)
{
	free(table->strings.items);
	id_map_deinit(&table->numbers);
}

uint32_t string_table_add(struct string_table *table, const char *text)
{
	if (!table->strings.count)
		must(ARRAY_PUSH(&table->strings, ""));
	uint64_t number = id_map_get_number(&table->numbers, (uintptr_t)text);
	if (!number && *text) {
		number = table->strings.count;
		must(ARRAY_PUSH(&table->strings, text));
		must(id_map_set_number(&table->numbers, (uintptr_t)text, number));
	}
	return (uint32_t)number;
}
