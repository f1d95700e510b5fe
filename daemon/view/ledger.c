#include "daemon/view/ledger.h"

#include <errno.h>

#include "base/cleanup.h"
#include "base/clock.h"

#define KEEP_S 20
#define NEVER UINT32_MAX
#define FIRST_SWEEP_COUNT 1024

void ledger_deinit(struct ledger *ledger)
{
	id_map_deinit(&ledger->images);
	id_map_deinit(&ledger->files);
}

static int store(struct ledger *ledger, uint64_t image, uint32_t file, uint64_t expiry_s)
{
	return id_map_set_number(&ledger->images, image, expiry_s << 32 | file)
		       ?: id_map_set_number(&ledger->files, file, 1);
}

static int sweep(struct ledger *ledger, int64_t now)
{
	AUTO(ledger_deinit) struct ledger old = TAKE(*ledger, (struct ledger){ 0 });
	ID_MAP_FOREACH(&old.images, entry) {
		int64_t expiry_s = (int64_t)(entry->number >> 32);
		if (expiry_s > now / NS_PER_S &&
		    store(ledger, entry->id, (uint32_t)entry->number, expiry_s) < 0)
			return -ENOMEM;
	}
	ledger->sweep_count = ledger->images.count * 3 / 2 + FIRST_SWEEP_COUNT;
	return 0;
}

int ledger_add(struct ledger *ledger, int32_t image, uint32_t file, int64_t now)
{
	if (ledger->images.count >= ledger->sweep_count && sweep(ledger, now) < 0)
		return -ENOMEM;
	return store(ledger, (uint32_t)image, file, NEVER);
}

void ledger_retire(struct ledger *ledger, int32_t image, int64_t now)
{
	uint32_t file;
	if (ledger_find_image(ledger, image, &file))
		id_map_probe(&ledger->images, (uint32_t)image)->number =
			(uint64_t)(now / NS_PER_S + KEEP_S) << 32 | file;
}

bool ledger_find_image(const struct ledger *ledger, int32_t image, uint32_t *file_ret)
{
	uint64_t entry = id_map_get_number(&ledger->images, (uint32_t)image);
	*file_ret = (uint32_t)entry;
	return entry != 0;
}

bool ledger_has_file(const struct ledger *ledger, uint32_t file)
{
	return file && id_map_get_number(&ledger->files, file);
}
