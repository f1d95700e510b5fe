// Compresses chunks, writes them and expires old ones, on a thread of its own: a disk that stalls
// must not stall whoever drains the ring.
#pragma once

#include "client/store/columns.h"
#include "client/store/database.h"
#include "client/store/writer.h"

struct pending_chunk {
	struct chunk index; // The store fills in the ids, and the blocks in `contents`.
	bool begins_segment;
	byte_buffer blocks[BLOCK_KIND_COUNT];
	// For database_write_facts(). Without it, the chunk is committed with the next.
	struct model *facts;
	struct pending_chunk *next;
};

void pending_chunk_destroy(struct pending_chunk *chunk);
DEFINE_CLEANUP(pending_chunk_cleanup, struct pending_chunk *, pending_chunk_destroy)

struct chunk_store;

// `earlier` gets the facts of a file that is continued, and in its info the time of its end.
int chunk_store_open(const char *path, const struct writer_options *options, struct model *earlier,
		     struct chunk_store **store_ret, struct error *err);

// Takes over the chunk. Waits only when many are queued. Reports the failure of an earlier one.
int chunk_store_put(struct chunk_store *store, struct pending_chunk *chunk, struct error *err);

// Waits until the queue has been written.
int chunk_store_wait(struct chunk_store *store, struct error *err);

// Writes the queue, then `facts` unless that is NULL, and leaves one whole file. Frees the store.
int chunk_store_close(struct chunk_store *store, struct model *facts, struct error *err);

struct writer_progress chunk_store_progress(struct chunk_store *store);
