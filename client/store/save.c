#include "client/store/save.h"

#include "client/model/event_list.h"
#include "client/model/model_copy.h"
#include "client/store/writer.h"

struct saver {
	struct selection selection;
	struct model_copy copy;
	ARRAY(bool) selected; // by thread; empty if all are
	struct id_map selected_pids;
	ARRAY(uint32_t) stand_ins; // by CPU
	struct event_list events;
};

static void saver_deinit(struct saver *saver)
{
	model_copy_deinit(&saver->copy);
	model_destroy(saver->copy.to);
	free(saver->selected.items);
	id_map_deinit(&saver->selected_pids);
	free(saver->stand_ins.items);
	event_list_deinit(&saver->events);
}

static int select_threads(struct saver *saver)
{
	const struct model *model = saver->copy.from;
	if (!selection_limits_threads(&saver->selection))
		return 0;
	if (ARRAY_RESERVE(&saver->selected, model->threads.count) < 0 ||
	    ARRAY_RESERVE(&saver->stand_ins, model->info.cpus) < 0)
		return -ENOMEM;
	saver->selected.count = model->threads.count;
	for (uint32_t id = 1; id < model->threads.count; id++) {
		const struct thread *thread = &model->threads.items[id];
		saver->selected.items[id] = thread_is_idle(thread) ||
					    (!thread_is_stand_in(thread) &&
					     selection_has_thread(&saver->selection, model, id));
		if (saver->selected.items[id] &&
		    id_map_set_number(&saver->selected_pids, (uint32_t)thread->pid, 1) < 0)
			return -ENOMEM;
	}
	return 0;
}

static bool is_foreign(const struct saver *saver, uint32_t thread)
{
	return saver->selected.count && thread && !saver->selected.items[thread];
}

static bool has_process(const struct saver *saver, int32_t pid)
{
	return !saver->selected.count || id_map_get_number(&saver->selected_pids, (uint32_t)pid);
}

static uint32_t stand_in(struct saver *saver, uint16_t cpu)
{
	uint32_t *id = &saver->stand_ins.items[cpu];
	if (!*id) {
		char name[32];
		snprintf(name, sizeof(name), "outside thread %u", cpu);
		struct thread thread = { .tid = PROFILERD_OUTSIDE_THREAD(cpu),
					 .start_time = saver->selection.since,
					 .end_time = TIME_NEVER,
					 .name = name };
		*id = model_put_thread(saver->copy.to, thread);
	}
	return *id;
}

static void save_event(struct saver *saver, struct event event)
{
	uint32_t *partner = event.kind == EVENT_SWITCH	 ? &event.switched.previous
			    : event.kind == EVENT_WAKEUP ? &event.wakeup.waker
							 : NULL;
	bool foreign = is_foreign(saver, event.thread);
	bool foreign_partner = partner && is_foreign(saver, *partner);
	if (foreign && (event.kind != EVENT_SWITCH || foreign_partner))
		return;
	if (event.kind == EVENT_TASK_SNAPSHOT &&
	    !has_process(saver, saver->copy.from->teams.items[event.task.team].pid))
		return;
	if (foreign)
		event.thread = 0;
	if (foreign_partner)
		*partner = 0;
	if (foreign_partner && event.kind == EVENT_SWITCH) {
		event.state = B_THREAD_READY;
		event.switched.wait_object = 0;
	}

	struct io_request io;
	model_copy_event(&saver->copy, &event, &io);
	if (foreign)
		event.thread = stand_in(saver, event.cpu);
	if (foreign_partner)
		*partner = stand_in(saver, event.cpu);
	event_list_add_copy(&saver->events, event);
}

// Rows get no end that lies beyond the range, and no arguments that were not asked for.
static void trim_rows(struct saver *saver, size_t first_team, size_t first_thread)
{
	struct model *model = saver->copy.to;
	for (size_t id = first_team; id < model->teams.count; id++) {
		struct team *team = &model->teams.items[id];
		if (!has_process(saver, team->pid))
			team->args = model_intern_string(model, "");
		if (team->end_time > saver->selection.until) {
			team->end_time = TIME_NEVER;
			team->exit_code = -1;
			team->signal = 0;
		}
	}
	for (size_t id = first_thread; id < model->threads.count; id++)
		if (model->threads.items[id].end_time > saver->selection.until)
			model->threads.items[id].end_time = TIME_NEVER;
}

static int save_events(struct saver *saver, struct recording_reader *reader,
		       struct recording_writer *writer, struct error *err)
{
	struct model *model = saver->copy.to;
	struct event_batch batch;
	int result;
	while ((result = recording_read(reader, &batch, err)) > 0) {
		size_t teams = model->teams.count, threads = model->threads.count;
		event_list_clear(&saver->events);
		for (size_t i = 0; i < batch.count; i++)
			save_event(saver, batch.events[i]);
		if (saver->events.out_of_memory || model->out_of_memory)
			return error_no_memory(err);
		trim_rows(saver, teams, threads);
		batch = event_list_batch(&saver->events, batch.time);
		if ((result = recording_writer_add(writer, &batch, err)) < 0)
			break;
	}
	return result;
}

// A loss is reported after its end, which can be beyond the range.
static void save_late_losses(struct saver *saver)
{
	const struct model *from = saver->copy.from;
	int64_t until = saver->selection.until;
	for (size_t id = 1; id < from->losses.count; id++) {
		struct loss loss = from->losses.items[id];
		if (loss.time > until && loss.start_time < until) {
			loss.time = until;
			loss.end_time = MIN(loss.end_time, until);
			model_add_loss(saver->copy.to, loss);
		}
	}
}

int recording_save(struct recording *recording, const struct selection *selection, const char *path,
		   struct error *err)
{
	const struct model *from = recording_model(recording);
	AUTO(saver_deinit) struct saver saver = { *selection, { from, model_create() } };
	struct model *model = saver.copy.to;
	saver.selection.since = MAX(selection->since, from->info.start_time);
	saver.selection.until = MIN(selection->until, from->info.end_time);

	struct read_request request = { saver.selection.since, saver.selection.until, EVENTS_ALL };
	AUTO(recording_reader_cleanup) struct recording_reader *reader = NULL;
	int result = recording_reader_open(recording, &request, &reader, err);
	if (result < 0)
		return result;
	if (!model || select_threads(&saver) < 0)
		return error_no_memory(err);
	model_copy_info(&saver.copy);
	model->info.start_time = request.since;
	model->info.end_time = request.until;
	if (request.since > from->info.start_time || request.until < from->info.end_time)
		model->info.recorder_cpu_ns = 0;

	AUTO(recording_writer_cleanup) struct recording_writer *writer = NULL;
	result = recording_writer_create(path, NULL, &writer, err)
			 ?: recording_writer_begin(writer, model, NULL, err)
			 ?: save_events(&saver, reader, writer, err);
	if (result < 0)
		return result;
	save_late_losses(&saver);
	return recording_writer_finish(writer, err);
}
