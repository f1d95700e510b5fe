// An ELF file, through the symbolizer and the unwinder. The input is a list of bytes to change in a
// small library with DWARF, since no fuzzer would come upon a valid file by itself.
#include <stdio.h>

#include "base/cursor.h"
#include "tests/unit/exercise_elf.h"
#include "tests/unit/scratch_file.h"

#define BUILD_LIBRARY                                                                   \
	"gcc -O2 -g -shared -fPIC -Wl,-z,noseparate-code,-z,norelro -o /proc/%d/fd/%d " \
	"tests/workloads/stacks/frame_shapes.c"

static struct bytes original;
static struct elf_section text;

int LLVMFuzzerInitialize(int *argc, char ***argv)
{
	int fd = scratch_file("", 0);
	char command[256];
	snprintf(command, sizeof(command), BUILD_LIBRARY, getpid(), fd);
	if (system(command) != 0)
		abort();
	AUTO(elf_file_cleanup) struct elf_file *file = elf_file_open(fd);
	original = elf_file_read_stored(file, 0, file->size);
	text = *elf_file_section(file, ".text");
	return 0;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	AUTO(bytes_free) struct bytes changed = bytes_allocate(original.size);
	memcpy(changed.data, original.data, original.size);
	for (struct cursor changes = cursor_over(data, size); changes.left;) {
		size_t at = cursor_uint(&changes, 2) % changed.size;
		changed.data[at] = (uint8_t)cursor_uint(&changes, 1);
	}
	exercise_elf(scratch_file(changed.data, changed.size), text.offset - 64, text.size / 32,
		     32);
	return 0;
}
