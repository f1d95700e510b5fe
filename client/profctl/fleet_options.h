// What push and fleet share on the command line.
#pragma once

#include "client/fleet/clickhouse.h"
#include "client/profctl/command.h"

// clang-format off
#define SERVER_OPTIONS(options) \
	{ "database", 0, OPTION_TEXT, &(options).database, "NAME", "the default is profilerd" }, \
	{ "user", 0, OPTION_TEXT, &(options).user, "NAME", "the default is $CLICKHOUSE_USER" }, \
	{ "password-file", 0, OPTION_TEXT, &(options).password_file, "FILE", \
	  "holds the password; the default is $CLICKHOUSE_PASSWORD" }, \
	{ "ca-file", 0, OPTION_TEXT, &(options).ca_file, "FILE", \
	  "the authority that signed the server's certificate" }
// clang-format on

// `option` is the one that gives the URL.
int server_connect(struct clickhouse *server, const struct clickhouse_options *options,
		   const char *option, struct error *err);

// Rewrites each as "key=value", without the spaces around its parts.
int labels_check(const text_list *labels, struct error *err);
