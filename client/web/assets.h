// The files of client/web/page/, which mk/web.mk embeds.
#pragma once

#include <stddef.h>

struct asset {
	const char *name; // NULL ends the list
	const char *text;
};

extern const struct asset assets[];

const struct asset *asset_find(const char *name); // or NULL
const char *asset_content_type(const struct asset *asset);
