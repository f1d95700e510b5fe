#include "kernel-bridge/darwin/replay.h"

#include <string.h>

#include "base/cleanup.h"
#include "kernel-bridge/darwin/decoder.h"
#include "kernel-bridge/darwin/raw_file.h"

#define RECORDS_PER_RUN 4096
#define FACTS_PER_RUN 8192
#define UNKNOWN_USER UINT32_MAX
#define USUAL_PRIORITY 31

struct replay {
	struct bridge bridge;
	struct kd_raw_file file;
	struct kd_decoder decoder;
	uint64_t records_taken;
	uint64_t asked_ticket, answered_ticket;
	bool has_more_facts, has_ended;
	struct kd_record records[RECORDS_PER_RUN];
};

static struct replay *replay_of(struct bridge *bridge)
{
	return CONTAINER_OF(bridge, struct replay, bridge);
}

static void destroy(struct bridge *bridge)
{
	struct replay *replay = replay_of(bridge);
	if (bridge->census)
		kd_decoder_deinit(&replay->decoder);
	kd_raw_file_deinit(&replay->file);
	free(replay);
}

DEFINE_CLEANUP(replay_cleanup, struct bridge *, destroy)

static int set_demand(struct bridge *bridge, const struct bridge_demand *demand, struct error *err)
{
	kd_decoder_want(&replay_of(bridge)->decoder, demand);
	return 0;
}

static void want_team(struct bridge *bridge, const struct team *team, uint32_t flags)
{
	kd_decoder_want_team(&replay_of(bridge)->decoder, team, flags);
}

static uint64_t sync_replay(struct bridge *bridge)
{
	return ++replay_of(bridge)->asked_ticket;
}

static void take_records(struct replay *replay)
{
	size_t count = kd_raw_file_read(&replay->file, replay->records_taken, replay->records,
					RECORDS_PER_RUN);
	replay->records_taken += count;
	kd_parser_take(&replay->decoder.parser, replay->records, count);
	replay->has_ended = !count;
	if (replay->has_ended)
		kd_decoder_sync(&replay->decoder, KD_END_OF_FILE);
}

static int64_t run(struct bridge *bridge)
{
	struct replay *replay = replay_of(bridge);
	if (replay->answered_ticket < replay->asked_ticket) {
		replay->answered_ticket = replay->asked_ticket;
		kd_decoder_sync(&replay->decoder, replay->answered_ticket);
	} else if (!replay->decoder.flags || (replay->has_ended && !replay->has_more_facts)) {
		return INT64_MAX;
	} else if (!replay->has_more_facts) {
		take_records(replay);
	}
	replay->has_more_facts = kd_decoder_tell(&replay->decoder, FACTS_PER_RUN);
	bridge->counters =
		(struct bridge_counters){ replay->decoder.lost, replay->decoder.parser.late };
	return 0;
}

// The paths in a file are another machine's. Clients find what they can by its UUID.
static int open_file(struct bridge *bridge, uint32_t number, const struct bridge_user *user,
		     uint64_t ticket)
{
	return -ENOENT;
}

// The map has no states. Threads are taken to wait until the records show otherwise.
static void take_thread_map(struct replay *replay)
{
	struct kd_parser *parser = &replay->decoder.parser;
	const struct kd_mapped_thread *threads = replay->file.threads;
	for (size_t i = 0; i < replay->file.thread_count; i++) {
		if (i == 0 || threads[i].pid != threads[i - 1].pid) {
			struct kd_process process = { threads[i].pid, .uid = UNKNOWN_USER };
			memcpy(process.name, threads[i].process_name,
			       sizeof(threads[i].process_name));
			kd_parser_take_finding(parser, KD_FOUND_PROCESS, &process, sizeof(process));
		}
		struct kd_thread thread = { threads[i].tid, .pid = threads[i].pid,
					    .run_state = PROFILERD_RUN_WAITING,
					    .priority = USUAL_PRIORITY };
		kd_parser_take_finding(parser, KD_FOUND_THREAD, &thread, sizeof(thread));
	}
}

int kd_replay_create(struct bridge **bridge_ret, int fd, const struct bridge_config *config,
		     struct error *err)
{
	static const struct bridge_operations operations = {
		destroy,     set_demand, want_team, kd_read_no_sleepers,
		sync_replay, run,	 open_file, kd_find_no_cgroup,
	};
	struct replay *replay = calloc(1, sizeof(*replay));
	if (!replay)
		return error_no_memory(err);
	AUTO(replay_cleanup) struct bridge *bridge = &replay->bridge;
	const struct kd_raw_file *file = &replay->file;
	int result = kd_raw_file_open(&replay->file, fd, config->max_threads, err);
	if (result < 0)
		return result;

	*bridge = (struct bridge){ .operations = &operations,
				   .census = &replay->decoder.keeper.census,
				   .fd = -1,
				   .is_replay = true,
				   .replay_sample_period_ns = file->sample_period_ns };
	struct kd_decoder_config decoding = { config->sink,
					      file->timebase,
					      file->cpu_count,
					      config->max_threads,
					      config->max_images_per_team,
					      .is_file = true,
					      .lacks_stacks = !file->has_stacks };
	if (kd_decoder_init(&replay->decoder, &decoding) < 0)
		return error_no_memory(err);
	kd_decoder_reach(&replay->decoder, file->start_time);
	take_thread_map(replay);
	*bridge_ret = TAKE_PTR(bridge);
	return 0;
}
