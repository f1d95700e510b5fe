#include "client/export/tracks.h"

#define REUSED_ID_STEP 10000000
#define FIRST_SPARE_ID 2000000000

// A thread or a process that needs a track.
struct holder {
	uint64_t key; // the thread, or the team of the process's first program
	int64_t order;
	uint64_t kin; // Holders with the same can share a track.
	struct track track;
	uint32_t index; // of the track that it got
};

typedef KEYED(struct holder) holder_table;

struct ending {
	uint64_t key; // an index into the holders
	int64_t order;
};

struct free_tracks {
	uint64_t key;
	ARRAY(uint32_t) indexes;
};

static int64_t earliest_first(int64_t time)
{
	return ~time;
}

// Goes through the holders as they start. With `reuse`, each that has ended frees its track.
static void assign(holder_table *holders, bool reuse, track_list *tracks)
{
	AUTO(array_cleanup) ARRAY(struct ending) endings = { 0 };
	AUTO(keyed_deinit) KEYED(struct free_tracks) pools = { 0 };
	KEYED_SORT(holders, order);
	for (size_t i = 0; reuse && i < holders->count; i++) {
		const struct track *life = &holders->items[i].track;
		int64_t end = MAX(life->end_time, life->start_time);
		must(ARRAY_PUSH(&endings, (struct ending){ i, earliest_first(end) }));
	}
	keyed_sort(endings.items, endings.count, sizeof(struct ending),
		   offsetof(struct ending, order));

	size_t ended = 0;
	ARRAY_FOREACH(holders, holder) {
		for (; ended < endings.count && endings.items[ended].order > holder->order;
		     ended++) {
			const struct holder *gone = &holders->items[endings.items[ended].key];
			struct free_tracks *pool = KEYED_AT(&pools, gone->kin);
			must(ARRAY_PUSH(&pool->indexes, gone->index));
		}
		struct free_tracks *pool = KEYED_FIND(&pools, holder->kin);
		if (pool && pool->indexes.count) {
			holder->index = pool->indexes.items[--pool->indexes.count];
			tracks->items[holder->index].end_time = holder->track.end_time;
		} else {
			holder->index = (uint32_t)tracks->count;
			must(ARRAY_PUSH(tracks, holder->track));
		}
	}
	ARRAY_FOREACH(&pools, pool)
		free(pool->indexes.items);
}

// Leaves in `of_team` the first program of each team's process.
static holder_table list_processes(struct tracks *tracks, const struct model *model)
{
	holder_table processes = { 0 };
	for (uint32_t id = 0; id < model->teams.count; id++) {
		const struct team *team = &model->teams.items[id];
		uint32_t first = team->previous && team->previous < id
					 ? *ARRAY_AT(&tracks->of_team, team->previous)
					 : id;
		*ARRAY_AT(&tracks->of_team, id) = first;
		int64_t start = model->teams.items[first].start_time;
		*KEYED_AT(&processes, first) = (struct holder){
			.key = first,
			.order = earliest_first(start),
			.kin = (uintptr_t)team->name,
			.track = { team->name, team->pid, start, team->end_time, .team = id },
		};
	}
	return processes;
}

static holder_table list_threads(const struct model *model, const struct selection *selection)
{
	holder_table threads = { 0 };
	for (uint32_t id = 1; id < model->threads.count; id++) {
		const struct thread *thread = &model->threads.items[id];
		if (thread_is_stand_in(thread) || thread->start_time > selection->until ||
		    thread->end_time < selection->since ||
		    !selection_has_thread(selection, model, id))
			continue;
		*KEYED_AT(&threads, id) = (struct holder){
			.key = id,
			.order = earliest_first(thread->start_time),
			.track = { thread->name, thread->tid, thread->start_time, thread->end_time,
				   .team = thread->team, .is_main = thread_is_main(thread) },
		};
	}
	return threads;
}

