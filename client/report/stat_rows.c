#include "client/report/stat_rows.h"

#include "base/clock.h"
#include "client/report/phrases.h"
#include "client/text/terminal.h"
#include "client/text/units.h"

#define NAME_COLUMNS 28

static const char *const column_names[] = {
	"time",	      "wall_time", "pid",  "name", "run_ns",	 "runnable_ns", "runnable_max_ns",
	"blocked_ns", "io_bytes",  "lost", "tid",  "duration_ns"
};

static struct value value_if(bool known, int64_t number)
{
	return known ? INTEGER_VALUE(number) : NULL_VALUE;
}

static int add_row(struct stat_rows *stat, const struct period *period,
		   const struct period_row *row)
{
	const struct model *model = stat->periods.observer.pass->model;
	const struct time_figures *times = &row->times;
	bool scheduled = model_has(model, HAS_SCHEDULING);
	struct unit_text wall_time = units_rfc3339(model_wall_time(model, period->start));
	struct value values[ARRAY_SIZE(column_names)] = {
		INTEGER_VALUE(period->start),
		TEXT_VALUE(wall_time.text),
		value_if(row->pid, row->pid),
		TEXT_VALUE(row->name),
		value_if(model_has(model, HAS_SCHEDULING | HAS_SAMPLES),
			 times->state_ns[STATE_RUNNING]),
		value_if(scheduled, time_figures_runnable(times)),
		value_if(scheduled, times->longest_delay_ns),
		value_if(scheduled, times->state_ns[STATE_BLOCKED]),
		value_if(model_has(model, HAS_IO), (int64_t)times->io_bytes),
		INTEGER_VALUE((int64_t)period->lost),
		value_if(row->tid, row->tid),
		INTEGER_VALUE(period->end - period->start),
	};
	return rows_add(&stat->rows, values, stat->err);
}

// Columns have fixed widths, so that the periods line up as they come.
static void print_line(FILE *out, const char *time, const char *id, const char *name,
		       const char *const figures[5])
{
	struct phrase cut = phrase_cut(name, NAME_COLUMNS);
	fprintf(out, "%-12s %7s  %s%*s", time, id, cut.text,
		(int)(NAME_COLUMNS - terminal_width(cut.text)), "");
	for (size_t i = 0; i < 5; i++)
		fprintf(out, " %9s", figures[i]);
	fputc('\n', out);
}

static void print_row(struct stat_rows *stat, const char *time, const struct period_row *row)
{
	const struct model *model = stat->periods.observer.pass->model;
	const struct time_figures *times = &row->times;
	bool scheduled = model_has(model, HAS_SCHEDULING);
	print_line(stat->rows.out, time, row->pid ? PHRASE("%d", row->tid ?: row->pid) : "",
		   row->name,
		   (const char *const[]){
			   DURATION(times->state_ns[STATE_RUNNING]),
			   scheduled ? DURATION(time_figures_runnable(times)) : "-",
			   scheduled ? DURATION(times->longest_delay_ns) : "-",
			   scheduled ? DURATION(times->state_ns[STATE_BLOCKED]) : "-",
			   model_has(model, HAS_IO) ? BYTES(times->io_bytes) : "-",
		   });
}

static void print_period(struct stat_rows *stat, const struct period *period, size_t shown)
{
	const struct pass *pass = stat->periods.observer.pass;
	enum group_by by = stat->periods.by;
	FILE *out = stat->rows.out;
	struct phrase time =
		phrase_printf("%.*s", pass->period_ns % NS_PER_S ? 12 : 8,
			      units_rfc3339(model_wall_time(pass->model, period->start)).text +
				      sizeof("2027-01-04"));
	if (!stat->periods_printed++)
		print_line(
			out, "TIME",
			by == BY_THREAD	   ? "TID"
			: by == BY_PROCESS ? "PID"
					   : "",
			"NAME",
			(const char *const[]){ "RUNNING", "RUNNABLE", "LONGEST", "BLOCKED", "IO" });
	else if (shown > 1)
		fputc('\n', out);
	for (size_t i = 0; i < shown; i++)
		print_row(stat, time.text, &period->rows.items[i]);
	if (period->lost)
		fprintf(out, "%-12s %s events LOST\n", time.text, COUNT(period->lost));
}

static void report_period(struct periods *periods, const struct period *period)
{
	struct stat_rows *stat = CONTAINER_OF(periods, struct stat_rows, periods);
	size_t shown = MIN(period->rows.count, stat->limit ?: SIZE_MAX);
	if (stat->rows.format == ROWS_TABLE)
		print_period(stat, period, shown);
	for (size_t i = 0; stat->rows.format != ROWS_TABLE && i < shown && stat->result == 0; i++)
		stat->result = add_row(stat, period, &period->rows.items[i]);
	if (stat->result == 0 && fflush(stat->rows.out) != 0)
		stat->result = error_errno(stat->err, "cannot write the output");
}

void stat_rows_init(struct stat_rows *stat, FILE *out, enum rows_format format, enum group_by by,
		    size_t limit, struct error *err)
{
	*stat = (struct stat_rows){
		.periods = { .by = by, .report = report_period },
		.rows = { out, format, column_names, ARRAY_SIZE(column_names) },
		.limit = limit,
		.err = err,
	};
}

void stat_rows_deinit(struct stat_rows *stat)
{
	periods_deinit(&stat->periods);
	rows_deinit(&stat->rows);
}

int stat_rows_finish(struct stat_rows *stat)
{
	if (stat->result < 0 || stat->rows.format == ROWS_TABLE)
		return stat->result;
	return rows_finish(&stat->rows, stat->err);
}
