#include "client/fleet/query.h"

#include <inttypes.h>
#include <math.h>

#include "client/fleet/schema.h"
#include "client/fleet/sql_text.h"

#define STACKS_MAX 500000
#define IDS_PER_QUERY 10000
#define TOTAL_NS_MAX 0x1p60

// In the order of struct fleet_group. Only a host's own row has its CPUs.
static const char sum_columns[] =
	"uniqExact(host), sum(samples), sum(lost_events), sum(dropped_batches), sum(io_bytes), "
	"toUInt64(min(time)), toUInt64(max(time)), minIf(sample_ns, samples > 0), "
	"maxIf(sample_ns, samples > 0), sumIf(toFloat64(covered_ns), cpus > 0), "
	"sum(toFloat64(if(samples > 0, samples * sample_ns, run_ns))) AS _cpu_ns, "
	"sum(toFloat64(runnable_ns)), sum(toFloat64(blocked_ns)) AS _blocked_ns";
static const char latency_columns[] =
	", sum(arraySum(io.count)), max(runq_max_ns), max(io_max_ns), "
	"least(quantileExactWeightedArray(0.99)(runq.below_ns, runq.count), max(runq_max_ns)) AS _runq_p99_ns, "
	"least(quantileExactWeightedArray(0.99)(io.below_ns, io.count), max(io_max_ns)) AS _io_p99_ns";

static void add_globs(text_buffer *sql, const char *column, struct word_list globs)
{
	for (size_t i = 0; i < globs.count; i++) {
		sql_add(sql, "%s%s LIKE ", i ? " OR " : " AND (", column);
		sql_add_glob(sql, globs.items[i]);
		sql_add(sql, "%s", i + 1 == globs.count ? ")" : "");
	}
}

static void add_cgroup(text_buffer *sql, const char *cgroup)
{
	cgroup += strspn(cgroup, "/");
	int length = (int)strlen(cgroup);
	while (length && cgroup[length - 1] == '/')
		length--;
	AUTO(array_cleanup) text_buffer prefix = { 0 };
	sql_add(&prefix, "/%.*s%s", length, cgroup, length ? "/" : "");
	sql_add(sql, " AND position(concat(cgroup, '/'), ");
	sql_add_string(sql, prefix.items);
	sql_add(sql, ") = 1");
}

// A host's own rows have no command, and stay in whatever the command or cgroup.
static void add_where(text_buffer *sql, const struct fleet_selection *selection)
{
	sql_add(sql, " WHERE time >= toDateTime(%" PRId64 ") AND time < toDateTime(%" PRId64 ")",
		selection->since_s, selection->until_s);
	for (size_t i = 0; i < selection->labels.count; i++) {
		sql_add(sql, " AND has(labels, ");
		sql_add_string(sql, selection->labels.items[i]);
		sql_add(sql, ")");
	}
	add_globs(sql, "host", selection->hosts);
	if (!selection->commands.count && !selection->cgroup)
		return;
	sql_add(sql, " AND (command = '' OR (1");
	add_globs(sql, "command", selection->commands);
	if (selection->cgroup)
		add_cgroup(sql, selection->cgroup);
	sql_add(sql, "))");
}

void fleet_groups_deinit(fleet_groups *groups)
{
	ARRAY_FOREACH(groups, group)
		free(group->name);
	free(groups->items);
}

static struct fleet_group take_group(struct cursor *answer, bool with_latencies)
{
	struct span name = take_string(answer);
	struct fleet_group group = { strndup(name.start, length_of(name)) };
	must(group.name ? 0 : -ENOMEM);
	size_t size = (with_latencies ? sizeof(group) : offsetof(struct fleet_group, io_requests)) -
		      offsetof(struct fleet_group, hosts);
	const void *figures = cursor_take(answer, size);
	if (figures)
		memcpy((char *)&group + offsetof(struct fleet_group, hosts), figures, size);
	return group;
}

int fleet_query_groups(struct clickhouse *server, const struct fleet_selection *selection,
		       const char *column, const char *order, fleet_groups *groups_ret,
		       struct error *err)
{
	AUTO(array_cleanup) text_buffer sql = { 0 };
	sql_add(&sql, "SELECT %s AS _name, %s%s FROM `%s`.profiles FINAL",
		column ?: "materialize('')", sum_columns, column ? latency_columns : "",
		server->database);
	add_where(&sql, selection);
	sql_add(&sql, "%s GROUP BY _name ORDER BY _%s DESC, _name FORMAT RowBinary",
		column && strcmp(column, "host") != 0 ? " AND command != ''" : "", order);
	int result = clickhouse_run(server, sql.items, err);
	struct cursor answer = clickhouse_answer(server);
	while (result == 0 && answer.left && !answer.failed)
		must(ARRAY_PUSH(groups_ret, take_group(&answer, column)));
	return result ?: clickhouse_check_answer(server, &answer, err);
}

