// Keeps batches on disk until they are delivered. Each is a file that stands alone, and sending one
// twice does no harm, so threads and processes can share a spool without a lock.
#pragma once

#include "base/error.h"
#include "client/fleet/batch.h"

struct spool {
	char *path;
	int fd;
	int64_t max_bytes;
};

struct spool_entry {
	char name[80];
	int64_t size;
};

typedef ARRAY(struct spool_entry) spool_listing;

// Takes over `path`, also when it fails, and creates the folder.
int spool_open(struct spool *spool, char *path, int64_t max_bytes, struct error *err);
void spool_close(struct spool *spool); // Accepts a zeroed one.

// Drops the oldest batches to make room, and has this one report them. Returns how many.
int spool_add(const struct spool *spool, const struct origin *origin, struct batch *batch,
	      struct error *err);

spool_listing spool_list(const struct spool *spool); // oldest first

// Appends to `shipment`. Returns -EBADMSG if the file is gone or damaged; other failures can pass.
int spool_read(const struct spool *spool, const struct spool_entry *entry,
	       struct shipment *shipment);
bool spool_remove(const struct spool *spool, const struct spool_entry *entry);
