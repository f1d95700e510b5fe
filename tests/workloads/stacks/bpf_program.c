// Loads a BPF program named "counting", attached to nothing, and spends its time running it.
#include <err.h>
#include <linux/bpf.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "tests/workloads/spin.h"

int main(void)
{
	const struct bpf_insn code[] = {
		{ BPF_ALU64 | BPF_MOV | BPF_K, .imm = 2000 },
		{ BPF_ALU64 | BPF_SUB | BPF_K, .imm = 1 },
		{ BPF_JMP | BPF_JNE | BPF_K, .off = -2 },
		{ BPF_JMP | BPF_EXIT },
	};
	// By the end of this, the recorder has read the kernel's list of symbols.
	FOR_CPU_MS(3 * SPIN_MS)
	getppid();

	static union bpf_attr load = { .prog_type = BPF_PROG_TYPE_SOCKET_FILTER,
				       .prog_name = "counting" },
			      run;
	load.insns = (uintptr_t)code;
	load.insn_cnt = sizeof(code) / sizeof(*code);
	load.license = (uintptr_t) "MIT";
	static char packet[64];
	run.test.prog_fd = syscall(SYS_bpf, BPF_PROG_LOAD, &load, sizeof(load));
	run.test.data_in = (uintptr_t)packet;
	run.test.data_size_in = sizeof(packet);
	run.test.repeat = 1000;
	FOR_CPU_MS(SPIN_MS)
	if (syscall(SYS_bpf, BPF_PROG_TEST_RUN, &run, sizeof(run)) < 0)
		err(1, "bpf");
	return 0;
}
