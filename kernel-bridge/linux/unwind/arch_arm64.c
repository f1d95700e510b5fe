#include "kernel-bridge/linux/unwind/arch.h"

#ifdef __aarch64__

#include <signal.h>
#include <string.h>
#include <ucontext.h>

#define SVC 0xd4000001U
#define MOV_X8(number) (0xd2800008U | (number) << 5)
#define CBZ_X0 0xb4000000U
#define CBZ_MASK 0xff00001fU

// Gives 0, which is no instruction, outside the code. `at` may have wrapped below zero.
static uint32_t word_at(struct code code, size_t at)
{
	uint32_t word = 0;
	if (at < code.size && code.size - at >= sizeof(word))
		memcpy(&word, code.bytes + at, sizeof(word));
	return word;
}

static int32_t signed_field(uint32_t word, unsigned first_bit, unsigned bits)
{
	return (int32_t)(word << (32 - first_bit - bits)) >> (32 - bits);
}

// Register 31 is the stack pointer in some operands and the zero register in others.
static enum role role_at(uint32_t word, unsigned first_bit, enum role role_of_31)
{
	unsigned number = word >> first_bit & 31;
	return number == 31	     ? role_of_31
	       : number == ARCH_FP   ? ROLE_FP
	       : number == ARCH_LINK ? ROLE_LINK
				     : ROLE_OTHER;
}

// Loads and stores of one or two registers. Bit 26 marks floating-point ones.
static void decode_transfer(uint32_t word, bool pair, int32_t offset, bool moves_base, bool after,
			    struct instruction *out)
{
	enum role base = role_at(word, 5, ROLE_SP);
	int kind = word & 1U << 22 ? EFFECT_LOAD : EFFECT_STORE;
	for (int i = 0; i <= pair && !(word & 1U << 26); i++)
		instruction_add(out, (struct effect){ kind, role_at(word, 10 * i, ROLE_OTHER), base,
						      (after ? 0 : offset) + 8 * i });
	if (moves_base)
		instruction_add(out, (struct effect){ EFFECT_SET, base, base, offset });
}

static void decode_effects(uint32_t word, struct instruction *out)
{
	if ((word & 0xbf800000) == 0x91000000) { // add or sub, with an immediate
		int32_t amount = (int32_t)(word >> 10 & 0xfff) << (word & 1U << 22 ? 12 : 0);
		instruction_add(out, (struct effect){ EFFECT_SET, role_at(word, 0, ROLE_SP),
						      role_at(word, 5, ROLE_SP),
						      word & 1U << 30 ? -amount : amount });
	} else if ((word & 0xfe000000) == 0xa8000000 || (word & 0xfe000000) == 0x6c000000) {
		unsigned mode = word >> 23 & 3; // ldp or stp
		decode_transfer(word, true, 8 * signed_field(word, 15, 7), mode & 1, mode == 1,
				out);
	} else if ((word & 0xfba00400) == 0xf8000400) { // ldr or str that moves its base
		decode_transfer(word, false, signed_field(word, 12, 9), true, !(word & 0x800), out);
	} else if ((word & 0xfb800000) == 0xf9000000) { // ldr or str
		decode_transfer(word, false, 8 * (int32_t)(word >> 10 & 0xfff), false, false, out);
	} else if ((word & 0x1c000000) == 0x10000000 || (word & 0x0e000000) == 0x0a000000) {
		// Other arithmetic. Only add and sub of an extended register, and `and`, write sp.
		bool writes_sp =
			(word & 0xbfe00000) == 0x8b200000 || (word & 0xff800000) == 0x92000000;
		enum role target = role_at(word, 0, writes_sp ? ROLE_SP : ROLE_OTHER);
		instruction_add(out, (struct effect){ EFFECT_SET, target, ROLE_OTHER, 0 });
	}
}

