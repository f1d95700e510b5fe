// Numbers as people read them, each with its unit.
//
// The functions return their text by value. The macros give it as a string that lasts until the
// end of the statement, for printf: `printf("%s", DURATION(ns))`.
#pragma once

#include <stdint.h>

struct unit_text {
	char text[48];
};

struct unit_text units_duration(int64_t ns); // 850 ns, 130 us, 3.8 ms, 12.3 s
struct unit_text units_compact_duration(int64_t ns); // 3ms: exact, and as options take it
struct unit_text units_bytes(uint64_t bytes); // 512 B, 4.1 MB, 210 MB
struct unit_text units_count(uint64_t count); // 1,742

// 46%, or with a decimal 38.5%. Only none is 0% and only all is 100%.
struct unit_text units_percent(double part, double whole, int decimals);

// A time since the start of a recording, as --since takes it: 7.312s. It is rounded down, to as
// many decimals as tell apart two times that lie `resolution_ns` apart.
struct unit_text units_offset(int64_t ns, int64_t resolution_ns);

// Both take nanoseconds since 1970, and give local time.
struct unit_text units_clock(int64_t wall_ns); // 14:07:31 UTC
struct unit_text units_rfc3339(int64_t wall_ns); // 2027-01-04T14:07:31.250+00:00

#define DURATION(ns) (units_duration(ns).text)
#define BYTES(bytes) (units_bytes(bytes).text)
#define COUNT(count) (units_count(count).text)
#define PERCENT(part, whole) (units_percent((double)(part), (double)(whole), 0).text)
#define PERCENT_FINE(part, whole) (units_percent((double)(part), (double)(whole), 1).text)
#define PLURAL(count) ((count) == 1 ? "" : "s")
