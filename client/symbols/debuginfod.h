// Fetches debug files from the servers in $DEBUGINFOD_URLS, through elfutils' client and its cache.
#pragma once

struct build_id;
struct debuginfod;

// Returns NULL if the client library is not installed.
struct debuginfod *debuginfod_create(void);
void debuginfod_destroy(struct debuginfod *debuginfod); // Accepts NULL.

// Returns a descriptor, or a negative errno.
int debuginfod_fetch(struct debuginfod *debuginfod, const struct build_id *id);
