// Reads any bytes as a block of rows and a block of events. What is accepted must be safe to use.
#include <assert.h>

#include "client/model/model_copy.h"
#include "client/model/present.h"
#include "client/model/stack_text.h"
#include "client/store/event_codec.h"
#include "client/store/row_codec.h"

// The input gives each column as a byte of length and its bytes, so most layouts are valid.
static void lay_out(struct cursor *input, byte_buffer *block)
{
	AUTO(column_writer_deinit) struct column_writer writer = { 0 };
	for (size_t count = cursor_uint(input, 1) % 64; count--;) {
		byte_buffer *column = &writer.columns[cursor_uint(input, 1) % COLUMNS_MAX];
		for (size_t length = cursor_uint(input, 1) % 32; length-- && input->left;)
			(void)ARRAY_PUSH(column, (uint8_t)cursor_uint(input, 1));
	}
	columns_pack(&writer, block);
}

static void use(const struct model *model, struct event_list *list)
{
	AUTO(array_cleanup) text_buffer text = { 0 };
	for (uint32_t stack = 0; stack < model->stacks.count; stack++)
		stack_fold(model, stack, &text);
	AUTO(present_deinit) struct present present = { 0 };
	present_follow(&present, model, list->events.items, list->events.count);

	AUTO(model_cleanup) struct model *other = model_create();
	AUTO(model_copy_deinit) struct model_copy copy = { model, other };
	for (size_t i = 0; i < list->events.count; i++) {
		struct event event = list->events.items[i];
		model_copy_event(&copy, &event, &(struct io_request){ 0 });
	}
	model_copy_all_rows(&copy);
	assert(rows_are_valid(other));
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size)
{
	static struct prediction prediction;
	struct cursor input = cursor_over(bytes, size);
	AUTO(array_cleanup) byte_buffer block = { 0 };
	AUTO(event_list_deinit) struct event_list list = { 0 };
	AUTO(model_cleanup) struct model *model = model_create();
	model->info.cpus = 4;
	for (int i = 0; i < 3; i++)
		model_put_thread(model, (struct thread){ 0 });
	struct event_bounds bounds = { 0, TIME_LIMIT, id_limits_of(model) };
	events_decode(bytes, size, &bounds, &prediction, &list);

	lay_out(&input, &block);
	// Rows whose columns ran out are zeroed, and as good a test as any.
	rows_decode(block.items, block.count, model);
	if (!rows_are_valid(model))
		return 0;
	bounds.limits = id_limits_of(model);
	lay_out(&input, &block);
	events_decode(block.items, block.count, &bounds, &prediction, &list);
	use(model, &list);
	return 0;
}