int fleet_query_range(struct clickhouse *server, int64_t *first_s_ret, int64_t *last_s_ret,
		      struct error *err)
{
	AUTO(array_cleanup) text_buffer sql = { 0 };
	sql_add(&sql, "SELECT count(), min(time), max(time) FROM `%s`.profiles FORMAT RowBinary",
		server->database);
	int result = clickhouse_run(server, sql.items, err);
	struct cursor answer = clickhouse_answer(server);
	uint64_t rows = cursor_uint(&answer, 8);
	*first_s_ret = (int64_t)cursor_uint(&answer, 4);
	*last_s_ret = (int64_t)cursor_uint(&answer, 4);
	if (result == 0 && !rows)
		return error_set(err, -ENODATA,
				 "%s holds no profiles\n  send some with profctl push",
				 server->url);
	return result;
}

struct weight {
	uint64_t key; // the stack's id
	uint64_t count;
	double ns;
	uint32_t thread, stack; // the first is 0 until the text has come
};

struct fetching {
	struct clickhouse *server;
	const struct fleet_selection *selection;
	struct folded_stacks folded;
	KEYED(struct weight) weights;
};

static void fetching_deinit(struct fetching *fetching)
{
	folded_stacks_deinit(&fetching->folded);
	keyed_deinit(&fetching->weights);
}

static void add_weight_columns(text_buffer *sql, const struct fleet_group *total,
			       enum profile_view view)
{
	if (view != PROFILE_CPU)
		sql_add(sql, "offcpu.stack AS _id, sum(offcpu.waits), sum(toFloat64(offcpu.ns))");
	else if (total->finest_sample_ns != total->coarsest_sample_ns)
		sql_add(sql,
			"cpu.stack AS _id, sum(cpu.samples), sum(toFloat64(cpu.samples * sample_ns))");
	else
		sql_add(sql,
			"cpu.stack AS _id, sum(cpu.samples), toFloat64(sum(cpu.samples)) * %" PRIu64,
			total->finest_sample_ns);
}

static int fetch_weights(struct fetching *fetching, const struct fleet_group *total,
			 enum profile_view view, struct error *err)
{
	struct clickhouse *server = fetching->server;
	AUTO(array_cleanup) text_buffer sql = { 0 };
	sql_add(&sql, "SELECT ");
	add_weight_columns(&sql, total, view);
	sql_add(&sql, " AS _ns FROM `%s`.profiles FINAL ARRAY JOIN %s", server->database,
		profile_view_names[view]);
	add_where(&sql, fetching->selection);
	sql_add(&sql, " GROUP BY _id ORDER BY _ns DESC LIMIT %d FORMAT RowBinary", STACKS_MAX);
	int result = clickhouse_run(server, sql.items, err);
	struct cursor answer = clickhouse_answer(server);
	while (result == 0 && answer.left && !answer.failed) {
		struct weight *weight = KEYED_AT(&fetching->weights, cursor_uint(&answer, 8));
		weight->count = cursor_uint(&answer, 8);
		weight->ns = take_real(&answer);
	}
	return result ?: clickhouse_check_answer(server, &answer, err);
}

static int fetch_texts(struct fetching *fetching, size_t first, struct error *err)
{
	struct clickhouse *server = fetching->server;
	AUTO(array_cleanup) text_buffer sql = { 0 };
	sql_add(&sql,
		"SELECT id, any(frames) FROM `%s`.stacks WHERE day >= '%s' AND day <= '%s' AND id IN (",
		server->database, day_text(fetching->selection->since_s / SECONDS_PER_DAY).text,
		day_text(fetching->selection->until_s / SECONDS_PER_DAY).text);
	for (size_t i = first; i < MIN(fetching->weights.count, first + IDS_PER_QUERY); i++)
		sql_add(&sql, "%s%" PRIu64, i > first ? "," : "", fetching->weights.items[i].key);
	sql_add(&sql, ") GROUP BY id FORMAT RowBinary");
	int result = clickhouse_run(server, sql.items, err);
	struct cursor answer = clickhouse_answer(server);
	while (result == 0 && answer.left && !answer.failed) {
		struct weight *weight = KEYED_FIND(&fetching->weights, cursor_uint(&answer, 8));
		struct span frames = take_string(&answer), command = take_until(&frames, ';');
		if (weight && folded_stack(&fetching->folded, frames, &weight->stack))
			weight->thread = folded_thread(&fetching->folded, command);
	}
	return result ?: clickhouse_check_answer(server, &answer, err);
}

