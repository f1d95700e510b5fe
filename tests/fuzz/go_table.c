// Go's pclntab, in each layout, through the symbolizer and the unwinder.
#include <string.h>

#include "client/symbols/go_frames.h"
#include "kernel-bridge/linux/unwind/go_rules.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	static const uint8_t versions[] = { 0xfb, 0xfa, 0xf0, 0xf1 };
	const uint8_t header[] = {
		versions[size % 4], 0xff, 0xff, 0xff, 0, 0, 1, size & 4 ? 4 : 8
	};
	struct bytes bytes = bytes_allocate(sizeof(header) + size);
	memcpy(bytes.data, header, sizeof(header));
	memcpy(bytes.data + sizeof(header), data, size);
	AUTO(go_frames_deinit) struct go_frames frames = { .function_data = bytes_allocate(size) };
	memcpy(frames.function_data.data, data, size);
	if (!go_table_init(&frames.table, bytes))
		return 0;

	AUTO(answer_deinit) struct answer answer = { 0 };
	for (uint64_t i = 0; i < frames.table.function_count && i < 4; i++) {
		struct go_function function;
		struct frame_rule rule;
		go_table_function(&frames.table, i, &function);
		answer_begin(&answer, 0);
		go_frames_lookup(&frames, function.entry + i, &answer);
		go_rules_find(&frames.table, function.entry + i, i % 2, &rule);
	}
	return 0;
}
