// Writes text that processes and users chose, so that a terminal shows it and does not obey it.
#pragma once

#include <stddef.h>
#include <stdio.h>

#include "base/macros.h"

// Screens are laid out for this many columns.
#define TERMINAL_COLUMNS 100

// Like fprintf, with every control character spelled out, line ends included.
void terminal_print(FILE *out, const char *format, ...) PRINTF_LIKE(2);

// The same, and then ends the line.
void terminal_line(FILE *out, const char *format, ...) PRINTF_LIKE(2);

// Writes `word` so that a shell reads it back as one word.
void terminal_shell_word(FILE *out, const char *word);

// Both take text that is already printable (base/text.h).
size_t terminal_width(const char *text);
size_t terminal_fit(const char *text, size_t columns); // How many bytes of it fit.
