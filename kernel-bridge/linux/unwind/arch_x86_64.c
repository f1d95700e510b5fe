#include "kernel-bridge/linux/unwind/arch.h"

#ifdef __x86_64__

#include <Zydis/Zydis.h>
#include <string.h>
#include <ucontext.h>

#include "base/macros.h"

// Whether the string literal `pattern` is at `at`, which may have wrapped below zero.
#define MATCHES(code, at, pattern) matches(code, at, pattern, sizeof(pattern) - 1)

static bool matches(struct code code, size_t at, const char *pattern, size_t size)
{
	return at < code.size && size <= code.size - at &&
	       memcmp(code.bytes + at, pattern, size) == 0;
}

static enum role role_of(ZydisRegister name, int32_t word)
{
	if (name == ZYDIS_REGISTER_RSP || (name == ZYDIS_REGISTER_ESP && word == 4))
		return ROLE_SP;
	if (name == ZYDIS_REGISTER_RBP || (name == ZYDIS_REGISTER_EBP && word == 4))
		return ROLE_FP;
	return ROLE_OTHER;
}

static enum role register_role(const ZydisDecodedOperand *operand, int32_t word)
{
	return operand->type == ZYDIS_OPERAND_TYPE_REGISTER ? role_of(operand->reg.value, word)
							    : ROLE_OTHER;
}

static struct effect memory_effect(int kind, enum role value, const ZydisDecodedOperand *memory,
				   int32_t word)
{
	enum role base = memory->mem.index ? ROLE_OTHER : role_of(memory->mem.base, word);
	return (struct effect){ kind, value, base, (int32_t)memory->mem.disp.value };
}

static void add_pop(struct instruction *instruction, enum role value, int32_t word)
{
	instruction_add(instruction, (struct effect){ EFFECT_LOAD, value, ROLE_SP, 0 });
	if (value != ROLE_SP)
		instruction_add(instruction, (struct effect){ EFFECT_SET, ROLE_SP, ROLE_SP, word });
}

// Describes the instructions that build and remove frames. Returns false for any other.
static bool decode_frame_effects(ZydisMnemonic mnemonic, const ZydisDecodedOperand *operands,
				 int32_t word, struct instruction *out)
{
	const ZydisDecodedOperand *to = &operands[0], *from = &operands[1];
	enum role target = register_role(to, word);
	switch (mnemonic) {
	case ZYDIS_MNEMONIC_PUSH:
	case ZYDIS_MNEMONIC_PUSHFD:
	case ZYDIS_MNEMONIC_PUSHFQ:
		instruction_add(out, (struct effect){ EFFECT_SET, ROLE_SP, ROLE_SP, -word });
		instruction_add(out, (struct effect){ EFFECT_STORE,
						      target == ROLE_FP ? ROLE_FP : ROLE_OTHER,
						      ROLE_SP });
		return true;
	case ZYDIS_MNEMONIC_POP:
		add_pop(out, target, word);
		return true;
	case ZYDIS_MNEMONIC_POPFD:
	case ZYDIS_MNEMONIC_POPFQ:
		add_pop(out, ROLE_OTHER, word);
		return true;
	case ZYDIS_MNEMONIC_LEAVE:
		instruction_add(out, (struct effect){ EFFECT_SET, ROLE_SP, ROLE_FP, 0 });
		add_pop(out, ROLE_FP, word);
		return true;
	case ZYDIS_MNEMONIC_ADD:
	case ZYDIS_MNEMONIC_SUB:
		if (target == ROLE_OTHER || from->type != ZYDIS_OPERAND_TYPE_IMMEDIATE)
			return false;
		int64_t change =
			mnemonic == ZYDIS_MNEMONIC_ADD ? from->imm.value.s : -from->imm.value.s;
		instruction_add(out,
				(struct effect){ EFFECT_SET, target, target, (int32_t)change });
		return true;
	case ZYDIS_MNEMONIC_LEA:
	case ZYDIS_MNEMONIC_MOV:
		if (to->type == ZYDIS_OPERAND_TYPE_MEMORY && register_role(from, word) == ROLE_FP)
			instruction_add(out, memory_effect(EFFECT_STORE, ROLE_FP, to, word));
		else if (target == ROLE_OTHER)
			return false;
		else if (from->type == ZYDIS_OPERAND_TYPE_MEMORY)
			instruction_add(out,
					memory_effect(mnemonic == ZYDIS_MNEMONIC_LEA ? EFFECT_SET
										     : EFFECT_LOAD,
						      target, from, word));
		else
			instruction_add(out, (struct effect){ EFFECT_SET, target,
							      register_role(from, word), 0 });
		return true;
	default:
		return false;
	}
}

