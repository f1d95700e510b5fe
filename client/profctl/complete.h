// `profctl --complete WORD...`, which the shells' completion scripts call.
#pragma once

#include <stddef.h>

// `words` follow "profctl", up to the one being typed, which may be empty. Prints what could take
// its place, one on a line, each with a tab and a description. Or, as a line of its own, asks the
// shell for ":files", ":directories", ":pids", or ":command N", which begins at words[N].
void complete(char *const *words, size_t count);
