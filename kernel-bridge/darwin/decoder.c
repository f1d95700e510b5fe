#include "base/cleanup.h"
#include "kernel-bridge/darwin/apply.h"

// A thread that was sampled in the kernel can sleep there for ever.
#define HOLD_SAMPLES_NS (2 * NS_PER_S)
// Long enough for an idle thread to give itself away.
#define BRIEF_LOOKAHEAD_NS NS_PER_MS

int kd_decoder_init(struct kd_decoder *decoder, const struct kd_decoder_config *config)
{
	*decoder = (struct kd_decoder){
		.config = *config,
		.parser = { .timebase = config->timebase,
			    .cpu_count = config->cpu_count,
			    .max_threads = config->max_threads,
			    .takes_event_samples = config->is_file },
	};
	TAILQ_INIT(&decoder->holding);
	census_init(&decoder->keeper, config->cpu_count, &decoder->kernel, &decoder->idle.thread,
		    &decoder->stranger.thread);
	int result = kd_parser_init(&decoder->parser) ?: kd_add_kernel_image(decoder);
	decoder->keeper.sink = config->sink;
	return result;
}

void kd_decoder_clear(struct kd_decoder *decoder)
{
	decoder->keeper.sink.deliver = NULL;
	kd_remove_all_tasks(decoder);
	decoder->keeper.sink = decoder->config.sink;
	kd_forget_requests(decoder);
	wait_table_clear(&decoder->waits);
	kd_parser_restart(&decoder->parser);
	kd_facts_clear(&decoder->parser.facts);
	decoder->flags = decoder->flags_everywhere = 0;
	decoder->wants_survey = decoder->has_gap = false;
	decoder->wants_regions.count = 0;
}

void kd_decoder_deinit(struct kd_decoder *decoder)
{
	kd_decoder_clear(decoder);
	kd_free_images(decoder, &decoder->kernel);
	kd_free_files(decoder);
	kd_free_disks(decoder);
	id_map_deinit(&decoder->tasks);
	id_map_deinit(&decoder->task_ids);
	free(decoder->found);
	free(decoder->wants_regions.items);
	census_deinit(&decoder->keeper);
	kd_parser_deinit(&decoder->parser);
}

void kd_decoder_want(struct kd_decoder *decoder, const struct bridge_demand *demand)
{
	uint32_t scheduling = B_SYSTEM_PROFILER_SCHEDULING_EVENTS | PROFILERD_OFFCPU_EVENTS;
	if (!decoder->flags || (demand->flags & scheduling && !(decoder->flags & scheduling)))
		decoder->wants_survey = true;
	decoder->flags = demand->flags;
	decoder->flags_everywhere = demand->flags_everywhere;
	decoder->sample_period_ns = demand->sample_period_ns;
	decoder->snapshot_period_ns = demand->snapshot_period_ns;
	decoder->parser.takes_values = demand->flags & PROFILERD_SNAPSHOT_EVENTS;
	decoder->parser.takes_wait_stacks =
		demand->flags & PROFILERD_OFFCPU_EVENTS && !decoder->config.lacks_stacks;
	const struct team *team;
	TAILQ_FOREACH(team, &decoder->keeper.census.teams, in_census)
		kd_decoder_want_team(decoder, team, kd_team_of(team)->wanted);
}

void kd_decoder_want_team(struct kd_decoder *decoder, const struct team *team, uint32_t flags)
{
	if (team->slot == KERNEL_TEAM_SLOT)
		return;
	kd_team_of(team)->wanted = flags;
	if (!kd_team_of(team)->has_regions)
		kd_need_regions(decoder, kd_team_of(team));
}

void kd_decoder_sync(struct kd_decoder *decoder, uint64_t ticket)
{
	struct kd_fact *fact = kd_parser_add(&decoder->parser, KD_FACT_SYNCED);
	if (!fact)
		return;
	fact->args[0] = ticket;
	decoder->ready_until = decoder->parser.facts.added;
}

void kd_tell_loss(struct kd_decoder *decoder, uint32_t flags, uint64_t count, int64_t start_time)
{
	decoder->lost += count;
	CENSUS_TELL(&decoder->keeper, LOST,
		    .loss = &(struct bridge_loss){ flags, count, start_time });
}

// The kernel does not say how many records it overwrote, so a gap counts as one event.
static void on_lost(struct kd_decoder *decoder, struct kd_fact *fact)
{
	kd_release_samples_held_since(decoder, INT64_MAX);
	kd_forget_requests(decoder);
	kd_tell_loss(decoder, PROFILERD_ALL_EVENTS, 1, decoder->previous_time);
	decoder->has_gap = decoder->wants_survey = true;
}

