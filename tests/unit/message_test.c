#include "protocol/message.h"

#include "protocol/message_scan.h"
#include "tests/unit/random.h"
#include "tests/unit/unit.h"

struct fixture {
	struct message_writer writer;
	struct message message;
	struct error err;
};

static int create_fixture(void **state)
{
	struct fixture *fixture = *state = calloc(1, sizeof(*fixture));
	message_writer_init(&fixture->writer);
	return 0;
}

static int destroy_fixture(void **state)
{
	struct fixture *fixture = *state;
	message_deinit(&fixture->message);
	message_writer_deinit(&fixture->writer);
	free(fixture);
	return 0;
}

static int read_options(struct fixture *fixture, struct profilerd_options *options)
{
	const msgpack_sbuffer *bytes = &fixture->writer.buffer;
	return message_parse(&fixture->message, bytes->data, bytes->size, &fixture->err)
		       ?: message_get_struct(&fixture->message, options_fields, options,
					     &fixture->err);
}

static void options_survive_the_trip_and_absent_ones_keep_their_defaults(void **state)
{
	struct fixture *fixture = *state;
	const int32_t pids[] = { 1, INT32_MAX };
	struct profilerd_options sent = { .flags = UINT32_MAX,
					  .buffer_size = GIB << 8,
					  .pids = pids,
					  .pid_count = 2,
					  .name = "é" };
	message_put_struct(message_begin_map(&fixture->writer), options_fields, &sent, true);

	struct profilerd_options got = { .interval_us = 1000 };
	assert_int_equal(read_options(fixture, &got), 0);
	assert_int_equal(got.flags, UINT32_MAX);
	assert_int_equal(got.buffer_size, GIB << 8);
	assert_int_equal(got.pid_count, 2);
	assert_memory_equal(got.pids, pids, sizeof(pids));
	assert_string_equal(got.name, "é");
	assert_int_equal(got.interval_us, 1000);
	assert_null(got.cgroup);
}

static void a_number_too_large_for_its_field_is_refused_by_name(void **state)
{
	struct fixture *fixture = *state;
	message_put_uint(message_begin_map(&fixture->writer), "interval", (uint64_t)1 << 32);

	assert_int_equal(read_options(fixture, &(struct profilerd_options){ 0 }), -EINVAL);
	assert_non_null(strstr(fixture->err.message, "'interval'"));
}

static int scan(const char *bytes, size_t size)
{
	return message_scan(&(struct message_scan){ 0 }, bytes, size, MIB, &(struct error){ 0 });
}

static void five_bytes_that_claim_gigabytes_are_refused_at_once(void **state)
{
	for (const char *first = "\xc6\xc9\xdb\xdd\xdf"; *first; first++)
		assert_int_equal(scan((char[]){ *first, '\xff', '\xff', '\xff', '\xff' }, 5),
				 -EDQUOT);
}

static void nesting_stops_at_the_limit(void **state)
{
	const char nested[] = "\x91\x91\x91\x91\x91\x91\x91\x91\x91\x01";
	assert_int_equal(scan(nested + 1, 9), 0);
	assert_int_equal(scan(nested, 10), -EDQUOT);
}

static void pack_random_value(msgpack_packer *packer, struct random *random, int depth)
{
	static const char filler[70000];
	size_t length = random_below(random, sizeof(filler)) >> random_below(random, 18);
	size_t count = random_below(random, 20);
	uint64_t number = random_next(random) >> random_below(random, 64);
	switch (random_below(random, depth < 3 ? 10 : 8)) {
	case 0:
		msgpack_pack_nil(packer);
		return;
	case 1:
		msgpack_pack_uint64(packer, number);
		return;
	case 2:
		msgpack_pack_int64(packer, (int64_t)~number);
		return;
	case 3:
		msgpack_pack_float(packer, 1);
		return;
	case 4:
		msgpack_pack_double(packer, 1);
		return;
	case 5:
		msgpack_pack_str_with_body(packer, filler, length);
		return;
	case 6:
		msgpack_pack_bin_with_body(packer, filler, length);
		return;
	case 7:
		msgpack_pack_ext_with_body(packer, filler, length, 1);
		return;
	case 8:
		msgpack_pack_array(packer, count);
		break;
	default:
		msgpack_pack_map(packer, count);
		count *= 2;
	}
	while (count--)
		pack_random_value(packer, random, depth + 1);
}

static void the_scan_ends_where_msgpack_c_ended_the_value_however_it_arrives(void **state)
{
	struct fixture *fixture = *state;
	struct random random = random_seeded();
	for (int round = 0; round < 2000; round++) {
		msgpack_sbuffer *bytes = &fixture->writer.buffer;
		msgpack_sbuffer_clear(bytes);
		pack_random_value(&fixture->writer.packer, &random, 0);
		size_t size = bytes->size;
		msgpack_pack_nil(&fixture->writer.packer);

		struct message_scan progress = { 0 };
		for (size_t have = 0; have < size; have += 1 + random_below(&random, size - have))
			assert_int_equal(
				message_scan(&progress, bytes->data, have, GIB, &fixture->err),
				-EAGAIN);
		assert_int_equal(
			message_scan(&progress, bytes->data, bytes->size, GIB, &fixture->err), 0);
		assert_int_equal(progress.size, size);
	}
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, create_fixture, destroy_fixture)

int main(void)
{
	const struct CMUnitTest tests[] = {
		TEST(options_survive_the_trip_and_absent_ones_keep_their_defaults),
		TEST(a_number_too_large_for_its_field_is_refused_by_name),
		TEST(five_bytes_that_claim_gigabytes_are_refused_at_once),
		TEST(nesting_stops_at_the_limit),
		TEST(the_scan_ends_where_msgpack_c_ended_the_value_however_it_arrives),
	};
	return cmocka_run_group_tests(tests, NULL, NULL);
}
