#include "client/report/phrases.h"

#include <inttypes.h>
#include <stdarg.h>
#include <string.h>

#include "base/text.h"
#include "client/text/terminal.h"
#include "client/text/units.h"

struct phrase phrase_printf(const char *format, ...)
{
	struct phrase phrase;
	va_list arguments;
	va_start(arguments, format);
	vsnprintf(phrase.text, sizeof(phrase.text), format, arguments);
	va_end(arguments);
	return phrase;
}

void phrase_add(struct phrase *phrase, const char *format, ...)
{
	size_t length = strlen(phrase->text);
	va_list arguments;
	va_start(arguments, format);
	vsnprintf(phrase->text + length, sizeof(phrase->text) - length, format, arguments);
	va_end(arguments);
}

struct phrase phrase_cut(const char *text, size_t columns)
{
	struct phrase clean;
	text_clean(clean.text, sizeof(clean.text), text, strlen(text), TEXT_PRINTABLE);
	if (terminal_width(clean.text) <= columns)
		return clean;
	return phrase_printf("%.*s…", (int)terminal_fit(clean.text, columns - 1), clean.text);
}

// Returns how much of `text` is the name of an operator, whose brackets are not arguments.
static size_t operator_length(const char *text)
{
	size_t length = strlen("operator");
	if (strncmp(text, "operator", length) != 0)
		return 0;
	return length + (strncmp(text + length, "()", 2) == 0 ? 2 : strspn(text + length, "<>=-"));
}

// A C++ function template is demangled with its return type in front.
static const char *skip_return_type(const char *name)
{
	const char *start = name;
	size_t depth = 0;
	for (const char *next = name; *next && (depth || !operator_length(next)); next++) {
		if (!depth && *next == '(' && next > start && next[-1] != ':')
			break;
		depth += strchr("<(", *next) ? 1 : strchr(">)", *next) && depth ? (size_t)-1 : 0;
		start = !depth && *next == ' ' ? next + 1 : start;
	}
	return strstr(start, ">(") ? start : name;
}

// Brackets count only straight after a name: Rust's <T as Trait>::f and Go's (*T).f need theirs.
struct phrase phrase_function(const struct model *model, uint32_t function)
{
	const char *name = skip_return_type(model->functions.items[function].name);
	struct phrase brief = { "" };
	size_t length = 0, depth = 0, literal = 0;
	for (const char *next = name; *next && length + 1 < sizeof(brief.text); next++) {
		bool follows_name = length && !strchr(":. &", brief.text[length - 1]);
		literal = literal > 1 ? literal - 1 : operator_length(next);
		if (!literal && strchr("<(", *next) && (depth || follows_name))
			depth++;
		else if (depth)
			depth -= !literal && (*next == ')' || (*next == '>' && next[-1] != '-'));
		else if (strcmp(next, " const") == 0 ||
			 (strncmp(next, " <", 2) == 0 && next > name && next[-1] == '<'))
			break;
		else
			brief.text[length++] = *next;
	}
	return depth ? phrase_printf("%s", name) : brief;
}

struct phrase phrase_marked_function(const struct model *model, uint32_t function)
{
	return phrase_printf("%s%s", phrase_function(model, function).text,
			     model_function_in_kernel(model, function) ? " [k]" : "");
}

struct phrase phrase_callers(const struct model *model, const struct function_figures *figures)
{
	struct phrase callers = { "" };
	for (size_t i = 0; i < ARRAY_SIZE(figures->callers) && figures->callers[i]; i++)
		phrase_add(&callers, "%s%s", i ? " < " : "",
			   phrase_function(model, figures->callers[i]).text);
	return callers;
}

static bool is_named(const struct model *model, const struct frame *frame)
{
	return model->functions.items[frame->function].named;
}

struct phrase phrase_frames(const struct model *model, const frame_list *frames, size_t columns)
{
	size_t first_named = 0;
	while (first_named < frames->count && !is_named(model, &frames->items[first_named]))
		first_named++;

	struct phrase path = { "" };
	const char *joint = "";

	for (size_t i = frames->count; i--;) {
		if (*path.text && i > first_named && !is_named(model, &frames->items[i])) {
			joint = " > … > ";
			continue;
		}
		struct phrase name =
			phrase_cut(phrase_function(model, frames->items[i].function).text, columns);
		struct phrase longer = phrase_printf("%s%s%s", name.text, joint, path.text);
		if (*path.text && terminal_width(longer.text) > columns) {
			return terminal_width(path.text) + strlen(". > ") > columns
				       ? path
				       : phrase_printf("… > %s", path.text);
		}

		path = longer;
		joint = " > ";
	}
	return path;
}

struct phrase phrase_call_path(const struct model *model, uint32_t stack, size_t columns)
{
	AUTO(array_cleanup) frame_list frames = { 0 };
	call_path_own(model, stack, &frames);
	return phrase_frames(model, &frames, columns);
}

