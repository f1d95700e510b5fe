#include "client/store/scan.h"

int recording_scan(struct recording *recording, struct pass *pass, struct error *err)
{
	struct read_request request = {
		.since = pass->selection->since,
		.until = pass->selection->until,
		.events = pass_event_sets(pass),
	};
	AUTO(recording_reader_cleanup) struct recording_reader *reader = NULL;
	int result = recording_reader_open(recording, &request, &reader, err);
	if (result < 0)
		return result;

	struct event_batch batch;
	while ((result = recording_read(reader, &batch, err)) > 0)
		pass_feed(pass, &batch);
	if (result == 0)
		pass_finish(pass, request.until);
	return result;
}
