#include "client/fleet/batch.h"

#include "base/cleanup.h"
#include "client/fleet/schema.h"

// The keys of rows that no command has.
enum {
	HOST_ROW = 1,
	DROPS_ROW,
};

// What only the host's own row says.
struct host_figures {
	int64_t covered_ns;
	uint64_t cpus, lost_events, dropped_batches;
};

void batch_deinit(struct batch *batch)
{
	ARRAY_FOREACH(&batch->rows, row) {
		free(row->command);
		free(row->cgroup);
		free(row->args);
		keyed_deinit(&row->cpu);
		keyed_deinit(&row->offcpu);
	}
	ARRAY_FOREACH(&batch->stacks, stack)
		free(stack->text);
	keyed_deinit(&batch->rows);
	keyed_deinit(&batch->stacks);
}

void shipment_deinit(struct shipment *shipment)
{
	free(shipment->profiles.items);
	free(shipment->stacks.items);
	*shipment = (struct shipment){ 0 };
}

static uint64_t bucket_end_ns(unsigned bucket)
{
	return (uint64_t)histogram_bucket_start((bucket + 1) << LATENCY_BUCKET_SHIFT);
}

static void put_latencies(byte_buffer *out, const struct latencies *latencies)
{
	size_t used = 0;
	for (unsigned i = 0; i < LATENCY_BUCKETS; i++)
		used += latencies->counts[i] > 0;
	for (int is_count = false; is_count <= true; is_count++) {
		put_length(out, used);
		for (unsigned i = 0; i < LATENCY_BUCKETS; i++)
			if (latencies->counts[i])
				put_uint(out, is_count ? latencies->counts[i] : bucket_end_ns(i),
					 8);
	}
}

#define PUT_COLUMN(out, table, member)                  \
	do {                                            \
		put_length(out, (table)->count);        \
		ARRAY_FOREACH(table, each)              \
			put_uint(out, each->member, 8); \
	} while (0)

static void put_row(byte_buffer *out, const struct origin *origin, int64_t wall_s,
		    const struct host_figures *host, const struct batch_row *row)
{
	put_uint(out, wall_s, 4);
	put_uint(out, id_mix(id_mix_text(origin->source, origin->host), row->key), 8);
	put_uint(out, host->covered_ns, 8);
	put_string(out, origin->host);
	put_length(out, origin->label_count);
	for (size_t i = 0; i < origin->label_count; i++)
		put_string(out, origin->labels[i]);
	put_string(out, row->command ?: "");
	put_string(out, row->cgroup ?: "");
	put_string(out, row->args ?: "");
	put_uint(out, host->cpus, 4);

	uint64_t samples = 0;
	ARRAY_FOREACH(&row->cpu, stack)
		samples += stack->count;
	const uint64_t figures[] = { host->lost_events, host->dropped_batches, origin->sample_ns,
				     samples,		row->run_ns,	       row->runnable_ns,
				     row->blocked_ns,	row->run_queue.max_ns, row->io_bytes,
				     row->io.max_ns };
	put_bytes(out, figures, sizeof(figures));
	put_latencies(out, &row->run_queue);
	put_latencies(out, &row->io);
	PUT_COLUMN(out, &row->cpu, key);
	PUT_COLUMN(out, &row->cpu, count);
	PUT_COLUMN(out, &row->offcpu, key);
	PUT_COLUMN(out, &row->offcpu, count);
	PUT_COLUMN(out, &row->offcpu, total);
}

void shipment_add_batch(struct shipment *shipment, const struct origin *origin, struct batch *batch)
{
	put_row(&shipment->profiles, origin, batch->wall_s,
		&(struct host_figures){ batch->covered_ns, MAX(origin->cpus, 1),
					batch->lost_events },
		&(struct batch_row){ HOST_ROW });
	ARRAY_FOREACH(&batch->rows, row) {
		// In the same order on every host, stacks compress far better.
		KEYED_SORT(&row->cpu, key);
		KEYED_SORT(&row->offcpu, key);
		put_row(&shipment->profiles, origin, batch->wall_s,
			&(struct host_figures){ batch->covered_ns }, row);
	}
	ARRAY_FOREACH(&batch->stacks, stack) {
		put_uint(&shipment->stacks, batch->wall_s / SECONDS_PER_DAY, 2);
		put_uint(&shipment->stacks, stack->key, 8);
		put_string(&shipment->stacks, stack->text);
	}
}

void shipment_add_drops(struct shipment *shipment, const struct origin *origin, int64_t wall_s,
			uint64_t count)
{
	put_row(&shipment->profiles, origin, wall_s,
		&(struct host_figures){ .dropped_batches = count },
		&(struct batch_row){ DROPS_ROW });
}
