// The same bytes as a perf map that grows, as a jitdump, as kallsyms, and as one mangled name.
#include "base/cleanup.h"
#include "client/symbols/jitdump.h"
#include "client/symbols/kernel_symbols.h"
#include "client/symbols/names.h"
#include "client/symbols/perf_map.h"
#include "tests/unit/scratch_file.h"

static const uint64_t addresses[] = { 0, 1, 0x11, 0xaaaa, UINT64_MAX };

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	struct perf_map map;
	perf_map_init(&map, scratch_file(data, size / 2));
	perf_map_read(&map, size, 1, false);
	scratch_append(map.fd, data + size / 2, size - size / 2);
	perf_map_read(&map, size, 2, true);

	const uint32_t header[10] = { 0x4a695444, 1, sizeof(header) };
	struct jitdump dump;
	jitdump_init(&dump, scratch_file(header, sizeof(header)));
	scratch_append(dump.fd, data, size);
	jitdump_read(&dump, 2);

	struct symbolizer *symbolizer = symbolizer_create(NULL);
	struct kernel_symbols *kernel = kernel_symbols_create(symbolizer);
	kernel_symbols_load(kernel, map.fd);
	for (size_t i = 0; i < sizeof(addresses) / sizeof(*addresses); i++) {
		int64_t until;
		kernel_symbols_lookup(kernel, addresses[i], 1);
		perf_map_lookup(&map, addresses[i], 1, symbolizer_answer(symbolizer), &until);
		jitdump_lookup(&dump, addresses[i], 1, symbolizer_answer(symbolizer), &until);
	}
	kernel_symbols_destroy(kernel);
	symbolizer_destroy(symbolizer);
	jitdump_deinit(&dump);
	perf_map_deinit(&map);

	char *name = strndup((const char *)data, size);
	free(name_for_display(name));
	free(name);
	return 0;
}
