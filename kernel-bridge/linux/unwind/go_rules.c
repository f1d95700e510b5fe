#include "kernel-bridge/linux/unwind/go_rules.h"

#include <string.h>

#include "base/macros.h"
#include "kernel-bridge/linux/unwind/arch.h"

#define FRAME_SIZE_MAX (1 << 30)

struct special_function {
	const char *name;
	enum frame_kind kind;
	unsigned flags;
};

// The runtime also numbers these, but differently in each release.
static const struct special_function special_functions[] = {
	{ "_rt0_amd64", FRAME_OUTERMOST },
	{ "_rt0_amd64_linux", FRAME_OUTERMOST },
	{ "_rt0_arm64_linux", FRAME_OUTERMOST },
	{ "runtime.goexit", FRAME_OUTERMOST },
	{ "runtime.mstart", FRAME_OUTERMOST },
	{ "runtime.rt0_go", FRAME_OUTERMOST },
	{ "runtime.clone", FRAME_CLONE },
	{ "runtime.systemstack", FRAME_GO_SYSTEM_CALL },
	{ "runtime.asmcgocall", FRAME_GO_SYSTEM_CALL },
	{ "runtime.morestack", FRAME_GO_GROW },
	{ "runtime.mcall", FRAME_GO_PARK },
	{ "runtime.schedule", FRAME_GO_SCHEDULE },
	{ "gogo", FRAME_GO_RESUME },
	{ "runtime.cgocallback", FRAME_GO_CALLBACK },
#ifdef __aarch64__ // where Go's frame records, unlike C's, do not lead to the caller's stack
		   // pointer
	{ "runtime.walltime", FRAME_GO_CLOCK },
	{ "runtime.nanotime1", FRAME_GO_CLOCK },
	// These move the stack pointer by hand, so only their instructions describe their frames.
	{ "crosscall2", FRAME_UNKNOWN },
	{ "runtime.callCgoMmap", FRAME_UNKNOWN },
	{ "runtime.callCgoMunmap", FRAME_UNKNOWN },
	{ "runtime.callCgoSigaction", FRAME_UNKNOWN },
#endif
	// A signal handler makes it seem that the interrupted code called these.
	{ "runtime.asyncPreempt", FRAME_ORDINARY, FRAME_INTERRUPTS },
	{ "runtime.sigpanic", FRAME_ORDINARY, FRAME_INTERRUPTS },
};

static const struct special_function *find_special(const struct go_function *function)
{
	for (size_t i = 0; i < ARRAY_SIZE(special_functions); i++)
		if (strcmp(function->name, special_functions[i].name) == 0)
			return &special_functions[i];
	return NULL;
}

bool go_rules_cover(const struct go_function *function)
{
	const struct special_function *special = find_special(function);
	return special ? special->kind != FRAME_UNKNOWN
		       : !(function->flags & GO_FUNCTION_WRITES_SP);
}

static bool is_signal_trampoline(const struct go_table *table, uint64_t address)
{
	static const char prefix[] = "runtime.sigreturn";
	struct go_function function;
	return go_table_find(table, address, &function) &&
	       strncmp(function.name, prefix, strlen(prefix)) == 0;
}

bool go_rules_find(const struct go_table *table, uint64_t next, bool after_call,
		   struct frame_rule *rule_ret)
{
	// A handler returns to the trampoline's very first instruction.
	if (is_signal_trampoline(table, next)) {
		arch_signal_rule(rule_ret);
		return true;
	}
	struct go_function function;
	if (!go_table_find(table, next - after_call, &function) || !go_rules_cover(&function))
		return false;
	int32_t frame_size = go_table_frame_size(table, &function, next - after_call);
	if (frame_size > FRAME_SIZE_MAX)
		return false;
	arch_go_rule(frame_size, rule_ret);
	const struct special_function *special = find_special(&function);
	if (special) {
		rule_ret->kind = special->kind;
		rule_ret->flags |= special->flags;
	}
	// To fake such a call, the handler has pushed the link register.
	if (!ARCH_CALL_PUSHES && rule_ret->flags & FRAME_INTERRUPTS) {
		frame_rule_restore(rule_ret, ARCH_LINK, value_at_cfa(0));
		frame_rule_restore(rule_ret, ARCH_SP,
				   (struct value_rule){ .kind = VALUE_CFA, .offset = 16 });
	}
	return true;
}
