// Pushes a recording as if from many hosts, through the code of `profctl push`.
// `fleet_replay URL HOSTS MINUTES FILE` has each host send a likeness of FILE in each minute.
#include <err.h>

#include "base/clock.h"
#include "client/fleet/aggregator.h"
#include "client/fleet/sender.h"
#include "client/store/scan.h"
#include "tests/unit/random.h"

static struct error failure;
static struct random chance;

static void check(int result)
{
	if (result < 0)
		errx(1, "%s", failure.message);
}

// The whole recording becomes one batch.
static struct batch read_batch(const char *path, struct origin *origin_ret)
{
	AUTO(recording_cleanup) struct recording *recording = NULL;
	struct selection all = { 0 };
	check(recording_open(path, &recording, &failure));
	const struct model *model = recording_model(recording);
	check(selection_set_range(&all, model, NULL, NULL, &failure));
	*origin_ret = (struct origin){ .cpus = model->info.online_cpus,
				       .sample_ns = model->info.interval_ns };

	AUTO(aggregator_deinit) struct aggregator aggregator = { 0 };
	AUTO(pass_deinit) struct pass pass = pass_over(model, &all);
	aggregator_observe(&aggregator, &pass, 3600);
	pass.period_start = all.since;
	check(recording_scan(recording, &pass, &failure));
	struct batch batch;
	if (!aggregator_take(&aggregator, &batch))
		errx(1, "%s is empty", path);
	return batch;
}

// No two minutes are alike, or they would compress better than real ones.
static void vary(tally *stacks, const tally *original)
{
	stacks->count = 0;
	ARRAY_FOREACH(original, row) {
		uint64_t count = random_below(&chance, 2 * row->count + 1);
		int64_t total = row->total / 2 + (int64_t)random_below(&chance, row->total + 1);
		if (count)
			must(ARRAY_PUSH(stacks, (struct tally_row){ row->key, count, total }));
	}
}

static void add_varied(struct shipment *shipment, const struct origin *origin,
		       const struct batch *original, int64_t wall_s, bool with_texts)
{
	struct batch batch = { wall_s, original->covered_ns };
	if (with_texts)
		batch.stacks = original->stacks;
	ARRAY_FOREACH(&original->rows, row) {
		struct batch_row *copy = ARRAY_AT(&batch.rows, batch.rows.count);
		*copy = *row;
		copy->cpu = copy->offcpu = (tally){ 0 };
		vary(&copy->cpu, &row->cpu);
		vary(&copy->offcpu, &row->offcpu);
	}
	shipment_add_batch(shipment, origin, &batch);
	ARRAY_FOREACH(&batch.rows, row) {
		keyed_deinit(&row->cpu);
		keyed_deinit(&row->offcpu);
	}
	keyed_deinit(&batch.rows);
}

int main(int argc, char **argv)
{
	if (argc != 5)
		errx(2, "usage: fleet_replay URL HOSTS MINUTES FILE");
	AUTO(clickhouse_deinit) struct clickhouse server = { 0 };
	AUTO(sender_deinit) struct sender sender = { &server, "pair" };
	check(clickhouse_init(&server, &(struct clickhouse_options){ argv[1] }, &failure));
	struct origin origin;
	AUTO(batch_deinit) struct batch batch = read_batch(argv[4], &origin);
	char host[32];
	origin.host = host;

	// Hosts share an insert, as they would behind a proxy that gathers them.
	long hosts = strtol(argv[2], NULL, 10), minutes = strtol(argv[3], NULL, 10);
	int64_t now_s = clock_read_ns(CLOCK_REALTIME) / NS_PER_S / 60 * 60;
	AUTO(shipment_deinit) struct shipment shipment = { 0 };
	for (long i = 0; i < hosts * minutes; i++) {
		snprintf(host, sizeof(host), "host%04ld", i % hosts);
		add_varied(&shipment, &origin, &batch, now_s - (minutes - i / hosts) * 60,
			   !shipment.stacks.count);
		if (shipment.profiles.count >= SHIPMENT_SIZE_WANTED || i + 1 == hosts * minutes) {
			check(sender_send(&sender, &shipment, &failure));
			shipment_deinit(&shipment);
		}
	}
	return 0;
}
