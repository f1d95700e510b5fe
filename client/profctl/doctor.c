#include <assert.h>
#include <stdarg.h>
#include <string.h>

#include "client/profctl/checkup.h"
#include "client/profctl/command.h"
#include "client/text/json.h"
#include "client/text/terminal.h"

#define REMEDY "\n  "

static const char *const verdict_names[] = { "ok", "limited", "failed" };
static bool json;

void checkup_add(struct checkup *checkup, const char *subject, enum verdict verdict,
		 const char *format, ...)
{
	assert(checkup->count < ARRAY_SIZE(checkup->findings));
	struct finding *finding = &checkup->findings[checkup->count++];
	*finding = (struct finding){ subject, verdict };
	va_list arguments;
	va_start(arguments, format);
	vsnprintf(finding->text, sizeof(finding->text), format, arguments);
	va_end(arguments);
}

// Ends `text` at its first line, and returns the next, or NULL.
static char *cut_line(char *text)
{
	char *end = strstr(text, REMEDY);
	if (!end)
		return NULL;
	*end = '\0';
	return end + strlen(REMEDY);
}

static void print_text(struct finding *finding)
{
	char *line = cut_line(finding->text);
	terminal_line(stdout, "%-8s %-13s %s", verdict_names[finding->verdict], finding->subject,
		      finding->text);
	for (char *next; line; line = next) {
		next = cut_line(line);
		terminal_line(stdout, "%24s %s", "", line);
	}
}

static json_t *finding_json(struct finding *finding)
{
	const char *remedy = cut_line(finding->text);
	return json_pack("{ss ss so so}", "check", finding->subject, "result",
			 verdict_names[finding->verdict], "detail", json_text(finding->text),
			 "remedy", json_text(remedy));
}

static int run_doctor(const struct invocation *invocation, struct error *err)
{
	static struct checkup checkup;
	checkup_system(&checkup);
	checkup_capture(&checkup, invocation->socket_path);

	bool failed = false;
	json_t *list = json ? json_array() : NULL;
	for (size_t i = 0; i < checkup.count; i++) {
		failed |= checkup.findings[i].verdict == VERDICT_FAILED;
		if (json)
			list = json_push(list, finding_json(&checkup.findings[i]));
		else
			print_text(&checkup.findings[i]);
	}
	return (json ? json_print_line(list, stdout, err) : 0) ?: failed;
}

const struct command doctor_command = {
	.name = "doctor",
	.summary = "check what this machine supports, and say how to mend the rest",
	.synopsis = "[OPTIONS]",
	.description =
		"Looks at the kernel and its settings, reaches the daemon, and captures each kind of event\n"
		"for its own process. Exits with 1 if a check failed; a limited one does not count.\n",
	.examples = "sudo profctl doctor\n"
		    "profctl doctor --json\n",
	.takes = TAKES_SOCKET,
	.options =
		(const struct command_option[]){
			{ "json", 0, OPTION_FLAG, &json, NULL, "print JSON" },
			{ 0 },
		},
	.run = run_doctor,
};
