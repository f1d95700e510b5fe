// Demangles C++ names and, where the system has a demangler for them, Rust's.
#pragma once

// Returns a string for the caller to free, or NULL if it cannot.
char *demangle_name(const char *name);
