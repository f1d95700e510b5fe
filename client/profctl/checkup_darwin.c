#include <sys/sysctl.h>
#include <sys/utsname.h>

#include "client/profctl/checkup.h"

void checkup_system(struct checkup *checkup)
{
	struct utsname kernel = { 0 };
	uname(&kernel);
	checkup_add(checkup, "kernel", VERDICT_OK, "Darwin %s on %s", kernel.release,
		    kernel.machine);
	checkup_add(checkup, "stacks", VERDICT_LIMITED,
		    "they follow frame pointers, and kernel frames have no names");

	int owner = 0;
	if (sysctlbyname("ktrace.owning_pid", &owner, &(size_t){ sizeof(owner) }, NULL, 0) < 0)
		return;
	if (owner > 0)
		checkup_add(checkup, "trace", VERDICT_LIMITED,
			    "process %d holds the kernel's one trace\n"
			    "  unless that is profilerd, end its recording",
			    owner);
	else
		checkup_add(checkup, "trace", VERDICT_OK, "no other tool holds it");
}
