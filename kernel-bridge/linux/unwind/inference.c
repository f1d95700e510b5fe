#include "kernel-bridge/linux/unwind/inference.h"

#include "base/macros.h"

#define PATHS_MAX 256
#define INSTRUCTIONS_MAX 4096 // in one search
#define GENERATED_INSTRUCTIONS_MAX 16 // these are searched anew for each sample
#define INSTRUCTION_WORK 16
#define FUNCTION_MAX_BYTES (32 * KIB)
#define ENTRY_MAX_BYTES 128
#define FUNCTION_STARTS_MAX 4
#define OFFSET_MAX (1 << 28)

const struct frame_rule no_rule = { .kind = FRAME_UNKNOWN };

const struct frame_rule frame_pointer_rule = {
	.kind = FRAME_ORDINARY,
	.flags = FRAME_INFERRED | FRAME_CLOBBERS,
	.cfa = { .kind = VALUE_REGISTER, .base = ARCH_FP, .offset = 16 },
	.return_address = { .kind = VALUE_AT_CFA, .offset = -8 },
	.count = 1,
	.registers = { { .kind = VALUE_AT_CFA, .target = ARCH_FP, .offset = -16 } },
};

static const uint8_t register_of[] = {
	[ROLE_SP] = ARCH_SP, [ROLE_FP] = ARCH_FP, [ROLE_LINK] = ARCH_LINK
};
static const struct value_rule unknown = { .kind = VALUE_UNDEFINED };

// One way through the code. Values are in terms of the registers where the search began.
struct path {
	size_t at;
	size_t calls; // passed so far; any may be one that never returns
	bool followed, has_restored_fp;
	struct value_rule registers[ROLE_OTHER + 1];
	struct {
		struct value_rule address, value;
	} saved[ROLE_OTHER]; // the first store of each register
	struct value_rule overwritten; // the highest address that anything else was pushed to
	struct value_rule call_sp; // the highest stack pointer at a call
};

// How sure a way out of the function is.
enum evidence {
	NO_EVIDENCE,
	TAIL_JUMP,
	FRAME_RECORD,
	RETURN
};

struct search {
	struct code code;
	int32_t word, call_size; // in bytes; the second is what a call pushes
	bool is_generated; // and so may return by any means
	size_t goal; // an instruction, or SIZE_MAX for the way out
	size_t calls_max, instructions_left;
	struct path paths[PATHS_MAX];
	size_t path_count;
	enum evidence evidence;
	struct frame_rule *rule;
};

static struct value_rule add(struct value_rule value, int64_t offset)
{
	offset += value.offset;
	if (value.kind != VALUE_REGISTER || offset < -OFFSET_MAX || offset > OFFSET_MAX)
		return offset == value.offset ? value : unknown;
	return value_from_register(value.base, (int32_t)offset);
}

static bool comparable(struct value_rule a, struct value_rule b)
{
	return a.kind == VALUE_REGISTER && b.kind == VALUE_REGISTER && a.base == b.base;
}

static bool same(struct value_rule a, struct value_rule b)
{
	return comparable(a, b) && a.offset == b.offset;
}

static bool at_or_below(struct value_rule a, struct value_rule b)
{
	return comparable(a, b) && a.offset <= b.offset;
}

static bool is_initial(struct value_rule value, enum role role)
{
	return same(value, value_from_register(register_of[role], 0));
}

static struct value_rule load(const struct path *path, struct value_rule address)
{
	for (enum role role = ROLE_FP; role < ROLE_OTHER; role++)
		if (same(address, path->saved[role].address))
			return path->saved[role].value;
	if (address.kind != VALUE_REGISTER || at_or_below(address, path->overwritten))
		return unknown;
	address.kind = VALUE_AT_REGISTER;
	return address;
}

static void store(struct path *path, struct value_rule address, enum role role)
{
	if (address.kind != VALUE_REGISTER)
		return;
	for (enum role other = ROLE_FP; other < ROLE_OTHER; other++)
		if (same(address, path->saved[other].address))
			path->saved[other].address = unknown;
	if (role != ROLE_OTHER && path->saved[role].address.kind != VALUE_REGISTER) {
		path->saved[role].address = address;
		path->saved[role].value = path->registers[role];
	} else if (same(address, path->registers[ROLE_SP]) &&
		   !at_or_below(address, path->overwritten)) {
		path->overwritten = address;
	}
}