static void assign_processes(struct tracks *tracks, const struct export_job *job,
			     const holder_table *threads)
{
	AUTO(keyed_deinit)
	holder_table all = list_processes(tracks, recording_model(job->recording));
	AUTO(keyed_deinit) holder_table selected = { 0 };
	ARRAY_FOREACH(threads, thread) {
		uint32_t first = *ARRAY_AT(&tracks->of_team, thread->track.team);
		*KEYED_AT(&selected, first) = *KEYED_AT(&all, first);
	}
	assign(&selected, job->options.reuse_threads, &tracks->processes);
	ARRAY_FOREACH(&selected, process)
		KEYED_AT(&all, process->key)->index = process->index;
	ARRAY_FOREACH(&tracks->of_team, first)
		*first = KEYED_AT(&all, *first)->index;
}

int32_t tracks_spare_id(struct tracks *tracks)
{
	while (id_map_get_number(&tracks->uses, (uint32_t)++tracks->spare_id))
		continue;
	must(id_map_set_number(&tracks->uses, (uint32_t)tracks->spare_id, 1));
	return tracks->spare_id;
}

static int32_t unique_id(struct tracks *tracks, int32_t id)
{
	uint64_t uses = id_map_get_number(&tracks->uses, (uint32_t)id);
	int64_t unique = id + (int64_t)uses * REUSED_ID_STEP;
	if (id <= 0 || unique >= FIRST_SPARE_ID ||
	    id_map_get_number(&tracks->uses, (uint64_t)unique))
		return tracks_spare_id(tracks);
	must(id_map_set_number(&tracks->uses, (uint64_t)unique, 1));
	must(id_map_set_number(&tracks->uses, (uint32_t)id, uses + 1));
	return (int32_t)unique;
}

// A thread that has the id of its process keeps that.
static void make_ids_unique(struct tracks *tracks, const struct model *model)
{
	AUTO(array_cleanup) ARRAY(bool) has_main = { 0 };
	for (size_t i = 1; i < tracks->processes.count; i++)
		tracks->processes.items[i].id = unique_id(tracks, tracks->processes.items[i].id);
	for (size_t i = 1; i < tracks->threads.count; i++) {
		struct track *thread = &tracks->threads.items[i];
		const struct track *process = &tracks->processes.items[thread->process];
		bool is_main = thread->id == model->teams.items[process->team].pid &&
			       !TAKE(*ARRAY_AT(&has_main, thread->process), true);
		thread->id = is_main ? process->id : unique_id(tracks, thread->id);
	}
}

struct tracks tracks_of(const struct export_job *job)
{
	const struct model *model = recording_model(job->recording);
	struct tracks tracks = { .spare_id = FIRST_SPARE_ID };
	struct track others = { "[others]", 0, job->selection->since, TIME_NEVER };
	must(ARRAY_PUSH(&tracks.threads, others));
	must(ARRAY_PUSH(&tracks.processes, others));
	ARRAY_AT(&tracks.of_thread, model->threads.count);

	AUTO(keyed_deinit) holder_table threads = list_threads(model, job->selection);
	assign_processes(&tracks, job, &threads);
	ARRAY_FOREACH(&threads, thread) {
		thread->track.process = *ARRAY_AT(&tracks.of_team, thread->track.team);
		thread->kin =
			id_mix(id_mix(0, key_pair(thread->track.process, thread->track.is_main)),
			       (uintptr_t)thread->track.name);
	}
	assign(&threads, job->options.reuse_threads, &tracks.threads);
	ARRAY_FOREACH(&threads, thread)
		tracks.of_thread.items[thread->key] = thread->index;
	make_ids_unique(&tracks, model);
	return tracks;
}

void tracks_deinit(struct tracks *tracks)
{
	free(tracks->threads.items);
	free(tracks->processes.items);
	free(tracks->of_thread.items);
	free(tracks->of_team.items);
	id_map_deinit(&tracks->uses);
}
