// A Mach-O file, a fat file or a shared cache, through the symbolizer. The input is a list of bytes
// to change in a small valid one, which holds the same program in each of the three forms.
#include <stdio.h>

#include "base/bytes.h"
#include "base/cursor.h"
#include "base/macros.h"
#include "client/symbols/macho_image.h"
#include "client/symbols/symbols.h"
#include "tests/unit/scratch_file.h"

#define BUILD_PROGRAM                                                                          \
	"t=$(mktemp -d) && clang -target x86_64-apple-macos13 -O1 -c tests/workloads/macho.c " \
	"-o $t/o && ld64.lld-14 -arch x86_64 -platform_version macos 13 13 $t/o -o $t/p && "   \
	"cat $t/p >/proc/%d/fd/%d && rm -r $t"

#define HEAD_SIZE 0x400
#define TEXT 0x100000000

static uint8_t program[16384];
static size_t program_size;
static struct macho_image image;

int LLVMFuzzerInitialize(int *argc, char ***argv)
{
	int fd = scratch_file("", 0);
	char command[512];
	snprintf(command, sizeof(command), BUILD_PROGRAM, getpid(), fd);
	if (system(command) != 0 || !macho_image_read(fd, 0, &image))
		abort();
	program_size = bytes_read_at(fd, program, sizeof(program), 0);
	return 0;
}

static void put(uint8_t *head, size_t place, uint64_t value)
{
	memcpy(head + place, &value, sizeof(value));
}

static void write_cache_head(uint8_t *head)
{
	memcpy(head, "dyld_v1  x86_64", 16);
	put(head, 0x10, 0x200 | (uint64_t)1 << 32);
	memcpy(head + 0x58, image.uuid, sizeof(image.uuid));
	put(head, 0x88, 0x240);
	put(head, 0x90, 1);
	put(head, 0x188, 0x260 | (uint64_t)1 << 32);
	put(head, 0x200, TEXT);
	put(head, 0x208, program_size);
	put(head, 0x210, HEAD_SIZE);
	put(head, 0x250, TEXT);
	put(head, 0x258, program_size);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	struct cursor input = cursor_over(data, size);
	uint64_t form = cursor_uint(&input, 1);
	uint8_t bytes[HEAD_SIZE + sizeof(program)] = { 0xca, 0xfe, 0xba, 0xbe, [7] = 1, [18] = 4 };
	size_t start = form % 3 ? HEAD_SIZE : 0, length = start + program_size;
	if (form % 3 == 2)
		write_cache_head(bytes);
	memcpy(bytes + start, program, program_size);
	while (input.left) {
		size_t at = cursor_uint(&input, 2) % length;
		bytes[at] = (uint8_t)cursor_uint(&input, 1);
	}

	struct symbolizer *symbolizer = symbolizer_create(NULL);
	struct symbol_file *file = symbol_file_open(
		symbolizer,
		&(struct symbol_file_origin){ scratch_file(bytes, length), "program", image.uuid,
					      form & 4 ? sizeof(image.uuid) : 0 });
	for (size_t i = 0; i < 2 * image.section_count; i++) {
		uint64_t address = image.sections[i / 2].address - TEXT + i % 2 * start;
		for (uint64_t offset = 0; offset < 96; offset += 16) {
			symbol_file_lookup(file, address + offset);
			symbol_file_variable(file, address + offset);
		}
	}
	symbol_file_close(file);
	symbolizer_destroy(symbolizer);
	return 0;
}
