// A function that can fail returns a negative errno, and says why in its caller's struct error.
// A message is a lower-case sentence; a remedy follows on lines indented by two spaces.
#pragma once

#include <errno.h>

#include "base/macros.h"

struct error {
	char message[1024];
};

void error_format(struct error *err, int errnum, const char *format, ...) PRINTF_LIKE(3);

// Sets the message and gives `code`, a negative errno. An argument may be err->message itself.
// These are macros so that static analysis sees the result.
#define error_set(err, code, ...)                  \
	({                                         \
		int code_ = (code);                \
		error_format(err, 0, __VA_ARGS__); \
		code_ < 0 ? code_ : -EIO;          \
	})

// The same, and appends the system's text for `code`.
#define error_system(err, code, ...)                    \
	({                                              \
		int code_ = (code);                     \
		error_format(err, -code_, __VA_ARGS__); \
		code_ < 0 ? code_ : -EIO;               \
	})

#define error_errno(err, ...) error_system(err, -errno, __VA_ARGS__)
#define error_no_memory(err) error_set(err, -ENOMEM, "out of memory")
