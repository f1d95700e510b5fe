// Shows a URL in the user's browser. Anyone can read a program's arguments, so the browser is
// given a private file that redirects it. Under sudo it runs as the user who ran sudo.
#pragma once

#include "base/error.h"

// Zeroed, it has made no file.
struct browser {
	char *folder, *page;
};

// Starts $BROWSER, or else the desktop's opener, and does not wait for it.
int browser_open(struct browser *browser, const char *url, struct error *err);

// Deletes the file. Call it once the browser has come, or at the end.
void browser_deinit(struct browser *browser);
