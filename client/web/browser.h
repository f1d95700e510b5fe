// Shows a URL in the user's browser. Anyone can read a program's arguments, so the browser is
// given a private file that redirects it. Under sudo it runs as the user who ran sudo.
#pragma once

#include "client/store/scratch.h"

// Starts $BROWSER, or else the desktop's opener, and does not wait for it. `page` is zeroed, and
// gets the file: release it once the browser has come, or at the end.
int browser_open(const char *url, struct scratch *page, struct error *err);
