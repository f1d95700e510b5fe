#include "client/symbols/mini_debug_info.h"

#include <lzma.h>

#include "base/macros.h"

#define XZ_MEMORY_MAX (128 * MIB)
#define CONTENTS_MAX (256 * MIB)

static struct bytes decompress_xz(const struct bytes *packed, size_t size_max)
{
	AUTO(array_cleanup) ARRAY(uint8_t) out = { 0 };
	AUTO(lzma_end) lzma_stream stream = { .next_in = packed->data, .avail_in = packed->size };
	lzma_ret status = lzma_stream_decoder(&stream, XZ_MEMORY_MAX, 0);
	while (status == LZMA_OK && out.count < size_max &&
	       ARRAY_RESERVE(&out, out.count + 64 * KIB) == 0) {
		stream.next_out = out.items + out.count;
		stream.avail_out = out.capacity - out.count - 1;
		status = lzma_code(&stream, LZMA_FINISH);
		out.count = stream.total_out;
	}
	if (status != LZMA_STREAM_END)
		return (struct bytes){ 0 };
	return (struct bytes){ .size = out.count, .data = TAKE_PTR(out.items) };
}

struct elf_file *mini_debug_info_open(struct elf_file *program)
{
	const struct elf_section *section = elf_file_section(program, ".gnu_debugdata");
	AUTO(bytes_free) struct bytes packed = elf_file_read(program, section);
	if (!packed.size)
		return NULL;
	return elf_file_open_memory(decompress_xz(&packed, MIN(program->budget, CONTENTS_MAX)));
}
