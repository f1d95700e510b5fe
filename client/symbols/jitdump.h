// Follows a jitdump file, in which a JIT compiler records each function that it loads or moves,
// with the time. Names stay in the file.
#pragma once

#include "client/symbols/answer.h"
#include "client/symbols/code_history.h"

#define JITDUMP_SIZE_MAX UINT32_MAX // what lies beyond is not read

struct jitdump {
	int fd;
	struct code_history history;
	uint64_t read_size; // 0 until the header has been read
	bool has_our_clock;
};

// Takes `fd` over.
void jitdump_init(struct jitdump *dump, int fd);
void jitdump_deinit(struct jitdump *dump);

// Reads the new records. Those whose own time is of no use count from `now`. Returns whether there
// were any.
bool jitdump_read(struct jitdump *dump, int64_t now);

// Returns whether it named the address. `until_ret` is as for code_history_find().
bool jitdump_lookup(const struct jitdump *dump, uint64_t address, int64_t time,
		    struct answer *answer, int64_t *until_ret);