static void pass_call(struct path *path)
{
	path->calls++;
	path->registers[ROLE_LINK] = unknown;
	if (!at_or_below(path->registers[ROLE_SP], path->call_sp))
		path->call_sp = path->registers[ROLE_SP];
}

static void offer(struct search *search, enum evidence evidence, struct value_rule cfa,
		  struct value_rule return_address, struct value_rule fp)
{
	if (evidence <= search->evidence)
		return;
	bool usable = cfa.kind == VALUE_REGISTER && return_address.kind != VALUE_UNDEFINED &&
		      (cfa.base != ARCH_SP || cfa.offset >= search->call_size);
	// A frame still to be built rules out the frame pointer, even if nothing else is learnt. So
	// does a return from generated code that takes no frame down.
	if (!usable && evidence != FRAME_RECORD &&
	    !(search->is_generated && evidence == RETURN && is_initial(fp, ROLE_FP)))
		return;
	struct frame_rule *rule = search->rule;
	search->evidence = evidence;
	frame_rule_init(rule, usable ? FRAME_ORDINARY : FRAME_UNKNOWN,
			FRAME_INFERRED | FRAME_CLOBBERS);
	rule->cfa = cfa;
	rule->return_address = return_address;
	if (!is_initial(fp, ROLE_FP))
		frame_rule_restore(rule, ARCH_FP, fp);
}

// A call that never returns can be followed by the next function, whose return address would
// seem to lie right at the stack pointer of that call. No aligned frame has it there.
static struct value_rule load_return_address(const struct path *path, struct value_rule address)
{
	return at_or_below(address, path->call_sp) ? unknown : load(path, address);
}

static void offer_exit(struct search *search, const struct path *path, enum evidence evidence)
{
	struct value_rule sp = path->registers[ROLE_SP];
	if (search->goal == SIZE_MAX)
		offer(search, evidence, add(sp, search->call_size),
		      ARCH_CALL_PUSHES ? load_return_address(path, sp) : path->registers[ROLE_LINK],
		      path->registers[ROLE_FP]);
}

// `record` is the address of a saved frame pointer, with the return address above it.
static void offer_record(struct search *search, const struct path *path, struct value_rule record)
{
	if (search->goal == SIZE_MAX)
		offer(search, FRAME_RECORD, add(record, 2 * search->word),
		      load_return_address(path, add(record, search->word)), load(path, record));
}

static void apply(struct search *search, struct path *path, struct effect effect)
{
	struct value_rule address = add(path->registers[effect.base], effect.offset);
	if (effect.kind == EFFECT_STORE) {
		store(path, address, effect.value);
		return;
	}
	// The frame pointer may have been saved before the search began.
	bool may_be_record =
		is_initial(address, ROLE_SP) ||
		(search->is_generated && path->saved[ROLE_FP].address.kind != VALUE_REGISTER);
	bool builds_frame = effect.kind == EFFECT_SET && effect.base == ROLE_SP && !path->calls &&
			    (same(address, path->saved[ROLE_FP].address) || may_be_record);
	bool removes_frame = effect.kind == EFFECT_LOAD && effect.base == ROLE_SP &&
			     is_initial(address, ROLE_FP);
	if (effect.value == ROLE_FP && (builds_frame || removes_frame))
		offer_record(search, path, address);
	// A function that aligns its stack first has a frame record with a mere copy of its return
	// address, and gets its stack pointer back from a register that is not followed here.
	if (effect.value == ROLE_SP && address.kind != VALUE_REGISTER && path->has_restored_fp &&
	    search->evidence == FRAME_RECORD && !search->is_generated) {
		search->evidence = RETURN;
		search->rule->kind = FRAME_UNKNOWN;
	}
	if (effect.value == ROLE_FP)
		path->has_restored_fp =
			effect.kind == EFFECT_LOAD && effect.base == ROLE_SP && effect.offset == 0;
	if (effect.value != ROLE_OTHER)
		path->registers[effect.value] =
			effect.kind == EFFECT_LOAD ? load(path, address) : address;
}

// The last steps of a function that aligned its stack: its frame is gone, and its stack pointer is
// in a register that is not followed here. Its prologue would only mislead.
static void rule_out_realigned_exit(struct search *search, const struct path *path)
{
	if (search->goal == SIZE_MAX && search->evidence == NO_EVIDENCE && !search->is_generated &&
	    !path->calls && path->registers[ROLE_SP].kind != VALUE_REGISTER &&
	    is_initial(path->registers[ROLE_FP], ROLE_FP))
		search->evidence = RETURN;
}