static void on_finding(struct kd_decoder *decoder, struct kd_fact *fact)
{
	if (fact->id <= KD_FOUND_THREAD)
		kd_on_survey_finding(decoder, fact);
	else if (fact->id <= KD_FOUND_SHARED_CACHE)
		kd_on_region_finding(decoder, fact);
	else if (fact->id == KD_FOUND_DEVICE)
		kd_on_device_finding(decoder, fact);
	else
		kd_on_snapshot_finding(decoder, fact);
}

static void on_synced(struct kd_decoder *decoder, struct kd_fact *fact)
{
	kd_release_samples_held_since(decoder, INT64_MAX);
	if (decoder->has_new_values)
		kd_tell_sampled_snapshots(decoder);
	if (fact->args[0] == KD_END_OF_FILE)
		CENSUS_TELL(&decoder->keeper, ENDED);
	else
		CENSUS_TELL(&decoder->keeper, SYNCED, .ticket = fact->args[0]);
}

static kd_fact_handler *const handlers[] = {
	[KD_FACT_SWITCH] = kd_on_switch,
	[KD_FACT_WAKEUP] = kd_on_wakeup,
	[KD_FACT_RUNNING] = kd_on_running,
	[KD_FACT_SAMPLE] = kd_on_sample,
	[KD_FACT_USER_STACK_ARRIVED] = kd_on_user_stack_arrived,
	[KD_FACT_VALUES] = kd_on_values,
	[KD_FACT_DISK] = kd_on_disk,
	[KD_FACT_NEW_THREAD] = kd_on_new_thread,
	[KD_FACT_OWNER] = kd_on_owner,
	[KD_FACT_EXEC] = kd_on_exec,
	[KD_FACT_THREAD_NAME] = kd_on_thread_name,
	[KD_FACT_EXIT_STATUS] = kd_on_exit_status,
	[KD_FACT_THREAD_GONE] = kd_on_thread_gone,
	[KD_FACT_IMAGE] = kd_on_image,
	[KD_FACT_LOST] = on_lost,
	[KD_FACT_FINDING] = on_finding,
	[KD_FACT_SYNCED] = on_synced,
};

static int64_t patience_for(const struct kd_decoder *decoder, enum kd_fact_kind kind)
{
	bool is_whole = kind == KD_FACT_SWITCH || kind == KD_FACT_DISK || kind == KD_FACT_FINDING ||
			(kind == KD_FACT_WAKEUP && !decoder->parser.takes_wait_stacks);
	return is_whole ? BRIEF_LOOKAHEAD_NS : KD_LOOKAHEAD_NS;
}

static struct kd_fact *next_ready(const struct kd_decoder *decoder)
{
	const struct kd_facts *facts = &decoder->parser.facts;
	struct kd_fact *fact = kd_facts_oldest(facts);
	bool is_ready =
		fact && (fact->time <= decoder->parser.time - patience_for(decoder, fact->kind) ||
			 facts->taken < decoder->ready_until ||
			 kd_facts_count(facts) > KD_MAX_WAITING_FACTS);
	return is_ready ? fact : NULL;
}

bool kd_decoder_tell(struct kd_decoder *decoder, size_t max_facts)
{
	struct census_keeper *keeper = &decoder->keeper;
	struct kd_fact *fact;
	for (; (fact = next_ready(decoder)) && max_facts; max_facts--) {
		census_advance(keeper, fact->time);
		handlers[fact->kind](decoder, fact);
		decoder->previous_time = keeper->now;
		kd_facts_drop_oldest(&decoder->parser.facts);
		if (UNLIKELY(decoder->has_new_values) && keeper->now >= decoder->snapshot_due)
			kd_tell_sampled_snapshots(decoder);
	}
	if (!fact && !decoder->config.is_file)
		keeper->now = MAX(keeper->now, decoder->parser.time - KD_LOOKAHEAD_NS);
	kd_release_samples_held_since(decoder, keeper->now - HOLD_SAMPLES_NS);
	if (UNLIKELY(decoder->parser.skipped))
		kd_tell_loss(decoder, PROFILERD_ALL_EVENTS, TAKE(decoder->parser.skipped, 0),
			     keeper->now);
	CENSUS_TELL(keeper, PROGRESS);
	return fact;
}

void kd_read_no_sleepers(struct bridge *bridge, const struct team *team)
{
}

int kd_find_no_cgroup(struct bridge *bridge, const char *path, uint64_t *id_ret, struct error *err)
{
	return error_set(err, -ENOTSUP, "macOS has no cgroups\n  choose processes by their pids");
}
