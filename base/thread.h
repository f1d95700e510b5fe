// Starts worker threads.
#pragma once

#include <pthread.h>

#include "base/error.h"

// The thread takes no signals. `purpose` is for the message.
int thread_start(pthread_t *thread_ret, const char *purpose, void *(*run)(void *), void *argument,
		 struct error *err);
