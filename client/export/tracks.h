// Gives the selected threads and their processes the tracks of a timeline. A track lasts through
// every exec, and has the latest name. No two tracks have the same id: one that the system used
// again gets a multiple of 10,000,000 added.
#pragma once

#include "client/export/export.h"

struct track {
	const char *name;
	int32_t id; // a tid or a pid
	int64_t start_time, end_time; // of its first and its last holder
	uint32_t process; // of a thread's track: the track of its process
	uint32_t team; // of a process's track: the latest program of its first holder
	bool is_main; // of a thread's track
};

typedef ARRAY(struct track) track_list;

// Track 0 of each kind is for whatever is not selected, or is no real thread.
struct tracks {
	track_list threads, processes;
	ARRAY(uint32_t) of_thread; // by the model's thread
	ARRAY(uint32_t) of_team;
	struct id_map uses; // of each id
	int32_t spare_id;
};

struct tracks tracks_of(const struct export_job *job);
void tracks_deinit(struct tracks *tracks);

// Returns an id that no track has.
int32_t tracks_spare_id(struct tracks *tracks);
