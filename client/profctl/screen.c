#include "client/profctl/screen.h"

#include "client/analysis/keyed.h"

void screen_init(struct screen *screen, bool json)
{
	screen->page = json ? page_for_json()
			    : page_for_text(open_memstream(&screen->text, &screen->length));
	if (!screen->page.out && !screen->page.root)
		exit_out_of_memory();
}

void screen_deinit(struct screen *screen)
{
	file_cleanup(&screen->page.out);
	page_deinit(&screen->page);
	free(screen->text);
}

int screen_print(struct screen *screen, struct error *err)
{
	if (!screen->page.out)
		return json_print_line(TAKE_PTR(screen->page.root), stdout, err);
	if (fflush(screen->page.out) != 0 || ferror(screen->page.out))
		return error_no_memory(err);
	fwrite(screen->text, 1, screen->length, stdout);
	return 0;
}
