// The images and files that were announced to a subscriber, who may therefore open them. An entry
// outlasts its image for a while, since the subscriber reads of the image later.
#pragma once

#include <stdbool.h>

#include "base/id_map.h"

struct ledger {
	struct id_map images; // to the file, and in the high half the second in which it expires
	struct id_map files;
	size_t sweep_count; // of images, at which the expired ones go
};

void ledger_deinit(struct ledger *ledger);

// `file` is 0 for an image that has none. Returns 0 or -ENOMEM.
int ledger_add(struct ledger *ledger, int32_t image, uint32_t file, int64_t now);
void ledger_retire(struct ledger *ledger, int32_t image, int64_t now);

bool ledger_find_image(const struct ledger *ledger, int32_t image, uint32_t *file_ret);
bool ledger_has_file(const struct ledger *ledger, uint32_t file);
