// What the waits of the selected threads lead back to.
//
// The time of a wait is charged to what its waker did meanwhile. Where the waker was itself
// waiting for a thread, that part goes to this thread in turn, and so on. Only wake-ups make links,
// so a thread that merely ran at the same time is never charged.
#pragma once

#include "client/analysis/history.h"
#include "client/analysis/waits.h"

// The waits of one site, as wait_site() gives it.
struct site_causes {
	uint64_t key;
	// With the totals of `charges`, these add up to the time of the waits.
	int64_t interrupt_ns; // ended by a timer or a device
	int64_t open_ns; // was not seen to end
	int64_t unknown_ns; // the waker is not known, or events were lost
	int64_t skipped_ns; // not followed, to bound the work

	KEYED(struct charged_actor) actors;
	tally charges; // by index into the history's activities
	tally samples; // taken in that time, by key_pair(actor, stack)
	// Bytes that devices moved during waits for them, by key_pair(device, actor).
	tally traffic;
};

struct causes {
	struct observer observer;
	struct history history;
	struct wait_sites wait_sites;
	KEYED(struct site_causes) sites;
	uint64_t wait_count, steps_taken;
};

void causes_observe(struct causes *causes, struct pass *pass);
void causes_deinit(struct causes *causes);

// Returns NULL if no wait there was seen.
const struct site_causes *causes_at(const struct causes *causes, uint64_t site);

// What a culprit did while it was waited for.
struct doing {
	uint64_t key;
	int64_t total_ns;
	enum thread_state state; // ABSENT if not known; WOKEN also for a wake-up on its way
	uint32_t wait_object, stack; // when BLOCKED
	uint64_t count; // of all such waits of its own
	int64_t count_ns; // and their time
};

struct culprit {
	struct crowd crowd; // with the time charged to it
	uint64_t direct_waits; // that it ended itself
	uint64_t indirect_waits; // that others ended; of a crowd, counted for each member
	uint32_t through; // the actor that ended most of those
	KEYED(struct doing) doings; // ordered by time
	tally functions; // its samples, by call_path_innermost_own(); ordered by count
};

typedef ARRAY(struct culprit) culprit_list;

// Returns them ordered by time.
culprit_list causes_culprits(struct causes *causes, const struct site_causes *site);
void culprit_list_deinit(culprit_list *culprits);
