// name_addresses FILE [DEBUG_DIR]: names each hexadecimal address on stdin. Prints a line for each:
// the function's start, then each frame's function, file and line, innermost first, all between
// tabs.
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>

#include "client/symbols/symbols.h"

int main(int argc, const char *const *argv)
{
	struct symbolizer *symbolizer = symbolizer_create(&(struct symbolizer_options){
		.debug_dirs = argv + 2, .debug_dir_count = argc - 2 });
	struct symbol_file *file = symbol_file_open(
		symbolizer,
		&(struct symbol_file_origin){ .fd = open(argv[1], O_RDONLY), .path = argv[1] });
	for (uint64_t address; scanf("%" SCNx64, &address) == 1; putchar('\n')) {
		const struct symbol *symbol = symbol_file_lookup(file, address);
		printf("%" PRIx64, symbol->start);
		for (size_t i = 0; i < symbol->frame_count; i++) {
			const struct symbol_frame *frame = &symbol->frames[i];
			printf("\t%s\t%s\t%u", frame->function ? frame->function : "",
			       frame->source_file ? frame->source_file : "", frame->line);
		}
	}
	symbol_file_close(file);
	symbolizer_destroy(symbolizer);
}
