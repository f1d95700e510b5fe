// Runs name jobs on other threads, so that whoever drains the ring never waits for a file.
#pragma once

#include "base/error.h"
#include "client/model/name_jobs.h"

struct namer;

#define NAMER_NO_DAEMON "" // in place of a socket's path

int namer_create(const char *socket_path, struct namer **namer_ret, struct error *err);
void namer_destroy(struct namer *namer); // Accepts NULL.

// Takes the jobs off their list, and moves the answers so far into `answers`.
// In between it waits up to `timeout_ms` (-1: for ever) for all jobs. Returns whether all are done.
bool namer_exchange(struct namer *namer, name_job_list *jobs, int timeout_ms,
		    name_answer_list *answers);
