#include "kernel-bridge/linux/unwind/bare_code.h"

#include "base/macros.h"
#include "kernel-bridge/linux/unwind/arch.h"

#define CODE_MAX_BYTES (32 * MIB)
#define V8_MIN_BYTES (256 * KIB)
#define RUNS_MAX (64 * KIB)
#define FUNCTION_LIKELY_MAX_BYTES (2 * KIB) // on average
#define FUNCTION_ALIGNMENT 16
#define SMALL_SEGMENT_BYTES (64 * KIB)

static void keep(struct bare_code *code, struct elf_file *file, const struct elf_segment *segment,
		 uint64_t start, uint64_t end)
{
	// To read the padding before each function would be to read the whole file.
	bool is_padding = end - start < FUNCTION_ALIGNMENT && end % FUNCTION_ALIGNMENT == 0 &&
			  segment->file_size > SMALL_SEGMENT_BYTES;
	size_t size = MIN(end - start, CODE_MAX_BYTES - code->size);
	if (start >= end || is_padding || !size || code->runs.count == RUNS_MAX ||
	    ARRAY_RESERVE(&code->runs, code->runs.count + 1) < 0)
		return;
	code->size += size; // also if the read fails, to bound the time spent
	struct bytes bytes =
		elf_file_read_stored(file, segment->offset + (start - segment->address), size);
	struct code instructions = { bytes.data, bytes.size, start, !file->layout.is_64_bit };
	bool is_v8 = bytes.size > V8_MIN_BYTES && arch_is_v8(instructions);
	if (bytes.size)
		code->runs.items[code->runs.count++] = (struct bare_run){ start, bytes, is_v8 };
}

// Some linkers put read-only data in the executable segment. Its sections tell the two apart.
static struct range code_in(const struct elf_file *file, const struct elf_segment *segment)
{
	struct range whole = { segment->address, segment->address + segment->file_size };
	struct range code = { .start = UINT64_MAX };
	for (size_t i = 0; i < file->sections.count; i++) {
		const struct elf_section *section = &file->sections.items[i];
		if (section->flags & SHF_EXECINSTR &&
		    section->address - whole.start < segment->file_size) {
			code.start = MIN(code.start, section->address);
			code.end = MAX(code.end, MIN(section->address + section->size, whole.end));
		}
	}
	return code.end ? code : whole;
}

static bool has_frame_pointers(const struct bare_code *code)
{
	size_t count = 0;
	for (size_t i = 0; i < code->runs.count; i++) {
		const struct bytes *bytes = &code->runs.items[i].bytes;
		count += arch_count_frame_records((struct code){ bytes->data, bytes->size });
	}
	return count > code->size / FUNCTION_LIKELY_MAX_BYTES;
}

void bare_code_load(struct bare_code *code, struct elf_file *file, struct range_table *described)
{
	range_table_sort(described);
	for (size_t i = 0; i < file->layout.segment_count; i++) {
		const struct elf_segment *segment = &file->layout.segments[i];
		if (!segment->executable)
			continue;
		struct range rest = code_in(file, segment);
		for (size_t j = 0; j < described->sorted_count; j++) {
			const struct range *next = &described->ranges.items[j];
			keep(code, file, segment, rest.start, MIN(next->start, rest.end));
			rest.start = MAX(rest.start, next->end);
		}
		keep(code, file, segment, rest.start, rest.end);
	}
	if (code->size == CODE_MAX_BYTES && has_frame_pointers(code)) {
		bare_code_deinit(code);
		code->trusts_frame_pointers = true;
	}
}

void bare_code_deinit(struct bare_code *code)
{
	for (size_t i = 0; i < code->runs.count; i++)
		bytes_free(&code->runs.items[i].bytes);
	free(code->runs.items);
	*code = (struct bare_code){ 0 };
}

static int compare_address(const void *key, const void *element)
{
	uint64_t address = *(const uint64_t *)key;
	const struct bare_run *run = element;
	return address < run->address ? -1 : address - run->address >= run->bytes.size;
}

const struct bare_run *bare_code_find(const struct bare_code *code, uint64_t address)
{
	if (!code->runs.count)
		return NULL;
	return bsearch(&address, code->runs.items, code->runs.count, sizeof(struct bare_run),
		       compare_address);
}
