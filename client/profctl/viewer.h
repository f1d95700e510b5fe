// Hands an export to its viewer: a site whose page fetches the file from this machine.
#pragma once

#include "client/export/export.h"

// Prints the page's URL, opens it in the browser, and serves `fd` until a signal asks to end.
int viewer_serve(const struct export_viewer *viewer, int fd, struct error *err);
