#include "kernel-bridge/darwin/trace.h"

#include <inttypes.h>

#include "base/clock.h"
#include "protocol/profilerd_wire.h"

#define BUFFER_RECORDS (1 << 20)
// Shorter waits are not worth a walk of the stack. They get that of a like wait.
#define LEAST_SAMPLED_WAIT_NS (50 * NS_PER_US)

#define SAMPLES B_SYSTEM_PROFILER_SAMPLING_EVENTS
#define OFFCPU PROFILERD_OFFCPU_EVENTS
#define SCHEDULING (B_SYSTEM_PROFILER_SCHEDULING_EVENTS | OFFCPU)
#define STACKS (SAMPLES | OFFCPU)

#define NO_ACTION 0
#define ACTION 1
#define TIMER 0

// Makes calls until the first failure, which it keeps.
struct steps {
	const struct kd_system *system;
	int result;
	const char *failed;
};

static void note(struct steps *steps, int result, const char *name)
{
	steps->result = result;
	steps->failed = name;
}

static int control(const struct kd_system *system, enum kd_operation operation, int value,
		   void *data, size_t *size)
{
	const int name[] = { KD_CTL_KERN, KD_KERN_KDEBUG, operation, value };
	return system->sysctl(name, ARRAY_SIZE(name), data, size ?: &(size_t){ 0 });
}

static void operate(struct steps *steps, enum kd_operation operation, int value)
{
	if (!steps->result)
		note(steps, control(steps->system, operation, value, NULL, NULL), "kern.kdebug");
}

static void set_bytes(struct steps *steps, const char *name, const void *value, size_t size)
{
	if (!steps->result)
		note(steps, steps->system->set(name, value, size), name);
}

static void set(struct steps *steps, const char *name, uint32_t value)
{
	set_bytes(steps, name, &value, sizeof(value));
}

static void set_pair(struct steps *steps, const char *name, uint64_t index, uint64_t value)
{
	set_bytes(steps, name, (uint64_t[]){ index, value }, 2 * sizeof(uint64_t));
}

// A count that an earlier owner raised cannot be lowered, and need not be.
static void raise_count(struct steps *steps, const char *name)
{
	if (steps->result)
		return;
	set(steps, name, 1);
	if (steps->result == -EINVAL)
		steps->result = 0;
}

static uint64_t to_ticks(const struct kd_system *system, uint64_t ns)
{
	struct kd_timebase timebase = system->timebase();
	return (uint64_t)((unsigned __int128)ns * timebase.denominator / timebase.numerator);
}

static void set_filter(struct steps *steps, uint32_t flags)
{
	static const struct {
		enum kd_subclass subclass;
		uint32_t flags;
	} needs[] = {
		{ KD_PROCESSES, UINT32_MAX },
		{ KD_IMAGES, UINT32_MAX },
		{ KD_SCHEDULING, SCHEDULING },
		{ KD_INTERRUPTS, SCHEDULING },
		{ KD_SYSTEM_CALLS, OFFCPU },
		{ KD_MACH_TRAPS, OFFCPU },
		{ KD_DISK, B_SYSTEM_PROFILER_IO_SCHEDULING_EVENTS | OFFCPU },
		{ KD_SAMPLES, STACKS },
		{ KD_SAMPLED_THREADS, STACKS },
		{ KD_SAMPLED_STACKS, STACKS },
		{ KD_SAMPLED_TASKS, STACKS },
		{ KD_SAMPLED_WAITS, OFFCPU },
	};
	uint8_t filter[KD_TYPE_FILTER_SIZE] = { 0 };
	for (size_t i = 0; i < ARRAY_SIZE(needs); i++)
		if (flags & needs[i].flags)
			filter[needs[i].subclass / 8] |= 1 << needs[i].subclass % 8;
	size_t size = sizeof(filter);
	if (!steps->result)
		note(steps, control(steps->system, KD_SET_TYPE_FILTER, 0, filter, &size),
		     "kern.kdebug");
}

static void set_action(struct steps *steps, uint32_t flags)
{
	uint32_t samplers =
		KD_SAMPLER_THREAD_INFO | KD_SAMPLER_KERNEL_STACK | KD_SAMPLER_USER_STACK;
	if (flags & PROFILERD_SNAPSHOT_EVENTS)
		samplers |= KD_SAMPLER_THREAD_HOLDS | KD_SAMPLER_TASK_VALUES;
	raise_count(steps, "kperf.action.count");
	set_pair(steps, "kperf.action.samplers", ACTION, samplers);
	set_pair(steps, "kperf.action.ucallstack_depth", ACTION, KD_MAX_USER_FRAMES);
	set_pair(steps, "kperf.action.kcallstack_depth", ACTION, KD_MAX_KERNEL_FRAMES);
}