static void decode_clobbers(const ZydisDecodedOperand *operands, size_t count,
			    struct instruction *out)
{
	for (size_t i = 0; i < count && out->effect_count < ARRAY_SIZE(out->effects); i++) {
		if (operands[i].type != ZYDIS_OPERAND_TYPE_REGISTER ||
		    !(operands[i].actions & ZYDIS_OPERAND_ACTION_MASK_WRITE))
			continue;
		enum role role = role_of(ZydisRegisterGetLargestEnclosing(
						 ZYDIS_MACHINE_MODE_LONG_64, operands[i].reg.value),
					 8);
		if (role != ROLE_OTHER)
			instruction_add(out, (struct effect){ EFFECT_SET, role, ROLE_OTHER, 0 });
	}
}

static void decode_jump(struct code code, size_t at, const ZydisDecodedOperand *target,
			struct instruction *out)
{
	if (target->type == ZYDIS_OPERAND_TYPE_IMMEDIATE) {
		out->flow = FLOW_JUMP;
		return;
	}
	out->flow = FLOW_INDIRECT;
	if (target->type != ZYDIS_OPERAND_TYPE_MEMORY || target->mem.base != ZYDIS_REGISTER_RIP)
		return;
	// A jump through the GOT is a tail call. After `push GOT+8` it enters the loader's lazy
	// resolver, which takes two words off the stack.
	out->flow = FLOW_RETURN;
	if (MATCHES(code, at - 6, "\xff\x35"))
		instruction_add(out, (struct effect){ EFFECT_SET, ROLE_SP, ROLE_SP, 16 });
}

// HotSpot points its frame pointer in two steps: mov %rsp,%rbp; add $N,%rbp. Each stands for both.
static bool decode_split_frame_pointer(struct code code, size_t at, struct instruction *out)
{
	static const char steps[] = "\x48\x8b\xec\x48\x83\xc5";
	size_t start = MATCHES(code, at, steps) ? at : at - 3;
	if (!MATCHES(code, start, steps) || start + sizeof(steps) > code.size)
		return false;
	int8_t offset = (int8_t)code.bytes[start + sizeof(steps) - 1];
	instruction_add(out, (struct effect){ EFFECT_SET, ROLE_FP, ROLE_SP, offset });
	return true;
}

void arch_decode(struct code code, size_t at, struct instruction *instruction_ret)
{
	struct instruction *out = instruction_ret;
	*out = (struct instruction){ .flow = FLOW_TRAP };
	ZydisDecoder decoder;
	ZydisDecodedInstruction decoded;
	ZydisDecodedOperand operands[ZYDIS_MAX_OPERAND_COUNT];
	int32_t word = code_word_size(code);
	if (code.is_32_bit)
		ZydisDecoderInit(&decoder, ZYDIS_MACHINE_MODE_LONG_COMPAT_32, ZYDIS_STACK_WIDTH_32);
	else
		ZydisDecoderInit(&decoder, ZYDIS_MACHINE_MODE_LONG_64, ZYDIS_STACK_WIDTH_64);
	if (!ZYAN_SUCCESS(ZydisDecoderDecodeFull(&decoder, code.bytes + at, code.size - at,
						 &decoded, operands)) ||
	    decoded.mnemonic == ZYDIS_MNEMONIC_HLT || decoded.mnemonic == ZYDIS_MNEMONIC_UD2 ||
	    decoded.mnemonic == ZYDIS_MNEMONIC_INT3)
		return;

	out->size = decoded.length;
	if (decoded.raw.imm[0].is_relative)
		out->distance = decoded.length + decoded.raw.imm[0].value.s;
	switch (decoded.meta.category) {
	case ZYDIS_CATEGORY_CALL:
		// A call of the next instruction is how 32-bit code learns its own address.
		out->flow = out->distance == decoded.length ? FLOW_NEXT : FLOW_CALL;
		if (out->flow == FLOW_NEXT)
			decode_frame_effects(ZYDIS_MNEMONIC_PUSH, operands, word, out);
		break;
	case ZYDIS_CATEGORY_RET:
		out->flow = FLOW_RETURN;
		break;
	case ZYDIS_CATEGORY_COND_BR:
		out->flow = FLOW_BRANCH;
		break;
	case ZYDIS_CATEGORY_UNCOND_BR:
		decode_jump(code, at, &operands[0], out);
		break;
	default:
		out->flow = FLOW_NEXT;
		if (!decode_split_frame_pointer(code, at, out) &&
		    !decode_frame_effects(decoded.mnemonic, operands, word, out))
			decode_clobbers(operands, decoded.operand_count, out);
	}
}

