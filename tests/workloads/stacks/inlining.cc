// Spends its time in inlined functions, templates and a lambda, for as many milliseconds as asked.
#include <algorithm>
#include <cstdlib>
#include <ctime>
#include <vector>

namespace geometry
{
volatile double sink;

static inline __attribute__((always_inline)) void innermost(double value)
{
	for (int i = 0; i < 1000; i++)
		sink = sink * 0.5 + value;
}

static inline __attribute__((always_inline)) void middle(double value)
{
	innermost(value + 1);
}

template <typename Number> struct Shape {
	__attribute__((noinline)) void grow(Number amount) const
	{
		middle(amount);
	}
};
} // namespace geometry

int main(int argc, char **argv)
{
	std::vector<int> sizes = { 3, 1, 2, argc };
	std::sort(sizes.begin(), sizes.end(), [](int a, int b) { return a > b; });
	while (clock() < atol(argv[1]) * (CLOCKS_PER_SEC / 1000))
		for (int i = 0; i < 100; i++)
			geometry::Shape<int>().grow(sizes[i % 4]);
}
