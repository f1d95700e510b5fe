// libcurl, loaded on demand: with its TLS libraries it would triple the start of every command.
#pragma once

#define CURL_DISABLE_TYPECHECK
#include <curl/curl.h>

#include "base/error.h"

// clang-format off
#define CURL_FUNCTIONS(X) \
	X(easy_init) X(easy_cleanup) X(easy_setopt) X(easy_perform) X(easy_getinfo) \
	X(easy_strerror) X(slist_append) X(slist_free_all) X(url) X(url_set) X(url_get) \
	X(url_cleanup) X(free)
// clang-format on

#define DECLARE_CURL_FUNCTION(name) __typeof__(curl_##name) *(name);

extern struct curl_library {
	CURL_FUNCTIONS(DECLARE_CURL_FUNCTION)
} libcurl;

int curl_library_load(struct error *err);