void arch_decode(struct code code, size_t at, struct instruction *instruction_ret)
{
	struct instruction *out = instruction_ret;
	uint32_t word = word_at(code, at);
	*out = (struct instruction){ .flow = FLOW_NEXT, .size = sizeof(word) };
	if (word >> 16 == 0 || (word & 0xffe0001f) == 0xd4200000) { // udf, brk
		out->flow = FLOW_TRAP;
	} else if ((word & 0xfc000000) == 0x94000000 || (word & 0xfeff0000) == 0xd63f0000) {
		out->flow = FLOW_CALL;
	} else if ((word & 0xffff0000) == 0xd65f0000 || word == 0xd61f0220) {
		out->flow = FLOW_RETURN; // ret, or the `br x17` that ends a PLT entry
		// The first entry has pushed x16 and x30 for the loader's lazy resolver.
		if (word == 0xd61f0220 && word_at(code, at - 16) == 0xa9bf7bf0)
			instruction_add(out, (struct effect){ EFFECT_SET, ROLE_SP, ROLE_SP, 16 });
	} else if ((word & 0xfeff0000) == 0xd61f0000) {
		out->flow = FLOW_INDIRECT;
	} else if ((word & 0xfc000000) == 0x14000000) {
		out->flow = FLOW_JUMP;
		out->distance = 4 * (int64_t)signed_field(word, 0, 26);
	} else if ((word & 0xff000000) == 0x54000000 || (word & 0x7c000000) == 0x34000000) {
		out->flow = FLOW_BRANCH; // b.cond, cbz, tbz
		out->distance = 4 * (int64_t)signed_field(word, 5, word & 1U << 25 ? 14 : 19);
	} else {
		decode_effects(word, out);
	}
}

bool arch_starts_function(struct code code, size_t at)
{
	// stp or str to [sp, #-N]!, of a register from x19 to x30, which a callee saves
	uint32_t word = word_at(code, at);
	bool pushes = (word & 0xffe003e0) == 0xa9a003e0 || (word & 0xfff00fe0) == 0xf8100fe0;
	return at % 4 == 0 && pushes && (word & 31) >= 19 && (word & 31) <= ARCH_LINK;
}

bool arch_may_follow_call(struct code code, size_t at)
{
	struct instruction before;
	arch_decode(code, at - sizeof(uint32_t), &before);
	return before.flow == FLOW_CALL;
}

bool arch_starts_thread(struct code code, size_t at)
{
	// musl: svc 0; cbz x0, child; ret; child:
	return word_at(code, at - 16) == MOV_X8(220) && word_at(code, at - 12) == SVC &&
	       (word_at(code, at - 8) & CBZ_MASK) == CBZ_X0;
}

bool arch_is_in_clone(struct code code, size_t at)
{
	return word_at(code, at - 8) == MOV_X8(220) && word_at(code, at - 4) == SVC;
}

bool arch_is_in_sigreturn(struct code code, size_t at)
{
	// During the call itself, the thread is past both instructions.
	for (size_t back = 0; back <= 8; back += 4)
		if (word_at(code, at - back) == MOV_X8(139) && word_at(code, at - back + 4) == SVC)
			return true;
	return false;
}

size_t arch_count_frame_records(struct code code)
{
	size_t count = 0;
	for (size_t at = 0; at < code.size; at += 4)
		count += (word_at(code, at) & 0xffc003ff) == 0x910003fd; // add x29, sp, #N
	return count;
}

bool arch_is_v8(struct code code)
{
	// stp x29, x30, [sp, #-16]!; mov x29, sp; stp x1, x27, [sp, #-16]!: the function and
	// context
	static const uint32_t prologue[] = { 0xa9bf7bfd, 0x910003fd, 0xa9bf6fe1 };
	return memmem(code.bytes, code.size, prologue, sizeof(prologue));
}

void arch_signal_rule(struct frame_rule *rule_ret)
{
	// The kernel saves x0 to x30, sp and pc in the order of their DWARF numbers.
	frame_rule_init(rule_ret, FRAME_ORDINARY, FRAME_NOT_CALLED | FRAME_INTERRUPTS);
	rule_ret->cfa = value_from_register(
		ARCH_SP, sizeof(siginfo_t) + offsetof(ucontext_t, uc_mcontext.regs));
	rule_ret->return_address = value_at_cfa(8 * ARCH_PC);
	for (int i = 0; i < ARCH_PC; i++)
		frame_rule_restore(rule_ret, i, value_at_cfa(8 * i));
}

void arch_go_rule(int32_t frame_size, struct frame_rule *rule_ret)
{
	frame_rule_init(rule_ret, FRAME_ORDINARY, FRAME_CLOBBERS);
	rule_ret->cfa = value_from_register(ARCH_SP, frame_size);
	rule_ret->return_address =
		frame_size > 0 ? value_at_cfa(-frame_size) : value_from_register(ARCH_LINK, 0);
	if (frame_size > 0)
		frame_rule_restore(rule_ret, ARCH_FP, value_at_cfa(-frame_size - 8));
}

#endif
