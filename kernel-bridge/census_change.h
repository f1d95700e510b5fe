// How a back end changes the census and tells the daemon. It allocates teams, threads and images
// itself, as parts of larger structs of its own, and frees them once they are removed.
#pragma once

#include "base/macros.h"
#include "kernel-bridge/bridge_event.h"

struct slot_pool {
	uint32_t next;
	ARRAY(uint32_t) free; // with room for every slot, so that giving one back cannot fail
};

struct census_keeper {
	struct census census;
	struct bridge_sink sink; // without `deliver`, changes are silent
	int64_t now; // the time of the events being told
	uint64_t late;
	struct slot_pool team_slots, thread_slots;
	int32_t last_image_id;
};

// The three are zeroed, and outlive the keeper.
void census_init(struct census_keeper *keeper, uint32_t cpu_count, struct team *kernel,
		 struct thread *idle, struct thread *stranger);
void census_deinit(struct census_keeper *keeper); // Its teams and images have been removed.

// Moves to a record's time. Time never goes back: a late record is counted and told as of now.
static inline void census_advance(struct census_keeper *keeper, int64_t time)
{
	if (LIKELY(time >= keeper->now))
		keeper->now = time;
	else
		keeper->late++;
}

static inline void census_tell(struct census_keeper *keeper, struct bridge_event *event)
{
	event->time = keeper->now;
	if (LIKELY(keeper->sink.deliver))
		keeper->sink.deliver(keeper->sink.context, event);
}

#define CENSUS_TELL(keeper, kind, ...) \
	census_tell(keeper, &(struct bridge_event){ .type = BRIDGE_##kind, __VA_ARGS__ })

// Those that add return 0 or -ENOMEM, and set the slot or id.
int census_add_team(struct census_keeper *keeper, struct team *team, const struct team *creator);
// The team has no threads left. Afterwards its images are the caller's to free, then team_deinit().
void census_remove_team(struct census_keeper *keeper, struct team *team);
void team_deinit(struct team *team);

int census_add_thread(struct census_keeper *keeper, struct thread *thread, struct team *team);
void census_remove_thread(struct census_keeper *keeper, struct thread *thread);

// Returns the index of the first image that ends above `address`.
size_t team_image_index(const struct team *team, uint64_t address);
// The image overlaps no other.
int census_add_image(struct census_keeper *keeper, struct team *team, struct image *image);
void census_remove_image(struct census_keeper *keeper, struct team *team, size_t index);

// Returns the census's own copy, or NULL when out of memory.
const struct device *census_add_device(struct census_keeper *keeper, const char *name);
void census_clear_devices(struct census_keeper *keeper);
