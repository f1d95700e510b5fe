#include "client/web/assets.h"

#include <string.h>

const struct asset assets[] = {
#include "web_assets.inc"
	{ NULL },
};

const struct asset *asset_find(const char *name)
{
	const struct asset *asset = assets;
	while (asset->name && strcmp(asset->name, name) != 0)
		asset++;
	return asset->name ? asset : NULL;
}

const char *asset_content_type(const struct asset *asset)
{
	const char *ending = strrchr(asset->name, '.');
	if (strcmp(ending, ".js") == 0)
		return "text/javascript; charset=utf-8";
	return strcmp(ending, ".css") == 0 ? "text/css; charset=utf-8" : "text/html; charset=utf-8";
}
