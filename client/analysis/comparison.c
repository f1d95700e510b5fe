#include "client/analysis/comparison.h"

#include <math.h>

#include "base/clock.h"

// A change must be this much of the thing itself, and of all the time that was compared.
#define LEAST_OWN_SHARE 0.1
#define LEAST_OVERALL_SHARE 0.005
#define LEAST_SIGMAS 3.0

void compared_observe(struct compared *side, struct pass *pass)
{
	profile_observe(&side->profile, pass, PROFILE_CPU);
	thread_times_observe(&side->times, pass);
	waits_observe(&side->waits, pass);
}

void compared_deinit(struct compared *side)
{
	profile_deinit(&side->profile);
	thread_times_deinit(&side->times);
	waits_deinit(&side->waits);
}

static const struct pass *pass_of(const struct comparison *comparison, int side)
{
	return comparison->sides[side]->profile.observer.pass;
}

// Returns a time of one side in the comparison's unit.
static double comparison_scale(const struct comparison *comparison, int side, int64_t time_ns)
{
	int64_t duration_ns = comparison->by_share ? comparison->sides[side]->profile.total_ns
						   : pass_duration(pass_of(comparison, side));
	return (double)time_ns *
	       (comparison->absolute ? 1 : NS_PER_S / (double)MAX(duration_ns, 1));
}

// If nothing changed, each sample falls into either recording by the toss of a weighted coin.
static double sigmas_of(const struct comparison *comparison, const struct difference *row)
{
	double worth[2];
	for (int side = OLD; side <= NEW; side++)
		worth[side] = comparison_scale(
			comparison, side,
			MAX(pass_of(comparison, side)->model->info.interval_ns, 1));
	double chance = worth[OLD] / (worth[OLD] + worth[NEW]);
	double count = (double)(row->counts[OLD] + row->counts[NEW]);
	// The half allows for counts being whole numbers.
	double excess = fabs((double)row->counts[NEW] - count * chance) - 0.5;
	return excess > 0 ? excess / sqrt(count * chance * (1 - chance)) : 0;
}

static bool differs_much(double before, double after)
{
	return fabs(after - before) >= LEAST_OWN_SHARE * MAX(before, after);
}

// `overall` is the scaled time beside which a change is weighed.
static void judge(const struct comparison *comparison, struct difference *row, double overall,
		  bool beyond_noise)
{
	for (int side = OLD; side <= NEW; side++)
		row->scaled_ns[side] = comparison_scale(comparison, side, row->time_ns[side]);
	double change = row->scaled_ns[NEW] - row->scaled_ns[OLD];
	if (!beyond_noise || fabs(change) < LEAST_OVERALL_SHARE * overall ||
	    !differs_much(row->scaled_ns[OLD], row->scaled_ns[NEW]))
		row->verdict = VERDICT_NOISE;
	else if (!differs_much((double)row->time_ns[OLD], (double)row->time_ns[NEW]))
		row->verdict = VERDICT_SAME_TOTAL;
	else
		row->verdict = change > 0 ? VERDICT_MORE : VERDICT_LESS;

	int64_t tier = row->verdict == VERDICT_NOISE	    ? 0
		       : row->verdict == VERDICT_SAME_TOTAL ? 1
							    : 2;
	row->rank = tier << 60 | (int64_t)MIN(fabs(change), 0x1p59);
}

static void add_functions(difference_table *table, const struct comparison *comparison, int side)
{
	const struct model *model = pass_of(comparison, side)->model;
	AUTO(keyed_deinit)
	function_table functions = functions_of(&comparison->sides[side]->profile);
	ARRAY_FOREACH(&functions, figures) {
		int64_t time_ns = comparison->with_callees ? figures->total_ns : figures->self_ns;
		if (!time_ns)
			continue;
		uint32_t function = (uint32_t)figures->key;
		struct difference *row =
			KEYED_AT(table, id_mix_text(model_function_in_kernel(model, function),
						    model->functions.items[function].name));
		row->side = side;
		row->function = function;
		row->time_ns[side] += time_ns;
		row->counts[side] += (uint64_t)(time_ns / MAX(model->info.interval_ns, 1));
	}
}

difference_table comparison_of_functions(const struct comparison *comparison)
{
	difference_table table = { 0 };
	double overall = 0;
	for (int side = OLD; side <= NEW; side++) {
		add_functions(&table, comparison, side);
		overall = MAX(overall, comparison_scale(comparison, side,
							comparison->sides[side]->profile.total_ns));
	}
	// The more functions are compared, the further the luckiest of them strays.
	double needed = MAX(LEAST_SIGMAS, sqrt(2 * log(100.0 * (double)MAX(table.count, 1))));
	ARRAY_FOREACH(&table, row) {
		row->sigmas = sigmas_of(comparison, row);
		judge(comparison, row, overall, row->sigmas >= needed);
	}
	KEYED_SORT(&table, rank);
	return table;
}

static void add_waits(difference_table *table, const struct comparison *comparison, int side)
{
	AUTO(wait_table_deinit)
	wait_table waits = waits_by_site(&comparison->sides[side]->waits, BY_STACK);
	ARRAY_FOREACH(&waits, wait) {
		struct difference *row = KEYED_AT(table, wait->site);
		row->side = side;
		row->wait_object = wait->wait_object;
		row->stack = wait->stack;
		row->time_ns[side] = wait->total_ns;
		row->counts[side] = wait->lengths.count;
		row->p99_ns[side] = histogram_percentile(&wait->lengths, 99);
	}
}

difference_table comparison_of_waits(const struct comparison *comparison)
{
	difference_table table = { 0 };
	double overall = 0;
	for (int side = OLD; side <= NEW; side++) {
		add_waits(&table, comparison, side);
		overall = MAX(overall,
			      comparison_scale(comparison, side,
					       2 * pass_duration(pass_of(comparison, side))));
	}
	ARRAY_FOREACH(&table, row)
		judge(comparison, row, overall, true);
	KEYED_SORT(&table, rank);
	return table;
}
