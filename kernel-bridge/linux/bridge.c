#include "kernel-bridge/bridge.h"

#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <sys/socket.h>

#include "base/cleanup.h"
#include "kernel-bridge/linux/capture.h"
#include "kernel-bridge/linux/image_set.h"
#include "kernel-bridge/linux/images.h"
#include "kernel-bridge/linux/lending.h"
#include "kernel-bridge/linux/rounds.h"

// Without samples, the timer still checks for switches that the kernel left out.
#define CHECK_PERIOD_NS (10 * NS_PER_MS)

static struct capture *capture_of(struct bridge *bridge)
{
	return CONTAINER_OF(bridge, struct capture, bridge);
}

static void wake(struct capture *capture)
{
	eventfd_write(capture->wake_fd, 1);
}

static int start(struct capture *capture, struct error *err)
{
	capture->keeper.now = MAX(capture->keeper.now, clock_now_ns());
	capture->next_tick = capture->keeper.now + TICK_NS;
	if (feeds_start(capture) < 0 || perf_events_start(capture) < 0 || losses_start(capture) < 0)
		return error_no_memory(err);
	scans_request(&capture->scans, SCAN_EVERY_TASK);
	return 0;
}

static void stop(struct capture *capture)
{
	errands_cancel(&capture->errands);
	merge_deinit(&capture->merge);
	capture->keeper.sink.deliver = NULL;
	tasks_clear(capture);
	capture->keeper.sink = capture->config.sink;
	waits_clear(&capture->waits);
	offcpu_clear(&capture->offcpu);
	block_io_clear(&capture->block_io);
	census_clear_devices(&capture->keeper);
	capture->scans.requested = 0;
	capture->oldest_sync.ticket = capture->newest_sync.ticket = 0;
}

static int attach(struct capture *capture, const struct bridge_demand *demand, struct error *err)
{
	uint32_t wants = demand->flags ? WANT_TASKS | wants_of_flags(demand->flags) : 0;
	uint64_t period_ns = wants & WANT_SAMPLES ? demand->sample_period_ns
			     : wants & WANT_SCHED ? CHECK_PERIOD_NS
						  : 0;
	int result = perf_events_set(capture, period_ns, wants & WANT_IMAGES, err);
	return result < 0 ? result : programs_attach(&capture->programs, wants, err);
}

static int apply(struct capture *capture, const struct bridge_demand *demand, struct error *err)
{
	int result = capture->demand.flags || !demand->flags ? 0 : start(capture, err);
	if (result == 0)
		result = attach(capture, demand, err);
	return result < 0 ? result
			  : programs_watch(&capture->programs, demand->watches, demand->watch_count,
					   err);
}

static int set_demand(struct bridge *bridge, const struct bridge_demand *demand, struct error *err)
{
	struct capture *capture = capture_of(bridge);
	uint32_t attached_before = capture->programs.attached;
	uint8_t everywhere_before = *capture->programs.wanted_everywhere;
	int result = apply(capture, demand, err);
	if (result < 0) {
		struct error ignored;
		attach(capture, &capture->demand, &ignored);
	} else {
		if (demand->snapshot_period_ns != capture->demand.snapshot_period_ns)
			capture->next_snapshot = 0;
		capture->demand = *demand;
		capture->demand.watches = NULL;
		*capture->programs.wanted_everywhere = wants_of_flags(demand->flags_everywhere);
		if (demand->user_stack_rate)
			*capture->programs.quota_page_cost_ns =
				STACK_PAGE_SIZE * NS_PER_S / demand->user_stack_rate;
		// The owner of a team that nobody followed may have changed unseen.
		if (demand->flags & BRIDGE_GUARDED)
			scans_request(&capture->scans, SCAN_EVERY_TASK);
	}

	if (!capture->demand.flags)
		stop(capture);
	if (!(capture->programs.attached & WANT_IO))
		block_io_clear(&capture->block_io);
	if (capture->programs.attached != attached_before ||
	    *capture->programs.wanted_everywhere != everywhere_before)
		TEAM_FOREACH(&capture->keeper.census, team)
			tasks_review_wants(capture, process_of(team));
	wake(capture);
	return result;
}

static void want_team(struct bridge *bridge, const struct team *team, uint32_t flags)
{
	struct capture *capture = capture_of(bridge);
	struct process *process = process_of(team);
	uint32_t wants = wants_of_flags(flags);
	// The kernel is ahead of us, and may have added to the byte: leave it alone if we can.
	if (wants == process->wants || team == capture->keeper.census.kernel)
		return;
	process->wants = wants;
	capture->programs.wanted_by_process[process->key % PID_LIMIT] = wants;
	tasks_review_wants(capture, process);
}

