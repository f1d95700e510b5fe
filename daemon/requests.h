// What each `op` does, and who may ask for it.
#pragma once

#include "daemon/client.h"

// Writes the reply, or leaves the client in a state that leads to one. A failure is the caller's to
// send.
int requests_answer(struct client *client, const struct message *request, struct error *err);

// Gives the refusal for a file that the bridge could not open.
int requests_explain_open_failure(int code, struct error *err);
