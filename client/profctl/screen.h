// Where report, why and diff put their screen: on stdout, as text or JSON, and only once it is
// whole.
#pragma once

#include "client/report/page.h"

struct screen {
	struct page page;
	char *text;
	size_t length;
};

void screen_init(struct screen *screen, bool json);
void screen_deinit(struct screen *screen);
int screen_print(struct screen *screen, struct error *err);
