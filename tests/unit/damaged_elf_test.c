// Damages copies of this very program.
#include <fcntl.h>
#include <sys/resource.h>

#include "base/macros.h"
#include "client/symbols/names.h"
#include "tests/unit/exercise_elf.h"
#include "tests/unit/random.h"
#include "tests/unit/scratch_file.h"
#include "tests/unit/unit.h"

#define PLACES 16

static struct elf_file *original;
static struct bytes contents;
static struct exercise_result intact;

static const struct elf_section *section(const char *name)
{
	const struct elf_section *found = elf_file_section(original, name);
	assert_non_null(found);
	return found;
}

static int copy(void)
{
	return scratch_file(contents.data, contents.size);
}

static struct exercise_result exercise(int fd)
{
	return exercise_elf(fd, section(".text")->offset, section(".text")->size / PLACES, PLACES);
}

static void overwrite(int fd, uint64_t offset, const void *bytes, size_t size)
{
	assert_int_equal(pwrite(fd, bytes, size, (off_t)offset), size);
}

static uint64_t header_offset(const char *name)
{
	const Elf64_Ehdr *header = (const Elf64_Ehdr *)contents.data;
	return header->e_shoff +
	       (size_t)(section(name) - original->sections.items) * sizeof(Elf64_Shdr);
}

static int set_up(void **state)
{
	original = elf_file_open(open("/proc/self/exe", O_RDONLY));
	contents = elf_file_read_stored(original, 0, original->size);
	intact = exercise(copy());
	return intact.named < PLACES / 2 || intact.with_lines < PLACES / 2 ||
	       intact.unwound < PLACES / 4;
}

static int tear_down(void **state)
{
	bytes_free(&contents);
	elf_file_close(original);
	return 0;
}

static void a_file_cut_short_still_unwinds_if_what_is_loaded_is_left(void **state)
{
	struct exercise_result result =
		exercise(scratch_file(contents.data, section(".debug_info")->offset));
	assert_int_equal(result.unwound, intact.unwound);
	assert_int_equal(result.with_lines, 0);
	for (size_t size = 0; size < section(".text")->offset; size += 1 + size / 3)
		assert_int_equal(exercise(scratch_file(contents.data, size)).unwound, 0);
}

static void noise_in_dwarf_costs_no_function_its_name(void **state)
{
	static const char *const names[] = { ".debug_info", ".debug_abbrev", ".debug_line",
					     ".debug_aranges", ".debug_str" };
	struct random random = random_seeded();
	for (size_t trial = 0; trial < 50; trial++) {
		const struct elf_section *victim = section(names[trial % ARRAY_SIZE(names)]);
		int fd = copy();
		for (size_t i = 0; i <= trial * 4; i++)
			overwrite(fd, victim->offset + random_below(&random, victim->size),
				  &(uint64_t){ random_next(&random) }, 1);
		struct exercise_result result = exercise(fd);
		assert_true(result.named >= intact.named);
		assert_int_equal(result.unwound, intact.unwound);
	}
}

static void noise_in_unwind_rules_costs_no_lines(void **state)
{
	struct random random = random_seeded();
	for (size_t trial = 0; trial < 20; trial++) {
		int fd = copy();
		for (size_t i = 0; i <= trial * 20; i++)
			overwrite(fd,
				  section(".eh_frame")->offset +
					  random_below(&random, section(".eh_frame")->size),
				  &(uint64_t){ random_next(&random) }, 1);
		assert_int_equal(exercise(fd).with_lines, intact.with_lines);
	}
}

static size_t peak_bytes(void)
{
	struct rusage usage;
	getrusage(RUSAGE_SELF, &usage);
	return (size_t)usage.ru_maxrss * KIB;
}

static void a_section_that_fills_a_huge_sparse_file_is_not_read(void **state)
{
	static const char *const names[] = { ".debug_info", ".symtab", ".strtab", ".eh_frame",
					     ".shstrtab" };
	size_t before = peak_bytes();
	for (size_t i = 0; i < ARRAY_SIZE(names); i++) {
		int fd = copy();
		assert_int_equal(ftruncate(fd, (off_t)(64 * GIB)), 0);
		overwrite(fd, header_offset(names[i]) + offsetof(Elf64_Shdr, sh_size),
			  &(uint64_t){ 3 * GIB }, 8);
		assert_true(exercise(fd).unwound > 0);
	}
	assert_in_range(peak_bytes() - before, 0, 512 * MIB);
}

static void a_section_that_claims_to_inflate_to_gigabytes_costs_only_lines(void **state)
{
	int fd = copy();
	overwrite(fd, header_offset(".debug_info") + offsetof(Elf64_Shdr, sh_flags),
		  &(uint64_t){ SHF_COMPRESSED }, 8);
	overwrite(fd, section(".debug_info")->offset,
		  &(Elf64_Chdr){ ELFCOMPRESS_ZLIB, .ch_size = 3 * GIB }, sizeof(Elf64_Chdr));
	struct exercise_result result = exercise(fd);
	assert_int_equal(result.named, intact.named);
	assert_int_equal(result.with_lines, 0);
}

// Each level names the one before it twice, so that the text doubles.
static void a_name_that_would_demangle_to_terabytes_is_cut(void **state)
{
	char name[1024] = "_Z1f1A1BIS_S_E";
	for (const char *digit = "123456789ABCDEFGHIJKLMNOPQRSTUVWXYZ"; *digit; digit++)
		sprintf(name + strlen(name), "S0_IS%c_S%c_E", *digit, *digit);
	AUTO_FREE char *shown = name_for_display(name);
	assert_int_equal(strlen(shown), SYMBOL_NAME_MAX);
	assert_memory_equal(shown, "f(A, B<A, A>, ", 14);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(a_file_cut_short_still_unwinds_if_what_is_loaded_is_left),
		cmocka_unit_test(noise_in_dwarf_costs_no_function_its_name),
		cmocka_unit_test(noise_in_unwind_rules_costs_no_lines),
		cmocka_unit_test(a_section_that_fills_a_huge_sparse_file_is_not_read),
		cmocka_unit_test(a_section_that_claims_to_inflate_to_gigabytes_costs_only_lines),
		cmocka_unit_test(a_name_that_would_demangle_to_terabytes_is_cut),
	};
	return cmocka_run_group_tests(tests, set_up, tear_down);
}
