#pragma once

#include <stddef.h>
#include <stdio.h>

void base64_print(const void *bytes, size_t size, FILE *out);