static void fork_path(struct search *search, const struct path *path, size_t at)
{
	if (search->path_count == PATHS_MAX || at > search->code.size ||
	    path->calls > search->calls_max)
		return;
	for (size_t i = 0; i < search->path_count; i++)
		if (search->paths[i].at == at && search->paths[i].calls <= path->calls)
			return;
	struct path *added = &search->paths[search->path_count++];
	*added = *path;
	added->at = at;
	added->followed = false;
}

// Runs up to the first instruction that goes elsewhere. Returns true at the goal.
static bool follow(struct search *search, struct path *path)
{
	while (path->at != search->goal) {
		if (path->at >= search->code.size || !search->instructions_left)
			return false;
		search->instructions_left--;
		struct instruction instruction;
		arch_decode(search->code, path->at, &instruction);
		for (size_t i = 0; i < instruction.effect_count; i++)
			apply(search, path, instruction.effects[i]);
		size_t target = path->at + (size_t)instruction.distance;
		path->at += instruction.size;

		switch (instruction.flow) {
		case FLOW_NEXT:
			continue;
		case FLOW_CALL:
			pass_call(path);
			fork_path(search, path, path->at);
			break;
		case FLOW_BRANCH:
			fork_path(search, path, path->at);
			fork_path(search, path, target);
			break;
		case FLOW_JUMP:
			if (target >= search->code.size)
				offer_exit(search, path, TAIL_JUMP);
			fork_path(search, path, target);
			break;
		case FLOW_INDIRECT:
			offer_exit(search, path, path->has_restored_fp ? RETURN : TAIL_JUMP);
			break;
		case FLOW_RETURN:
			offer_exit(search, path, RETURN);
			rule_out_realigned_exit(search, path);
			break;
		case FLOW_TRAP:
			break;
		}
		return false;
	}
	return true;
}

// Follows every path from `path`, those with the fewest calls first, until one returns or meets
// the goal. Returns true in the second case, with that path in *path.
static bool explore(struct search *search, struct path *path, size_t instructions, size_t *work)
{
	bool met = false;
	search->path_count = 0;
	search->instructions_left = instructions;
	fork_path(search, path, path->at);
	while (!met && search->evidence != RETURN && search->instructions_left) {
		struct path *next = NULL;
		for (struct path *other = search->paths; other < search->paths + search->path_count;
		     other++)
			if (!other->followed && (!next || other->calls < next->calls))
				next = other;
		if (!next)
			break;
		next->followed = true;
		*path = *next;
		met = follow(search, path);
	}
	*work += INSTRUCTION_WORK * (instructions - search->instructions_left);
	return met;
}

static struct path path_from(size_t at)
{
	struct path path = { .at = at, .registers[ROLE_OTHER] = unknown };
	for (enum role role = ROLE_SP; role < ROLE_OTHER; role++)
		path.registers[role] = value_from_register(register_of[role], 0);
	return path;
}

// Where a register's value at the function's entry is now.
static struct value_rule find_initial(const struct search *search, const struct path *path,
				      enum role role)
{
	struct value_rule address = path->saved[role].address;
	if (is_initial(path->registers[role], role))
		return path->registers[role];
	if (!is_initial(path->saved[role].value, role) || address.kind != VALUE_REGISTER ||
	    address.base != ARCH_SP)
		return unknown;
	return value_at_cfa(address.offset - search->call_size);
}

// `path` has come from the function's entry.
static void offer_entry(struct search *search, const struct path *path)
{
	struct value_rule entry_sp = value_from_register(ARCH_SP, 0);
	struct value_rule fp = path->registers[ROLE_FP];
	// Prefer the frame pointer where there is one: alloca() in a loop moves the other.
	bool has_fp = comparable(fp, entry_sp) && same(fp, path->saved[ROLE_FP].address);
	enum role role =
		has_fp || !comparable(path->registers[ROLE_SP], entry_sp) ? ROLE_FP : ROLE_SP;
	if (comparable(path->registers[role], entry_sp))
		offer(search, RETURN,
		      value_from_register(register_of[role],
					  search->call_size - path->registers[role].offset),
		      ARCH_CALL_PUSHES ? value_at_cfa(-search->call_size)
				       : find_initial(search, path, ROLE_LINK),
		      find_initial(search, path, ROLE_FP));
}

