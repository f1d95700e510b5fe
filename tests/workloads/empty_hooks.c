// Attaches a BPF program that does nothing to each tracepoint named, prints a line, and waits for
// the end of its input. Link with -lbpf.
#include <bpf/bpf.h>
#include <bpf/libbpf.h>
#include <err.h>
#include <stdio.h>

int main(int argc, char **argv)
{
	const struct bpf_insn return_0[] = { { .code = BPF_ALU64 | BPF_MOV | BPF_K },
					     { .code = BPF_JMP | BPF_EXIT } };
	for (int i = 1; i < argc; i++) {
		LIBBPF_OPTS(bpf_prog_load_opts, options, .expected_attach_type = BPF_TRACE_RAW_TP,
			    .attach_btf_id = libbpf_find_vmlinux_btf_id(argv[i], BPF_TRACE_RAW_TP));
		int program =
			bpf_prog_load(BPF_PROG_TYPE_TRACING, "empty", "GPL", return_0, 2, &options);
		if (program < 0 || bpf_raw_tracepoint_open(NULL, program) < 0)
			err(1, "%s", argv[i]);
	}
	puts("attached");
	fflush(stdout);
	while (getchar() != EOF)
		;
	return 0;
}
