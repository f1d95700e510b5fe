#include "client/profctl/viewer.h"

#include <string.h>

#include "client/text/terminal.h"
#include "client/web/browser.h"
#include "client/web/loopback.h"

struct served {
	const struct export_viewer *viewer;
	struct evbuffer_file_segment *contents;
	struct scratch redirect;
};

static void served_deinit(struct served *served)
{
	if (served->contents)
		evbuffer_file_segment_free(served->contents);
	scratch_deinit(&served->redirect);
}

static void handle(void *context, struct evhttp_request *request, const char *path)
{
	struct served *served = context;
	if (strcmp(path + 1, served->viewer->file_name) != 0)
		loopback_refuse(request, HTTP_NOTFOUND, "there is no such file");
	else if (evbuffer_add_file_segment(evhttp_request_get_output_buffer(request),
					   served->contents, 0, -1) < 0)
		loopback_refuse(request, HTTP_INTERNAL, "cannot read the export");
	else
		loopback_reply(request, HTTP_OK, served->viewer->content_type);
}

static int show_page(struct served *served, const struct loopback *loopback, struct error *err)
{
	const struct export_viewer *viewer = served->viewer;
	char file_url[256], page_url[1024];
	snprintf(file_url, sizeof(file_url), "%s%s", loopback_url(loopback), viewer->file_name);
	AUTO_FREE char *encoded = evhttp_uriencode(file_url, -1, false);
	if (!encoded)
		return error_no_memory(err);
	snprintf(page_url, sizeof(page_url), "%s%s%s", viewer->origin, viewer->page,
		 viewer->encodes_url ? encoded : file_url);
	printf("%s\n", page_url);
	fflush(stdout);
	if (browser_open(page_url, &served->redirect, err) < 0)
		terminal_line(stderr, "profctl: %.*s; open the URL yourself",
			      (int)strcspn(err->message, "\n"), err->message);
	terminal_line(stderr, "The page fetches the export from this machine. Ctrl-C ends.");
	return 0;
}

int viewer_serve(const struct export_viewer *viewer, int fd, struct error *err)
{
	AUTO(event_base_cleanup) struct event_base *base = event_base_new();
	AUTO(served_deinit)
	struct served served = { viewer, evbuffer_file_segment_new(fd, 0, -1, 0) };
	if (!base || !served.contents)
		return error_no_memory(err);
	struct loopback_options options = {
		.port = viewer->port,
		.viewer_origin = viewer->origin,
		.handle = handle,
		.context = &served,
	};
	AUTO(loopback_cleanup) struct loopback *loopback = NULL;
	int result = loopback_open(base, &options, &loopback, err);
	if (result == -EADDRINUSE)
		return error_set(err, result,
				 "port %d is taken, and %s fetches from no other\n"
				 "  end what listens there, or write a file with -o and open that",
				 viewer->port, viewer->origin);
	return result ?: show_page(&served, loopback, err) ?: loopback_run(base, err);
}
