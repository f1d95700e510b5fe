#include "base/clock.h"
#include "client/profctl/command.h"
#include "client/profctl/daemon_link.h"
#include "client/profctl/flag_names.h"
#include "client/text/json.h"
#include "client/text/table.h"
#include "client/text/terminal.h"
#include "client/text/units.h"

static bool json;

static double per_second(uint64_t count, int64_t since)
{
	return (double)count * NS_PER_S / (double)MAX(clock_now_ns() - since, 1);
}

static json_t *text_or_null(const char *text)
{
	return json_text(*text ? text : NULL);
}

static json_t *subscription_json(const struct profilerd_subscription *listed)
{
	return json_pack("{sI so so sI so si si so si sI sI sI sI sf}", "id",
			 (json_int_t)listed->id, "name", text_or_null(listed->name), "file",
			 text_or_null(*listed->label == '/' ? listed->label : ""), "flags",
			 (json_int_t)listed->flags, "flag_names",
			 json_text(flag_names_of(listed->flags).text), "pid", listed->pid, "uid",
			 listed->uid, "scope", json_text(listed->scope), "interval",
			 listed->interval_us, "buffer_size", (json_int_t)listed->buffer_size,
			 "age_ns", (json_int_t)(clock_now_ns() - listed->start_time), "events",
			 (json_int_t)listed->events, "dropped", (json_int_t)listed->dropped,
			 "events_per_second", per_second(listed->events, listed->start_time));
}

static int print_json(const struct profilerd *connection, const struct profilerd_status *status,
		      struct error *err)
{
	json_t *list = json_array();
	for (size_t i = 0; i < status->subscription_count; i++)
		list = json_push(list,
				 subscription_json(profilerd_status_subscription(connection, i)));
	return json_print_line(json_pack("{sb si si sI sI sI sI sI so}", "running", true, "version",
					 status->version, "pid", status->pid, "uptime_ns",
					 (json_int_t)(clock_now_ns() - status->start_time),
					 "cpu_ns", (json_int_t)status->cpu_ns,
					 "peak_resident_bytes",
					 (json_int_t)status->peak_resident_bytes, "kernel_lost",
					 (json_int_t)status->kernel_lost, "late",
					 (json_int_t)status->late, "subscriptions", list),
			       stdout, err);
}

static int print_text(const struct profilerd *connection, const struct profilerd_status *status,
		      struct error *err)
{
	int64_t uptime = clock_now_ns() - status->start_time;
	printf("profilerd (pid %d) has run for %s, using %s of CPU (%s of one) and at most %s.\n",
	       status->pid, DURATION(uptime), DURATION(status->cpu_ns),
	       PERCENT_FINE(status->cpu_ns, uptime), BYTES(status->peak_resident_bytes));
	if (status->kernel_lost)
		printf("%s events were lost in the kernel.\n", COUNT(status->kernel_lost));
	if (!status->subscription_count) {
		puts("It has no subscriptions.");
		return 0;
	}

	AUTO(table_deinit) struct table table = { 0 };
	table_columns(&table, ">ID|<NAME|>PID|>AGE|>EVENTS|>RATE|>LOST|<FLAGS|<SCOPE|<FILE");
	for (size_t i = 0; i < status->subscription_count; i++) {
		const struct profilerd_subscription *listed =
			profilerd_status_subscription(connection, i);
		uint32_t identity = B_SYSTEM_PROFILER_TEAM_EVENTS |
				    B_SYSTEM_PROFILER_THREAD_EVENTS |
				    B_SYSTEM_PROFILER_IMAGE_EVENTS | PROFILERD_DETAIL_EVENTS;
		table_cell(&table, "%llu", (unsigned long long)listed->id);
		table_text(&table, *listed->name ? listed->name : "-");
		table_cell(&table, "%d", listed->pid);
		table_text(&table, DURATION(clock_now_ns() - listed->start_time));
		table_text(&table, COUNT(listed->events));
		table_cell(&table, "%s/s",
			   COUNT((uint64_t)per_second(listed->events, listed->start_time)));
		table_text(&table, COUNT(listed->dropped));
		table_text(&table, flag_names_of(listed->flags & ~identity ?: listed->flags).text);
		table_text(&table, listed->scope);
		table_text(&table, listed->label);
	}
	putchar('\n');
	return table_print(&table, stdout, err);
}

static int run_status(const struct invocation *invocation, struct error *err)
{
	AUTO(connection_cleanup) struct profilerd *connection = NULL;
	const struct profilerd_status *status;
	int result = daemon_connect(invocation->socket_path, false, &connection, err);
	// For root, that is how things are between recordings.
	if (result == -ECONNREFUSED && geteuid() == 0) {
		if (json)
			return json_print_line(
				json_pack("{sb s[]}", "running", false, "subscriptions"), stdout,
				err);
		terminal_line(stdout,
			      "No profilerd listens on %s. profctl starts one when it needs it.",
			      profilerd_socket_path(invocation->socket_path));
		return 0;
	}
	if (result < 0)
		return result;
	if ((result = profilerd_status(connection, &status)) < 0)
		return error_set(err, result, "%s", profilerd_error(connection));
	return json ? print_json(connection, status, err) : print_text(connection, status, err);
}

const struct command status_command = {
	.name = "status",
	.summary = "show the daemon's subscriptions, rates, losses and cost",
	.synopsis = "[OPTIONS]",
	.description = "Lists running recordings and every other subscriber that you may see.\n",
	.examples = "sudo profctl status\n"
		    "sudo profctl status --json\n",
	.takes = TAKES_SOCKET,
	.options =
		(const struct command_option[]){
			{ "json", 0, OPTION_FLAG, &json, NULL, "print JSON" },
			{ 0 },
		},
	.run = run_status,
};