// Tries the nearest places that look like a function's start, until one leads to the goal.
static void search_from_start(struct search *search, const struct inference_request *request,
			      size_t *work)
{
	search->goal = request->at;
	size_t tries = 0;
	for (size_t back = request->after_call; back <= MIN(request->at, FUNCTION_MAX_BYTES);
	     back++) {
		size_t start = request->at - back;
		bool outermost = start == request->entry || arch_starts_thread(search->code, start);
		++*work;
		if (!outermost && !arch_starts_function(search->code, start))
			continue;
		struct path path = path_from(start);
		if (explore(search, &path, INSTRUCTIONS_MAX, work)) {
			if (outermost)
				frame_rule_init(search->rule, FRAME_OUTERMOST, 0);
			else
				offer_entry(search, &path);
			return;
		}
		if (++tries == FUNCTION_STARTS_MAX)
			return;
	}
}

// The paths are left unset: there are many, and generated code is searched for every sample.
static void search_init(struct search *search, struct code code, size_t calls_max,
			struct frame_rule *rule)
{
	search->code = code;
	search->word = code_word_size(code);
	search->call_size = ARCH_CALL_PUSHES * search->word;
	search->is_generated = false;
	search->goal = SIZE_MAX;
	search->calls_max = calls_max;
	search->evidence = NO_EVIDENCE;
	search->rule = rule;
	frame_rule_init(rule, FRAME_UNKNOWN, 0);
}

// The call that a program's entry makes never returns, and another function can follow at once.
static bool is_first_call(const struct inference_request *request, size_t *work)
{
	if (!request->after_call || request->at - 1 - request->entry >= ENTRY_MAX_BYTES)
		return false;
	struct search search;
	struct frame_rule unused;
	search_init(&search, request->code, 1, &unused);
	search.goal = request->at;
	struct path path = path_from(request->entry);
	return explore(&search, &path, INSTRUCTIONS_MAX, work);
}

void infer_rule(const struct inference_request *request, size_t *work, struct frame_rule *rule_ret)
{
	if (arch_is_in_sigreturn(request->code, request->at)) {
		arch_signal_rule(rule_ret);
		return;
	}
	if (is_first_call(request, work)) {
		frame_rule_init(rule_ret, FRAME_OUTERMOST, 0);
		return;
	}
	struct search search;
	search_init(&search, request->code, SIZE_MAX, rule_ret);
	bool in_clone = arch_is_in_clone(request->code, request->at);
	struct path path = path_from(request->at);
	if (request->after_call)
		pass_call(&path);
	explore(&search, &path, INSTRUCTIONS_MAX, work);
	if (search.evidence < FRAME_RECORD)
		search_from_start(&search, request, work);
	if (in_clone && rule_ret->kind == FRAME_ORDINARY)
		rule_ret->kind = FRAME_CLONE;
}

// For code without a frame that goes on to move its return address. Until then, that is on top;
// from then on, what is on top is no address of code, and the stack ends there.
static void assume_just_called(struct search *search)
{
	struct path path = path_from(0);
	search->evidence = NO_EVIDENCE;
	offer_exit(search, &path, RETURN);
}

static void infer_or_trust_frame_pointer(struct code code, struct path path, size_t instructions,
					 enum evidence enough, size_t *work,
					 struct frame_rule *rule_ret)
{
	struct search search;
	search_init(&search, code, path.calls, rule_ret);
	search.is_generated = true;
	explore(&search, &path, instructions, work);
	if (search.evidence < enough)
		*rule_ret = frame_pointer_rule;
	else if (search.evidence == TAIL_JUMP)
		rule_ret->flags |= FRAME_TENTATIVE;
	else if (rule_ret->kind == FRAME_UNKNOWN && !search.calls_max)
		assume_just_called(&search);
}

void infer_v8_rule(const struct inference_request *request, size_t *work,
		   struct frame_rule *rule_ret)
{
	struct path path = path_from(request->at);
	if (request->after_call)
		path.calls++;
	infer_or_trust_frame_pointer(request->code, path, INSTRUCTIONS_MAX,
				     request->after_call ? FRAME_RECORD : TAIL_JUMP, work,
				     rule_ret);
}

void infer_generated_rule(struct code code, size_t at, size_t *work, struct frame_rule *rule_ret)
{
	infer_or_trust_frame_pointer(code, path_from(at), GENERATED_INSTRUCTIONS_MAX, FRAME_RECORD,
				     work, rule_ret);
}
