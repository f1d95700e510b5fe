#include "client/report/view.h"

const char *const report_view_names[] = { "overview", "cpu", "offcpu", "wall",
					  "sched",    "io",  "procs",  NULL };
const char *const report_order_names[] = { "self", "total", NULL };

int report_write(struct recording *recording, const struct selection *selection,
		 const struct report_options *options, struct page *page, struct error *err)
{
	AUTO(view_deinit) struct view view = view_of(recording, selection, options, page);
	page_text(page, NULL, "view", report_view_names[options->view]);
	switch (options->view) {
	case VIEW_CPU:
		return profile_view_write(&view, PROFILE_CPU, err);
	case VIEW_OFFCPU:
		return profile_view_write(&view, PROFILE_OFFCPU, err);
	case VIEW_WALL:
		return profile_view_write(&view, PROFILE_WALL, err);
	case VIEW_SCHED:
		return sched_view_write(&view, err);
	case VIEW_IO:
		return io_view_write(&view, err);
	case VIEW_PROCS:
		return procs_view_write(&view, err);
	default:
		return overview_write(&view, err);
	}
}
