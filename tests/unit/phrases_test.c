#include "client/report/phrases.h"

#include "tests/unit/scene.h"

static void names_lose_their_arguments_and_nothing_else(void **state)
{
	static const char *const names[][2] = {
		{ "main", "main" },
		{ "std::vector<std::pair<int, int> >::push_back(int&&)", "std::vector::push_back" },
		{ "(anonymous namespace)::run(char const*)", "(anonymous namespace)::run" },
		{ "Key<int>::operator<(Key const&) const", "Key::operator<" },
		{ "Hash::operator()(int) const", "Hash::operator()" },
		{ "operator new(unsigned long)", "operator new" },
		{ "operator_precedence", "operator_precedence" },
		{ "Map::size() const", "Map::size" },
		{ "<alloc::vec::Vec<T> as core::ops::Drop>::drop",
		  "<alloc::vec::Vec as core::ops::Drop>::drop" },
		{ "net/http.(*conn).serve", "net/http.(*conn).serve" },
		{ "a<b", "a<b" },
		{ "std::pair<int, int> make<int>(int)", "make" },
		{ "bool std::operator< <char>(Key const&)", "std::operator<" },
		{ "JS:*handle /srv/app.js:10:4", "JS:*handle /srv/app.js:10:4" },
	};
	struct scene *scene = *state;
	for (size_t i = 0; i < ARRAY_SIZE(names); i++) {
		uint32_t function =
			model_intern_function(scene->model, (struct function){ names[i][0] });
		assert_string_equal(phrase_function(scene->model, function).text, names[i][1]);
	}
}

static void a_long_command_keeps_the_file_that_it_works_on(void **state)
{
	struct team team = {
		.name = "cc1",
		.args = "/usr/lib/gcc/cc1 -quiet -I include.d -MMD tables.d -D_GNU_SOURCE tables.c -O2"
	};
	assert_string_equal(phrase_command(&team, 24).text, "cc1 … tables.c -O2");
	team.args = "sleep 5.8";
	assert_string_equal(phrase_command(&team, 24).text, "sleep 5.8");
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		SCENE_TEST(names_lose_their_arguments_and_nothing_else),
		cmocka_unit_test(a_long_command_keeps_the_file_that_it_works_on),
	};
	return cmocka_run_group_tests(tests, NULL, NULL);
}
