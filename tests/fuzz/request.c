// What the daemon does with bytes from a client: scan, parse, and read the options.
#include <assert.h>

#include "base/cleanup.h"
#include "protocol/message.h"
#include "protocol/message_scan.h"

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size)
{
	struct error err;
	struct message_scan at_once = { 0 }, trickled = { 0 };
	int result = message_scan(&at_once, bytes, size, MIB, &err);
	int trickled_result = -EAGAIN;
	for (size_t have = 0; have <= size && trickled_result == -EAGAIN; have++)
		trickled_result = message_scan(&trickled, bytes, have, MIB, &err);
	assert(result == trickled_result && at_once.size == trickled.size);
	if (result < 0)
		return 0;

	AUTO(message_deinit) struct message message = { 0 };
	struct profilerd_options options = { 0 };
	if (message_parse(&message, bytes, at_once.size, &err) < 0 ||
	    message_get_struct(&message, options_fields, &options, &err) < 0)
		return 0;

	// Writing them back reads every string and pid.
	AUTO(message_writer_deinit) struct message_writer writer;
	message_writer_init(&writer);
	message_put_struct(message_begin_map(&writer), options_fields, &options, false);
	return 0;
}
