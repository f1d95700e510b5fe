#include <mntent.h>
#include <string.h>
#include <sys/utsname.h>

#include "base/cleanup.h"
#include "base/linux_level.h"
#include "client/profctl/checkup.h"
#include "client/profctl/command.h"

DEFINE_CLEANUP(mount_table_cleanup, FILE *, endmntent)

struct setting {
	char text[128]; // empty if it cannot be read
};

static struct setting read_setting(const char *path)
{
	struct setting setting = { "" };
	AUTO(file_cleanup) FILE *file = fopen(path, "re");
	if (file && fgets(setting.text, sizeof(setting.text), file))
		setting.text[strcspn(setting.text, "\n")] = '\0';
	return setting;
}

static void check_kernel(struct checkup *checkup)
{
	struct utsname kernel = { 0 };
	uname(&kernel);
	uint64_t level = linux_level(kernel.release, kernel.version);
	if (level < LINUX_LEVEL(6, 1, 0))
		checkup_add(checkup, "kernel", VERDICT_FAILED,
			    "Linux %s is too old\n  boot Linux 6.1 or later", kernel.release);
	else if (!linux_lets_samples_copy(level))
		checkup_add(
			checkup, "kernel", VERDICT_LIMITED,
			"on Linux %s, samples have whole stacks only in code with frame pointers\n"
			"  update to 6.1.36 or a later 6.1, or to 6.3.10 or later",
			kernel.release);
	else
		checkup_add(checkup, "kernel", VERDICT_OK, "Linux %s on %s", kernel.release,
			    kernel.machine);
}

static void check_bpf(struct checkup *checkup)
{
	if (access("/sys/kernel/btf/vmlinux", R_OK) < 0)
		checkup_add(checkup, "bpf", VERDICT_FAILED,
			    "there is no /sys/kernel/btf/vmlinux\n"
			    "  mount /sys, or boot a kernel built with CONFIG_DEBUG_INFO_BTF");
	else if (strstr(read_setting("/sys/kernel/security/lockdown").text, "[confidentiality]"))
		checkup_add(checkup, "bpf", VERDICT_FAILED,
			    "the kernel is locked down against being read\n"
			    "  boot with lockdown=integrity");
	else
		checkup_add(checkup, "bpf", VERDICT_OK, "the kernel describes its types");
}

static void check_sample_rate(struct checkup *checkup)
{
	struct setting rate = read_setting("/proc/sys/kernel/perf_event_max_sample_rate");
	if (!*rate.text)
		checkup_add(checkup, "sample rate", VERDICT_FAILED,
			    "the kernel shows no perf events\n"
			    "  mount /proc, or boot a kernel built with CONFIG_PERF_EVENTS");
	else if (strtol(rate.text, NULL, 10) < DEFAULT_FREQUENCY_HZ)
		checkup_add(checkup, "sample rate", VERDICT_LIMITED,
			    "the kernel allows only %s Hz\n"
			    "  sudo sysctl kernel.perf_event_max_sample_rate=100000",
			    rate.text);
	else
		checkup_add(checkup, "sample rate", VERDICT_OK, "up to %s Hz", rate.text);
}

static void check_kernel_symbols(struct checkup *checkup)
{
	if (access("/proc/kallsyms", F_OK) < 0)
		checkup_add(checkup, "kernel names", VERDICT_LIMITED,
			    "there is no /proc/kallsyms, so kernel frames have no names\n"
			    "  boot a kernel built with CONFIG_KALLSYMS");
	else if (strcmp(read_setting("/proc/sys/kernel/kptr_restrict").text, "2") == 0)
		checkup_add(checkup, "kernel names", VERDICT_LIMITED,
			    "the kernel hides its symbols from root, so its frames have no names\n"
			    "  sudo sysctl kernel.kptr_restrict=1");
	else
		checkup_add(checkup, "kernel names", VERDICT_OK, "from /proc/kallsyms");
}

static void check_cgroups(struct checkup *checkup)
{
	AUTO(mount_table_cleanup) FILE *mounts = setmntent("/proc/self/mounts", "re");
	for (const struct mntent *mount; mounts && (mount = getmntent(mounts));) {
		if (strcmp(mount->mnt_type, "cgroup2") == 0) {
			checkup_add(checkup, "cgroups", VERDICT_OK, "version 2, at %s",
				    mount->mnt_dir);
			return;
		}
	}
	checkup_add(checkup, "cgroups", VERDICT_LIMITED,
		    "version 2 is not mounted, so --cgroup cannot capture\n"
		    "  sudo mount -t cgroup2 cgroup2 /sys/fs/cgroup");
}

void checkup_system(struct checkup *checkup)
{
	check_kernel(checkup);
	check_bpf(checkup);
	check_sample_rate(checkup);
	check_kernel_symbols(checkup);
	check_cgroups(checkup);
}
