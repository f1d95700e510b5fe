// Builds a statement for ClickHouse. Whatever a user or a process named goes in through the
// functions that quote it.
#pragma once

#include "base/macros.h"
#include "client/model/stack_text.h"

// The buffer always ends in a NUL, which its count leaves out.
void sql_add(text_buffer *sql, const char *format, ...) PRINTF_LIKE(2);
void sql_add_string(text_buffer *sql, const char *text);
// As a pattern for LIKE. The glob knows * and ?, and a backslash takes away their meaning.
void sql_add_glob(text_buffer *sql, const char *glob);

// Whether it can stand between backquotes or quotes as it is.
bool sql_is_plain_name(const char *name);
