// A library. Each build names its busy function with -DWORK=NAME.
#include "tests/workloads/spin.h"

#ifndef WORK
#define WORK work
#endif

static NOINLINE void WORK(void)
{
	SPIN();
}

void plugin_run(void)
{
	WORK();
}
