// A Mach-O program that needs no library, so that it links for macOS anywhere. It is never run.
int counters[16];

static __attribute__((noinline)) int hidden(int number)
{
	return counters[number & 15] * number;
}

int mangled(int number) __asm__("__ZN5space5outerEi");

__attribute__((noinline)) int mangled(int number)
{
	return hidden(number) + hidden(number + 1);
}

int main(int argc, char **argv)
{
	return mangled(argc) + 1;
}