static void set_timer(struct steps *steps, struct kd_trace_settings settings)
{
	raise_count(steps, "kperf.timer.count");
	if (settings.flags & SAMPLES)
		set_pair(steps, "kperf.timer.period", TIMER,
			 to_ticks(steps->system, settings.sample_period_ns));
	set_pair(steps, "kperf.timer.action", TIMER, settings.flags & SAMPLES ? ACTION : NO_ACTION);
}

static void set_wait_action(struct steps *steps, uint32_t flags)
{
	uint64_t threshold = to_ticks(steps->system, LEAST_SAMPLED_WAIT_NS);
	set_bytes(steps, "kperf.lazy.wait_time_threshold", &threshold, sizeof(threshold));
	set(steps, "kperf.lazy.wait_action", flags & OFFCPU ? ACTION : NO_ACTION);
}

// An owner that died has left the trace running, so it is reset first.
static void take(struct steps *steps)
{
	set(steps, "kperf.reset", 1);
	operate(steps, KD_REMOVE, 0);
	operate(steps, KD_SET_BUFFER_SIZE, BUFFER_RECORDS);
	operate(steps, KD_SET_UP, 0);
	operate(steps, KD_SET_FLAGS, KD_WITHOUT_COPROCESSORS);
}

static struct steps change(const struct kd_system *system, uint32_t earlier_flags,
			   struct kd_trace_settings settings)
{
	struct steps steps = { system };
	uint32_t touched = earlier_flags | settings.flags;
	if (!earlier_flags)
		take(&steps);
	if (earlier_flags & STACKS)
		set(&steps, "kperf.sampling", 0);
	set_filter(&steps, settings.flags);
	if (touched & STACKS)
		set_action(&steps, settings.flags);
	if (touched & SAMPLES)
		set_timer(&steps, settings);
	if (touched & OFFCPU)
		set_wait_action(&steps, settings.flags);
	if (!earlier_flags)
		operate(&steps, KD_ENABLE, 1);
	if (settings.flags & STACKS)
		set(&steps, "kperf.sampling", 1);
	return steps;
}

// Each step is tried whatever became of the last.
static void give_up(const struct kd_system *system)
{
	set(&(struct steps){ system }, "kperf.sampling", 0);
	operate(&(struct steps){ system }, KD_ENABLE, 0);
	set(&(struct steps){ system }, "kperf.reset", 1);
	operate(&(struct steps){ system }, KD_REMOVE, 0);
}

void kd_trace_release(struct kd_trace *trace)
{
	if (trace->settings.flags)
		give_up(trace->system);
	trace->settings.flags = 0;
}

static int name_owner(const struct kd_system *system, struct error *err)
{
	int32_t pid = 0;
	char name[64] = "";
	system->get("ktrace.owning_pid", &pid, sizeof(pid));
	system->get("ktrace.configured_by", name, sizeof(name) - 1);
	return error_set(err, -EBUSY,
			 "the kernel's trace has one owner at a time, and %s (pid %d) holds it\n"
			 "  end that recording, and try again",
			 *name ? name : "another tool", pid);
}

// The kernel would lengthen a shorter period without saying so.
static int check_support(const struct kd_system *system, struct kd_trace_settings settings,
			 struct error *err)
{
	uint64_t value = 0;
	if (settings.flags & OFFCPU &&
	    system->get("kperf.lazy.wait_time_threshold", &value, sizeof(value)) == -ENOENT)
		return error_set(err, -EOPNOTSUPP,
				 "this kernel cannot sample the stacks on which threads wait\n"
				 "  leave out offcpu: --flags samples,sched,io");
	if (settings.flags & SAMPLES &&
	    system->get("kperf.limits.timer_min_period_ns", &value, sizeof(value)) == 0 &&
	    settings.sample_period_ns < value)
		return error_set(err, -ERANGE,
				 "cannot sample every %" PRIu64 " ns: the kernel allows %" PRIu64
				 " Hz",
				 settings.sample_period_ns, NS_PER_S / value);
	return 0;
}

int kd_trace_configure(struct kd_trace *trace, struct kd_trace_settings settings, struct error *err)
{
	if (!settings.flags) {
		kd_trace_release(trace);
		return 0;
	}
	int result = check_support(trace->system, settings, err);
	if (result < 0)
		return result;
	struct steps steps = change(trace->system, trace->settings.flags, settings);
	if (steps.result == 0) {
		trace->settings = settings;
		return 0;
	}
	if (trace->settings.flags)
		change(trace->system, trace->settings.flags | settings.flags, trace->settings);
	else if (steps.result == -EBUSY)
		return name_owner(trace->system, err);
	else
		give_up(trace->system);
	return error_system(err, steps.result, "cannot set up the kernel's trace: %s",
			    steps.failed);
}

ssize_t kd_trace_read(const struct kd_trace *trace, struct kd_record *records, size_t room)
{
	size_t size = room * sizeof(*records);
	int result = control(trace->system, KD_READ, 0, records, &size);
	return result < 0 ? result : (ssize_t)MIN(size, room);
}
