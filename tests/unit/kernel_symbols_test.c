#include "client/symbols/kernel_symbols.h"

#include <stdio.h>

#include "tests/unit/scratch_file.h"
#include "tests/unit/unit.h"

static const char kallsyms[] = "0000000000000000 A fixed_percpu_data\n"
			       "0000000000000000 t hidden\t[at_zero]\n"
			       "ffffffff81000000 T _stext\n"
			       "ffffffff81000000 T startup\n"
			       "ffffffff81000100 T __sched_text_start\n"
			       "ffffffff81000100 t __schedule\n"
			       "ffffffff81000200 t copy.isra.0\n"
			       "ffffffff81000300 T _etext\n"
			       "ffffffff82000000 D jiffies\n"
			       "ffffffffc0002100 t ext4_write\t[ext4]\n"
			       "ffffffffc0002000 T ext4_read\t[ext4]\n"
			       "ffffffffc0100000 t _RNvCs1234_6kernel4init\t[rusty]\n"
			       "ffffffffc0200000 t bpf_prog_0123456789abcdef_filter\t[bpf]\n"
			       "not a line\n"
			       "ffffffffc0400000 t unended\t[last]";

static struct symbolizer *symbolizer;

static void load(struct kernel_symbols *kernel, const char *text)
{
	int fd = scratch_file(text, strlen(text));
	assert_int_equal(kernel_symbols_load(kernel, fd), 0);
	close(fd);
}

static int set_up(void **state)
{
	symbolizer = symbolizer_create(NULL);
	*state = kernel_symbols_create(symbolizer);
	load(*state, kallsyms);
	return 0;
}

static int tear_down(void **state)
{
	kernel_symbols_destroy(*state);
	symbolizer_destroy(symbolizer);
	return 0;
}

static const char *name_at(struct kernel_symbols *kernel, uint64_t address, int64_t time)
{
	static char text[1024];
	const struct symbol *symbol = kernel_symbols_lookup(kernel, address, time);
	snprintf(text, sizeof(text), "%s:%s", symbol->module ? symbol->module : "",
		 symbol->frames[0].function ? symbol->frames[0].function : "");
	return text;
}

static void functions_have_their_names_and_modules(void **state)
{
	assert_string_equal(name_at(*state, 0xffffffff810000ff, 0), ":startup");
	assert_string_equal(name_at(*state, 0xffffffff81000100, 0), ":__schedule");
	assert_string_equal(name_at(*state, 0xffffffff81000210, 0), ":copy.isra.0");
	assert_string_equal(name_at(*state, 0xffffffffc00020ff, 0), "ext4:ext4_read");
	assert_string_equal(name_at(*state, 0xffffffffc0002180, 0), "ext4:ext4_write");
	assert_string_equal(name_at(*state, 0xffffffffc0100010, 0), "rusty:kernel::init");
	assert_string_equal(name_at(*state, 0xffffffffc0200010, 0),
			    "bpf:bpf_prog_0123456789abcdef_filter");
	assert_string_equal(name_at(*state, 0xffffffffc0400010, 0), "last:unended");
}

static void what_lies_outside_functions_has_no_name(void **state)
{
	const uint64_t addresses[] = { 0x10, 0xffffffff81000300, 0xffffffff82000008,
				       0xffffffffc0080000 };
	for (size_t i = 0; i < sizeof(addresses) / sizeof(*addresses); i++)
		assert_string_equal(name_at(*state, addresses[i], 0), ":");
}

static void a_program_loaded_later_takes_its_address_from_then_on(void **state)
{
	assert_int_equal(kernel_symbols_add(*state, 0xffffffffc0200000, 0x40, 50, "bpf_prog_1_new"),
			 0);
	assert_string_equal(name_at(*state, 0xffffffffc0200010, 49),
			    "bpf:bpf_prog_0123456789abcdef_filter");
	assert_string_equal(name_at(*state, 0xffffffffc0200010, 50), "bpf:bpf_prog_1_new");
}

static void a_fresh_list_names_a_new_module_and_a_long_symbol_stays_whole(void **state)
{
	char line[700], expected[700];
	snprintf(line, sizeof(line), "ffffffffc0080000 t f%0599d\t[new]\n", 7);
	snprintf(expected, sizeof(expected), "new:f%0599d", 7);
	load(*state, line);
	assert_string_equal(name_at(*state, 0xffffffffc0080000, 0), expected);
}

static void a_list_with_hidden_addresses_names_nothing(void **state)
{
	load(*state, "0000000000000000 T startup\n0000000000000000 t other\n");
	assert_string_equal(name_at(*state, 0xffffffff81000000, 0), ":");
}

static void every_function_of_a_long_list_is_found_from_end_to_end(void **state)
{
	enum {
		COUNT = 3000,
		SIZE = 48
	};
	static char list[COUNT * 64];
	const unsigned long long text = 0xffffffff81000000;
	// The module lies below the kernel, as on arm64.
	size_t length = 0;
	for (int i = 0; i < COUNT; i++)
		length += sprintf(list + length, "%llx t f%0*d\n", text + i * SIZE, i % 20 + 1, i);
	sprintf(list + length, "ffffffff80000000 t probe\t[low]");
	load(*state, list);
	for (int i = 0; i < COUNT; i++) {
		char expected[32];
		sprintf(expected, ":f%0*d", i % 20 + 1, i);
		assert_string_equal(name_at(*state, text + i * SIZE, 0), expected);
		assert_string_equal(name_at(*state, text + i * SIZE + SIZE - 1, 0), expected);
	}
	assert_string_equal(name_at(*state, text - 1, 0), ":");
	assert_string_equal(name_at(*state, 0xffffffff80000010, 0), "low:probe");
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)

int main(void)
{
	const struct CMUnitTest tests[] = {
		TEST(functions_have_their_names_and_modules),
		TEST(what_lies_outside_functions_has_no_name),
		TEST(a_program_loaded_later_takes_its_address_from_then_on),
		TEST(a_fresh_list_names_a_new_module_and_a_long_symbol_stays_whole),
		TEST(a_list_with_hidden_addresses_names_nothing),
		TEST(every_function_of_a_long_list_is_found_from_end_to_end),
	};
	return cmocka_run_group_tests(tests, NULL, NULL);
}