static struct span span_of(const char *text)
{
	return (struct span){ text, text + strlen(text) };
}

static void add_entry(struct fleet_profile *fleet, uint32_t thread, uint32_t stack, uint64_t count,
		      double ns)
{
	struct profile *profile = &fleet->analyses.profile;
	bool is_cpu = profile->view == PROFILE_CPU;
	int64_t time_ns = llround(CLAMP(ns / (double)fleet->divisor, 0, TOTAL_NS_MAX));
	// Hosts can sample at different rates: then a sample is one of the finest.
	count = is_cpu ? (uint64_t)llround((double)time_ns / (double)fleet->model->info.interval_ns)
		       : count / fleet->divisor;
	*ARRAY_AT(&fleet->pass.actors, thread) =
		(struct actor){ thread, fleet->model->threads.items[thread].team, true };
	struct profile_entry *entry = KEYED_AT(&profile->entries, key_pair(thread, stack));
	*entry = (struct profile_entry){ entry->key,
					 entry->time_ns + time_ns,
					 entry->count + count,
					 thread,
					 stack,
					 is_cpu ? STATE_RUNNING : STATE_BLOCKED };
	profile->total_ns += time_ns;
	profile->samples += is_cpu ? count : 0;
}

static void fill_profile(struct fetching *fetching, struct fleet_profile *fleet, double total_ns)
{
	ARRAY_FOREACH(&fetching->weights, weight) {
		uint32_t thread = weight->thread
					  ?: folded_thread(&fetching->folded,
							   span_of("[stacks without text]"));
		add_entry(fleet, thread, weight->stack, weight->count, weight->ns);
		total_ns -= weight->ns;
	}
	fleet->is_cut = fetching->weights.count == STACKS_MAX;
	if (fleet->is_cut)
		add_entry(fleet, folded_thread(&fetching->folded, span_of("[lighter stacks]")), 0,
			  0, total_ns);
}

static void describe(struct fleet_profile *fleet, const struct fleet_group *total,
		     enum profile_view view, double total_ns)
{
	for (fleet->divisor = 1;
	     MAX(total_ns, total->covered_ns) / (double)fleet->divisor > TOTAL_NS_MAX &&
	     fleet->divisor < INT32_MAX;)
		fleet->divisor *= 10;
	int64_t length_ns =
		llround(CLAMP(total->covered_ns / (double)fleet->divisor, 1, TOTAL_NS_MAX));
	fleet->selection = (struct selection){ FOLDED_START_TIME, FOLDED_START_TIME + length_ns };
	model_set_info(fleet->model,
		       (struct capture_info){
			       .start_time = fleet->selection.since,
			       .end_time = fleet->selection.until,
			       .flags = view == PROFILE_CPU
						? HAS_SAMPLES
						: HAS_SCHEDULING | PROFILERD_OFFCPU_EVENTS,
			       .cpus = 1,
			       .interval_ns = (int64_t)CLAMP(total->finest_sample_ns, 1, NS_PER_S),
			       .scope = "stacks of a fleet",
		       });
	model_add_clocks(fleet->model,
			 (struct clock_reading){ FOLDED_START_TIME, FOLDED_START_TIME,
						 (int64_t)(uint32_t)total->first_s * NS_PER_S });
	fleet->pass = pass_over(fleet->model, &fleet->selection);
	profile_observe(&fleet->analyses.profile, &fleet->pass, view);
}

int fleet_query_profile(struct clickhouse *server, const struct fleet_selection *selection,
			const struct fleet_group *total, enum profile_view view,
			struct fleet_profile *fleet, struct error *err)
{
	fleet->model = model_create();
	if (!fleet->model)
		return error_no_memory(err);
	double total_ns = view == PROFILE_CPU ? total->cpu_ns : total->blocked_ns;
	describe(fleet, total, view, total_ns);
	AUTO(fetching_deinit) struct fetching fetching = { server, selection, { fleet->model } };
	int result = fetch_weights(&fetching, total, view, err);
	for (size_t first = 0; result == 0 && first < fetching.weights.count;
	     first += IDS_PER_QUERY)
		result = fetch_texts(&fetching, first, err);
	if (result < 0)
		return result;
	fill_profile(&fetching, fleet, total_ns);
	return fleet->model->out_of_memory ? error_no_memory(err) : 0;
}

void fleet_profile_deinit(struct fleet_profile *fleet)
{
	profile_deinit(&fleet->analyses.profile);
	pass_deinit(&fleet->pass);
	model_destroy(fleet->model);
}
