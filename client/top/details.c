#include "client/top/details.h"

#include "client/report/phrases.h"
#include "client/text/table.h"
#include "client/text/units.h"

static void print_functions(const struct model *model, const function_table *functions,
			    int64_t total_ns, size_t rows, size_t columns, FILE *out)
{
	AUTO(table_deinit) struct table table = { .max_width = columns };
	table_columns(&table, ">SELF|>TOTAL|<FUNCTION|<CALLED MOSTLY FROM");
	for (size_t i = 0; i < rows; i++) {
		const struct function_figures *figures = &functions->items[i];
		table_text(&table, PERCENT_FINE(figures->self_ns, total_ns));
		table_text(&table, PERCENT_FINE(figures->total_ns, total_ns));
		table_text(&table, phrase_marked_function(model, (uint32_t)figures->key).text);
		table_text(&table, phrase_callers(model, figures).text);
	}
	must(table_print(&table, out, &(struct error){ "" }));
}

static void print_waits(const struct model *model, const wait_table *sites, size_t rows,
			size_t columns, FILE *out)
{
	AUTO(table_deinit) struct table table = { .max_width = columns };
	table_columns(&table, ">BLOCKED|>WAITS|>LONGEST|<ON|<IN");
	for (size_t i = 0; i < rows; i++) {
		const struct wait_figures *site = &sites->items[i];
		table_text(&table, DURATION(site->total_ns));
		table_text(&table, site->lengths.count ? COUNT(site->lengths.count) : "-");
		table_text(&table, site->lengths.count ? DURATION(site->lengths.max) : "-");
		table_text(&table, phrase_site(model, site, columns / 3).text);
		table_text(&table, phrase_call_path(model, site->stack, columns * 2 / 5).text);
	}
	must(table_print(&table, out, &(struct error){ "" }));
}

void details_print(const struct board *board, const struct board_row *row, size_t lines,
		   size_t columns, FILE *out)
{
	const struct model *model = board->period->pass.model;
	int64_t sampled_ns;
	AUTO(keyed_deinit) function_table functions = board_functions(board, row->key, &sampled_ns);
	AUTO(wait_table_deinit) wait_table sites = board_waits(board, row->key);

	// Waits get two lines in five, and each table what the other does not need.
	size_t function_lines = functions.count + !!functions.count;
	size_t wait_lines = MIN(sites.count + !!sites.count,
				MAX(lines * 2 / 5, lines - MIN(function_lines, lines)));
	wait_lines = wait_lines > 1 ? wait_lines : 0;
	function_lines = MIN(function_lines, lines - wait_lines);
	if (function_lines > 1)
		print_functions(model, &functions, sampled_ns, function_lines - 1, columns, out);
	if (wait_lines)
		print_waits(model, &sites, wait_lines - 1, columns, out);
	if (!functions.count && !sites.count)
		fputs(model_has(model, HAS_SAMPLES) ? "no samples or waits in this period\n"
						    : "functions need --flags samples\n",
		      out);
}
