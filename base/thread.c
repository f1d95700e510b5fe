#include "base/thread.h"

#include <signal.h>

int thread_start(pthread_t *thread_ret, const char *purpose, void *(*run)(void *), void *argument,
		 struct error *err)
{
	sigset_t all, before;
	sigfillset(&all);
	pthread_sigmask(SIG_SETMASK, &all, &before);
	int code = pthread_create(thread_ret, NULL, run, argument);
	pthread_sigmask(SIG_SETMASK, &before, NULL);
	return code ? error_system(err, -code, "cannot start the %s thread", purpose) : 0;
}