static void read_sleepers(struct bridge *bridge, const struct team *team)
{
	offcpu_need_stacks(&capture_of(bridge)->offcpu, team);
}

static uint64_t sync_stream(struct bridge *bridge)
{
	struct capture *capture = capture_of(bridge);
	struct sync_request *request =
		capture->oldest_sync.ticket ? &capture->newest_sync : &capture->oldest_sync;
	*request = (struct sync_request){ ++capture->last_ticket, clock_now_ns() };
	capture->has_new_sync = true;
	wake(capture);
	return request->ticket;
}

static int64_t run(struct bridge *bridge)
{
	return round_run(capture_of(bridge));
}

static int open_file(struct bridge *bridge, uint32_t number, const struct bridge_user *user,
		     uint64_t ticket)
{
	return lending_start(capture_of(bridge), number, user, ticket);
}

static int find_cgroup(struct bridge *bridge, const char *path, uint64_t *id_ret, struct error *err)
{
	return cgroups_find(&capture_of(bridge)->cgroups, path, id_ret, err);
}

static void destroy(struct bridge *bridge)
{
	struct capture *capture = capture_of(bridge);
	struct error ignored;
	if (capture->demand.flags)
		set_demand(bridge, &(struct bridge_demand){ 0 }, &ignored);
	if (!errands_deinit(&capture->errands))
		return;
	image_set_clear(capture, &capture->tasks.kernel);
	census_deinit(&capture->keeper);
	files_deinit(&capture->files);
	feeds_deinit(&capture->feeds);
	perf_events_deinit(capture);
	programs_deinit(&capture->programs);
	cgroups_deinit(&capture->cgroups);
	fd_cleanup(&capture->wake_fd);
	fd_cleanup(&bridge->fd);
	free(capture);
}

static const struct bridge_operations operations = {
	.destroy = destroy,
	.set_demand = set_demand,
	.want_team = want_team,
	.read_sleepers = read_sleepers,
	.sync = sync_stream,
	.run = run,
	.open_file = open_file,
	.find_cgroup = find_cgroup,
};

static int check_proc(struct error *err)
{
	char pid[16] = "";
	if (readlink("/proc/self", pid, sizeof(pid) - 1) > 0 && strtol(pid, NULL, 10) == getpid())
		return 0;
	return error_set(err, -EOPNOTSUPP,
			 "/proc does not show the daemon's own pid namespace\n"
			 "  mount one for it, as with unshare --mount-proc");
}

static int watch_fd(struct capture *capture, int fd)
{
	return epoll_ctl(capture->bridge.fd, EPOLL_CTL_ADD, fd,
			 &(struct epoll_event){ .events = EPOLLIN });
}

static int init(struct capture *capture, struct error *err)
{
	syscalls_init(&capture->waits.syscalls);
	int result = check_proc(err);
	if (result == 0)
		result = programs_init(&capture->programs, capture->waits.syscalls.traits, err);
	if (result == 0)
		result = files_init(&capture->files, err);
	if (result < 0)
		return result;
	if (watch_fd(capture, capture->wake_fd) < 0 ||
	    watch_fd(capture, capture->programs.doorbell.fd) < 0)
		return error_errno(err, "cannot poll the kernel's rings");
	tasks_init(capture);
	if (feeds_init(capture) < 0 || perf_events_init(capture) < 0 ||
	    images_add_kernel(capture) < 0)
		return error_no_memory(err);
	capture->scheduler_text = kernel_scheduler_text();
	capture->keeper.sink = capture->config.sink;
	return 0;
}

const int bridge_socket_type = SOCK_SEQPACKET;

int bridge_create(struct bridge **bridge_ret, const struct bridge_config *config, struct error *err)
{
	struct capture *capture = calloc(1, sizeof(*capture));
	if (!capture)
		return error_no_memory(err);
	capture->config = *config;
	capture->bridge = (struct bridge){ &operations, &capture->keeper.census,
					   epoll_create1(EPOLL_CLOEXEC) };
	capture->wake_fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
	errands_init(&capture->errands, capture, &capture->merge, capture->wake_fd);
	cgroups_init(&capture->cgroups);
	int result = init(capture, err);
	if (result < 0)
		destroy(&capture->bridge);
	else
		*bridge_ret = &capture->bridge;
	return result;
}
