#include "base/elf_layout.h"

#include <dlfcn.h>
#include <fcntl.h>
#include <link.h>
#include <string.h>
#include <sys/mman.h>

#include "tests/unit/unit.h"

static int read_layout(int fd, struct elf_layout *layout_ret)
{
	AUTO(elf_cleanup) Elf *elf = elf_open(fd);
	return elf ? elf_layout_read(elf, layout_ret) : -ENOEXEC;
}

// Asks the kernel where in its file the code at `address` lies.
static uint64_t file_offset_of(uintptr_t address)
{
	AUTO(file_cleanup) FILE *maps = fopen("/proc/self/maps", "r");
	unsigned long start, end, offset;
	while (fscanf(maps, "%lx-%lx %*s %lx %*[^\n]", &start, &end, &offset) == 3)
		if (address >= start && address < end)
			return address - start + offset;
	return UINT64_MAX;
}

static void an_offset_gives_the_address_that_the_loader_used(void **state)
{
	AUTO_CLOSE int fd = open("/proc/self/exe", O_RDONLY | O_CLOEXEC);
	struct elf_layout layout;
	assert_int_equal(read_layout(fd, &layout), 0);
	struct link_map *program;
	assert_int_equal(dlinfo(dlopen(NULL, RTLD_NOW), RTLD_DI_LINKMAP, &program), 0);

	uint64_t address;
	assert_true(elf_layout_address(&layout, file_offset_of((uintptr_t)elf_open), &address));
	assert_int_equal(address + program->l_addr, (uintptr_t)elf_open);
	assert_false(elf_layout_address(&layout, UINT64_MAX, &address));
}

static void a_file_cut_inside_its_headers_has_no_segments(void **state)
{
	char start[sizeof(Elf64_Ehdr) + sizeof(Elf64_Phdr)];
	AUTO_CLOSE int whole = open("/proc/self/exe", O_RDONLY | O_CLOEXEC);
	assert_int_equal(read(whole, start, sizeof(start)), sizeof(start));

	for (size_t size = 0; size < sizeof(start); size++) {
		AUTO_CLOSE int cut = memfd_create("cut", MFD_CLOEXEC);
		assert_int_equal(write(cut, start, size), size);
		struct elf_layout layout = { 0 };
		assert_true(read_layout(cut, &layout) == -ENOEXEC || layout.segment_count == 0);
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(an_offset_gives_the_address_that_the_loader_used),
		cmocka_unit_test(a_file_cut_inside_its_headers_has_no_segments),
	};
	return cmocka_run_group_tests(tests, NULL, NULL);
}