struct phrase phrase_wait(const struct model *model, uint32_t wait_object)
{
	const struct wait_object *object = &model->wait_objects.items[wait_object];
	const char *name = *object->name == '/' && strlen(object->name) > 24
				   ? path_short_name(object->name)
				   : object->name;
	if (object->kind == PROFILERD_WAIT_FUTEX && (*name || object->address))
		return *name ? phrase_printf("futex %s", name)
			     : phrase_printf("futex %#" PRIx64, object->address);
	if (object->kind == PROFILERD_WAIT_SLEEP)
		return phrase_printf("timer");
	if (*object->syscall || *name)
		return phrase_printf("%s%s%s", object->syscall,
				     *object->syscall && *name ? " " : "", name);
	if (!wait_object)
		return phrase_printf("unknown object");
	return phrase_printf("%s", object->kind == PROFILERD_WAIT_IO ? "disk IO" : "kernel wait");
}

struct phrase phrase_site(const struct model *model, const struct wait_figures *site,
			  size_t columns)
{
	struct phrase others = site->objects > 1 ? phrase_printf(" +%s", COUNT(site->objects - 1))
						 : (struct phrase){ "" };
	return phrase_printf("%s%s",
			     phrase_cut(phrase_wait(model, site->wait_object).text,
					columns - strlen(others.text))
				     .text,
			     others.text);
}

struct phrase phrase_waiting(const struct model *model, uint32_t wait_object)
{
	const struct wait_object *object = &model->wait_objects.items[wait_object];
	if (!wait_object)
		return phrase_printf("blocked");
	if (object->kind == PROFILERD_WAIT_SLEEP)
		return phrase_printf("sleeping on a timer");
	bool in_call = *object->syscall && object->kind != PROFILERD_WAIT_FUTEX;
	return phrase_printf("blocked %s %s", in_call ? "in" : "on",
			     phrase_wait(model, wait_object).text);
}

static struct phrase glob_for(const char *name, const struct crowd *crowd)
{
	return crowd->numbered ? phrase_printf("%.*s*", (int)pool_stem_length(name), name)
			       : phrase_printf("%s", name);
}

struct phrase phrase_pool_glob(const struct model *model, uint32_t pool)
{
	struct crowd members = pool_members(model, pool);
	return glob_for(model->threads.items[pool].name, &members);
}

struct phrase phrase_group(const struct model *model, enum group_by by, uint32_t group)
{
	size_t size = by == BY_POOL ? pool_members(model, group).size : 1;
	if (size > 1)
		return phrase_printf("%s (%s threads)", phrase_pool_glob(model, group).text,
				     COUNT(size));
	struct group_identity who = group_identify(model, by, group);
	int32_t id = who.tid ?: who.pid;
	return id ? phrase_printf("%s %d", who.name, id) : phrase_printf("%s", who.name);
}

struct phrase phrase_actor(const struct pass *pass, uint32_t actor)
{
	const struct thread *thread = pass_actor_thread(pass, actor);
	if (!actor)
		return phrase_printf("an unknown thread");
	if (thread_is_stand_in(thread))
		return phrase_printf(thread_is_idle(thread) ? "an idle CPU" : "unrecorded threads");
	return phrase_printf("%s %d", pass_actor_name(pass, actor), thread->tid);
}

struct phrase phrase_crowd(const struct pass *pass, const struct crowd *crowd)
{
	if (crowd->size == 1 || thread_is_stand_in(pass_actor_thread(pass, crowd->actor)))
		return phrase_actor(pass, crowd->actor);
	const struct thread *thread = pass_actor_thread(pass, crowd->actor);
	return phrase_printf("%s %s %s", COUNT(crowd->size),
			     glob_for(pass_actor_name(pass, crowd->actor), crowd).text,
			     thread_is_main(thread) ? "processes" : "threads");
}

struct phrase phrase_rival(const struct pass *pass, const struct crowd *crowd)
{
	if (thread_is_idle(pass_actor_thread(pass, crowd->actor)))
		return phrase_printf("waking an idle CPU");
	return phrase_printf("behind %s", phrase_crowd(pass, crowd).text);
}

// Returns the word that best tells this run from others: the first that looks like a file's name
// and is not the value of an option such as -I.
static const char *telling_word(const char *arguments)
{
	const char *previous = arguments;
	for (const char *word = arguments; *word; word += strcspn(word, " ")) {
		word += strspn(word, " ");
		size_t length = strcspn(word, " ");
		bool is_value = *previous == '-' &&
				strspn(previous + 1, "ABCDEFGHIJKLMNOPQRSTUVWXYZ") + 1 ==
					strcspn(previous, " ");
		if (*word != '-' && !is_value && length > 2 && memchr(word + 1, '.', length - 1))
			return word;
		previous = word;
	}
	return NULL;
}

struct phrase phrase_command(const struct team *team, size_t columns)
{
	const char *program = *team->args ? team->args : team->name;
	const char *arguments = program + strcspn(program, " ");
	if (*program == '/') {
		for (program = arguments; program[-1] != '/';)
			program--;
	}
	const char *word = telling_word(arguments);
	if (word && word + strcspn(word, " ") >= program + columns && word > arguments + 1)
		return phrase_cut(PHRASE("%.*s … %s", (int)(arguments - program), program, word),
				  columns);
	return phrase_cut(program, columns);
}
