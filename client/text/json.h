// JSON through jansson, for text that may not be valid UTF-8.
#pragma once

#include <jansson.h>
#include <stdio.h>

#include "base/cleanup.h"
#include "base/error.h"

DEFINE_CLEANUP(json_cleanup, json_t *, json_decref)

// Returns a string in which each invalid byte is U+FFFD, or JSON's null if `text` is NULL.
// Like jansson's own constructors, returns NULL when out of memory; json_pack() passes that on.
json_t *json_text(const char *text);

// Appends `item`, which it takes over, and returns `array`. If either is NULL or memory runs out,
// releases both and returns NULL, so that a run of calls needs one check.
json_t *json_push(json_t *array, json_t *item);

// The same for a member of an object.
json_t *json_put(json_t *object, const char *key, json_t *value);

// Takes over `value` and writes it on one line, in ASCII: safe on a terminal too.
// A NULL value stands for a lack of memory.
int json_print_line(json_t *value, FILE *out, struct error *err);

// The same without the line end.
int json_print(json_t *value, FILE *out, struct error *err);