bool arch_starts_function(struct code code, size_t at)
{
	if (code.is_32_bit) // where a push is as likely to be of an argument
		return MATCHES(code, at, "\x55\x89\xe5");
	if (MATCHES(code, at, "\xf3\x0f\x1e\xfa") || // endbr64
	    MATCHES(code, at, "\x55\x48\x89\xe5") || MATCHES(code, at, "\x55\x48\x8b\xec"))
		return true; // push %rbp; mov %rsp,%rbp
	bool grows_stack = MATCHES(code, at, "\x50") || MATCHES(code, at, "\x53") ||
			   MATCHES(code, at, "\x55") || MATCHES(code, at, "\x48\x83\xec") ||
			   MATCHES(code, at, "\x48\x81\xec") ||
			   (MATCHES(code, at, "\x41") && at + 1 < code.size &&
			    (code.bytes[at + 1] & 0xfc) == 0x54);
	// What ends the function before: ret, padding, a jump, or a call that never returns.
	bool follows_padding = MATCHES(code, at - 1, "\xcc") || MATCHES(code, at - 1, "\x90") ||
			       MATCHES(code, at - 1, "\x00");
	return grows_stack && (at == 0 || (follows_padding && (code.address + at) % 16 == 0) ||
			       MATCHES(code, at - 1, "\xc3") || MATCHES(code, at - 2, "\xeb") ||
			       MATCHES(code, at - 2, "\xff\xe0") || MATCHES(code, at - 5, "\xe9") ||
			       MATCHES(code, at - 5, "\xe8"));
}

bool arch_may_follow_call(struct code code, size_t at)
{
	return true; // instructions cannot be decoded backwards
}

bool arch_starts_thread(struct code code, size_t at)
{
	// musl: syscall; test %eax,%eax; jnz parent; xor %ebp,%ebp
	return MATCHES(code, at - 6, "\x0f\x05\x85\xc0\x75") && MATCHES(code, at, "\x31\xed");
}

bool arch_is_in_clone(struct code code, size_t at)
{
	// glibc ends its rules just before: syscall; test %rax,%rax; jl error; jz child; ret
	return at < 9 && MATCHES(code, 0, "\x0f\x05\x48\x85\xc0");
}

bool arch_is_in_sigreturn(struct code code, size_t at)
{
	// mov $SYS_rt_sigreturn,%rax; syscall
	static const char sigreturn[] = "\x48\xc7\xc0\x0f\x00\x00\x00\x0f\x05";
	static const char shorter[] = "\xb8\x0f\x00\x00\x00\x0f\x05";
	return MATCHES(code, at, sigreturn) || MATCHES(code, at - 7, sigreturn) ||
	       MATCHES(code, at, shorter) || MATCHES(code, at - 5, shorter);
}

static size_t count_matches(struct code code, const char *pattern)
{
	size_t count = 0, size = strlen(pattern);
	const uint8_t *end = code.bytes + code.size;
	for (const uint8_t *at = code.bytes; (at = memmem(at, (size_t)(end - at), pattern, size));
	     at += size)
		count++;
	return count;
}

size_t arch_count_frame_records(struct code code)
{
	return count_matches(code, "\x55\x48\x89\xe5");
}

bool arch_is_v8(struct code code)
{
	// push %rbp; mov %rsp,%rbp; push %rsi; push %rdi; push %rax: the context, function and
	// count
	return !code.is_32_bit && (count_matches(code, "\x55\x48\x89\xe5\x56\x57\x50") ||
				   count_matches(code, "\x55\x48\x8b\xec\x56\x57\x50"));
}

void arch_signal_rule(struct frame_rule *rule_ret)
{
	static const uint8_t saved_as[] = { REG_RAX, REG_RDX, REG_RCX, REG_RBX, REG_RSI, REG_RDI,
					    REG_RBP, REG_RSP, REG_R8,  REG_R9,	REG_R10, REG_R11,
					    REG_R12, REG_R13, REG_R14, REG_R15 };
	frame_rule_init(rule_ret, FRAME_ORDINARY, FRAME_NOT_CALLED | FRAME_INTERRUPTS);
	rule_ret->cfa = value_from_register(ARCH_SP, offsetof(ucontext_t, uc_mcontext.gregs));
	rule_ret->return_address = value_at_cfa(8 * REG_RIP);
	for (unsigned i = 0; i < ARRAY_SIZE(saved_as); i++)
		frame_rule_restore(rule_ret, i, value_at_cfa(8 * saved_as[i]));
}

void arch_go_rule(int32_t frame_size, struct frame_rule *rule_ret)
{
	frame_rule_init(rule_ret, FRAME_ORDINARY, FRAME_CLOBBERS);
	rule_ret->cfa = value_from_register(ARCH_SP, frame_size + 8);
	rule_ret->return_address = value_at_cfa(-8);
	if (frame_size > 0)
		frame_rule_restore(rule_ret, ARCH_FP, value_at_cfa(-16));
}

#endif
