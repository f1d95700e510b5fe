#include "client/fleet/courier.h"

#include "base/cleanup.h"
#include "base/clock.h"
#include "base/thread.h"
#include "client/text/terminal.h"

#define FINAL_PAUSE_NS NS_PER_S

// Sends the oldest batches as one shipment. Returns how many remain, or a negative errno.
static int send_oldest(struct courier *courier, struct error *err)
{
	AUTO(array_cleanup) spool_listing listing = spool_list(courier->spool);
	AUTO(shipment_deinit) struct shipment shipment = { 0 };
	size_t taken = 0;
	for (; taken < listing.count && shipment_size(&shipment) < SHIPMENT_SIZE_WANTED; taken++) {
		const struct spool_entry *entry = &listing.items[taken];
		int result = spool_read(courier->spool, entry, &shipment);
		if (result < 0 && result != -EBADMSG)
			return error_system(err, result, "cannot read %s/%s", courier->spool->path,
					    entry->name);
		if (result < 0 && spool_remove(courier->spool, entry))
			terminal_line(stderr, "profctl: dropped %s/%s, which is damaged",
				      courier->spool->path, entry->name);
	}
	int result = sender_send(courier->sender, &shipment, err);
	for (size_t i = 0; result == 0 && i < taken; i++)
		spool_remove(courier->spool, &listing.items[i]);
	return result ?: (int)(listing.count - taken);
}

// The lock is held. Returns false once the time has come.
static bool wait_until(struct courier *courier, int64_t wall_ns)
{
	struct timespec time = { wall_ns / NS_PER_S, wall_ns % NS_PER_S };
	return pthread_cond_timedwait(&courier->changed, &courier->lock, &time) == 0;
}

// The lock is held. Returns whether to go on.
static bool await_turn(struct courier *courier, bool was_finishing)
{
	if (courier->result >= 0) {
		while (!courier->result && !courier->has_news && !courier->is_finishing)
			pthread_cond_wait(&courier->changed, &courier->lock);
		return courier->result || !was_finishing;
	}
	if (courier->sender->server->gives_up || (was_finishing && courier->result != -EAGAIN))
		return false;
	sender_complain(courier->sender, &courier->error);
	int64_t end = clock_read_ns(CLOCK_REALTIME) +
		      (was_finishing ? FINAL_PAUSE_NS : sender_pause_ns(courier->sender));
	while (courier->is_finishing == was_finishing && wait_until(courier, end))
		continue;
	return !courier->sender->server->gives_up;
}

static void *run_courier(void *argument)
{
	struct courier *courier = argument;
	bool was_finishing;
	pthread_mutex_lock(&courier->lock);
	do {
		was_finishing = courier->is_finishing;
		courier->has_news = false;
		pthread_mutex_unlock(&courier->lock);
		int result = send_oldest(courier, &courier->error);
		pthread_mutex_lock(&courier->lock);
		courier->result = result;
	} while (await_turn(courier, was_finishing));
	courier->has_finished = true;
	pthread_cond_broadcast(&courier->changed);
	pthread_mutex_unlock(&courier->lock);
	return NULL;
}

int courier_start(struct courier *courier, struct error *err)
{
	pthread_mutex_init(&courier->lock, NULL);
	pthread_cond_init(&courier->changed, NULL);
	return thread_start(&courier->thread, "courier", run_courier, courier, err);
}

void courier_notify(struct courier *courier)
{
	pthread_mutex_lock(&courier->lock);
	courier->has_news = true;
	pthread_cond_broadcast(&courier->changed);
	pthread_mutex_unlock(&courier->lock);
}

int courier_finish(struct courier *courier, int64_t patience_ns, struct error *err)
{
	int64_t end = clock_read_ns(CLOCK_REALTIME) + patience_ns;
	pthread_mutex_lock(&courier->lock);
	courier->is_finishing = true;
	pthread_cond_broadcast(&courier->changed);
	while (!courier->has_finished && wait_until(courier, end))
		continue;
	courier->sender->server->gives_up = true;
	pthread_mutex_unlock(&courier->lock);
	pthread_join(courier->thread, NULL);
	if (courier->result == 0)
		return 0;
	AUTO(array_cleanup) spool_listing left = spool_list(courier->spool);
	return error_set(err, -EIO, "%s\n  %zu batch%s in %s, for the next live push to send",
			 courier->error.message, left.count, left.count == 1 ? " waits" : "es wait",
			 courier->spool->path);
}
