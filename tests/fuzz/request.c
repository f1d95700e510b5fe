// What the daemon does with bytes from a client: scan, parse, make a subscription and describe it.
#include <assert.h>

#include "base/cleanup.h"
#include "daemon/subscription.h"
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
	const struct config config = { .max_request_pids = 64,
				       .max_ring_size = MIB,
				       .default_ring_size = MIB,
				       .max_stack_depth = 4096 };
	struct subscription *subscription;
	if (message_parse(&message, bytes, at_once.size, &err) < 0 ||
	    subscription_create(&subscription, &message, &(struct caller){ 0 }, &config, &err) < 0)
		return 0;

	AUTO(message_writer_deinit) struct message_writer writer;
	message_writer_init(&writer);
	subscription_describe(subscription, message_begin_map(&writer));
	subscription_destroy(subscription);
	return 0;
}
