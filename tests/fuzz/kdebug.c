// kdebug records and findings, through the decoder. Each takes a few bytes of the input, drawn from
// small sets of ids and values, so that records refer to one another. Text goes in as it is.
#include <assert.h>

#include "base/cursor.h"
#include "kernel-bridge/darwin/decoder.h"

static const uint32_t ids[] = {
	// clang-format off
	KD_INTERRUPT | KD_START, KD_SWITCH, KD_DISPATCH, KD_MADE_RUNNABLE, KD_IDLE | KD_START, KD_WAIT,
	KD_PROCESS_EXIT | KD_START, KD_NEW_THREAD, KD_EXEC, KD_THREAD_GONE, KD_STRING,
	KD_STRING | KD_START, KD_NEW_THREAD_NAME, KD_EXEC_NAME, KD_THREAD_NAME | KD_START,
	KD_EVENTS_LOST, KD_IMAGE_MAPPED, KD_IMAGE_FILE, KD_IMAGE_UNMAPPED, KD_SHARED_CACHE,
	KD_SAMPLE | KD_START, KD_SAMPLE | KD_END, KD_THREAD_INFO, KD_SWITCHED_TO, KD_THREAD_HOLDS,
	KD_THREAD_TIMES, KD_KERNEL_FRAMES, KD_USER_FRAMES, KD_KERNEL_STACK, KD_USER_STACK,
	KD_TASK_VALUES, KD_WAIT_SAMPLE, 0x03020000, 0x03020004, 0x040c04b5, 0x010c007d,
	// clang-format on
};

static uint64_t take_value(struct cursor *input)
{
	uint64_t byte = cursor_uint(input, 1);
	return byte < 0x80    ? byte % 32
	       : byte < 0xc0  ? (uint64_t)1 << byte % 64
	       : byte == 0xff ? cursor_uint(input, 8)
			      : -(byte % 64);
}

static void check_event(void *context, const struct bridge_event *event)
{
	int64_t *time = context;
	assert(event->time >= *time && event->cpu < 2);
	*time = event->time;
	if (event->type == BRIDGE_SAMPLE || event->type == BRIDGE_BLOCKED_STACK)
		assert(event->stack->kernel_frames <= event->stack->frame_count);
	if (event->type == BRIDGE_SWITCH && event->previous->state == B_THREAD_WAITING)
		assert(event->previous->wait_object->key);
	for (size_t i = 0; event->type == BRIDGE_IMAGE_ADDED && i < event->team->images.count;
	     i++) {
		struct image *const *image = &event->team->images.items[i];
		assert(image[0]->start < image[0]->end &&
		       (!i || image[-1]->end <= image[0]->start));
	}
}

static void take_finding(struct kd_parser *parser, struct cursor *input)
{
	enum kd_finding_type type = cursor_uint(input, 1) % KD_FINDING_TYPES;
	uint64_t words[sizeof(struct kd_region) / 8] = { 0 };
	for (size_t i = 0; i < 8; i++)
		words[i] = take_value(input);
	if (words[7] == 31)
		memset(&words[7], '/', sizeof(words) - 7 * 8);
	kd_parser_take_finding(parser, type, words, sizeof(words));
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	static struct kd_decoder decoder;
	int64_t time = 0;
	struct kd_decoder_config config = {
		{ check_event, &time }, { 125, 3 }, 2, 12, 6, size % 2
	};
	if (kd_decoder_init(&decoder, &config) < 0)
		abort();
	kd_decoder_want(&decoder,
			&(struct bridge_demand){ PROFILERD_ALL_EVENTS, PROFILERD_ALL_EVENTS,
						 NS_PER_MS, NS_PER_MS });
	struct kd_record record = { 0 };
	for (struct cursor input = cursor_over(data, size); input.left;) {
		size_t choice = cursor_uint(&input, 1) % (ARRAY_SIZE(ids) + 4);
		if (choice > ARRAY_SIZE(ids)) {
			take_finding(&decoder.parser, &input);
			continue;
		}
		record.id = choice < ARRAY_SIZE(ids) ? ids[choice] : cursor_uint(&input, 4);
		record.ticks += take_value(&input);
		uint64_t place = cursor_uint(&input, 1);
		record.tid = place % 8;
		record.cpu = place / 8 % 3;
		for (size_t i = 0; i < ARRAY_SIZE(record.args); i++)
			record.args[i] = take_value(&input);
		kd_parser_take(&decoder.parser, &record, 1);
		if (place > 0xe0)
			kd_decoder_sync(&decoder, 1);
		kd_decoder_tell(&decoder, SIZE_MAX);
	}
	kd_decoder_sync(&decoder, KD_END_OF_FILE);
	kd_decoder_tell(&decoder, SIZE_MAX);
	kd_decoder_deinit(&decoder);
	return 0;
}
