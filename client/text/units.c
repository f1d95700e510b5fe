#include "client/text/units.h"

#include <inttypes.h>
#include <math.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

#include "base/clock.h"
#include "base/macros.h"

static PRINTF_LIKE(1) struct unit_text unit_printf(const char *format, ...)
{
	struct unit_text result;
	va_list arguments;
	va_start(arguments, format);
	vsnprintf(result.text, sizeof(result.text), format, arguments);
	va_end(arguments);
	return result;
}

// Picks the first of `units`, each 1000 times the last, in which the value has three digits.
static struct unit_text scaled(double value, const char *const *units, size_t unit_count)
{
	size_t unit = 0;
	for (; unit + 1 < unit_count && fabs(value) >= 999.5; unit++)
		value /= 1000;
	return unit_printf("%.*f %s", unit > 0 && fabs(value) < 9.95, value, units[unit]);
}

struct unit_text units_duration(int64_t ns)
{
	static const char *const units[] = { "ns", "us", "ms" };
	double seconds = (double)ns / NS_PER_S;
	if (fabs(seconds) >= 0.9995)
		return unit_printf("%.*f s", fabs(seconds) < 999.95, seconds);
	return ns ? scaled((double)ns, units, ARRAY_SIZE(units)) : unit_printf("0 s");
}

struct unit_text units_compact_duration(int64_t ns)
{
	static const char *const units[] = { "ns", "us", "ms", "s" };
	size_t unit = 0;
	for (; unit + 1 < ARRAY_SIZE(units) && ns % 1000 == 0; unit++)
		ns /= 1000;
	return unit_printf("%" PRId64 "%s", ns, units[unit]);
}

struct unit_text units_bytes(uint64_t bytes)
{
	static const char *const units[] = { "B", "kB", "MB", "GB", "TB", "PB", "EB" };
	return scaled((double)bytes, units, ARRAY_SIZE(units));
}

struct unit_text units_count(uint64_t count)
{
	char digits[24];
	int left = snprintf(digits, sizeof(digits), "%" PRIu64, count);
	struct unit_text result = { 0 };
	char *out = result.text;
	for (const char *digit = digits; *digit; digit++) {
		*out++ = *digit;
		if (--left && left % 3 == 0)
			*out++ = ',';
	}
	return result;
}

struct unit_text units_percent(double part, double whole, int decimals)
{
	double percent = whole > 0 ? 100 * part / whole : 0;
	double step = pow(10, -decimals);
	if (percent > 0 && percent <= step / 2)
		return unit_printf("<%.*f%%", decimals, step);
	if (percent < 100 && percent >= 100 - step / 2)
		return unit_printf(">%.*f%%", decimals, 100 - step);
	return unit_printf("%.*f%%", decimals, percent);
}

struct unit_text units_offset(int64_t ns, int64_t resolution_ns)
{
	int decimals = 0;
	int64_t step = NS_PER_S;
	for (; step > MAX(resolution_ns, 1); step /= 10)
		decimals++;
	if (!decimals)
		return unit_printf("%" PRId64 "s", ns / NS_PER_S);
	return unit_printf("%" PRId64 ".%0*" PRId64 "s", ns / NS_PER_S, decimals,
			   ns % NS_PER_S / step);
}

static struct tm local_time(int64_t wall_ns)
{
	time_t seconds = wall_ns / NS_PER_S;
	struct tm local = { 0 };
	localtime_r(&seconds, &local);
	return local;
}

struct unit_text units_clock(int64_t wall_ns)
{
	struct unit_text result = { 0 };
	struct tm local = local_time(wall_ns);
	strftime(result.text, sizeof(result.text), "%T %Z", &local);
	return result;
}

struct unit_text units_rfc3339(int64_t wall_ns)
{
	char date[32] = "";
	struct tm local = local_time(wall_ns);
	strftime(date, sizeof(date), "%FT%T", &local);
	long east_minutes = local.tm_gmtoff / 60;
	return unit_printf("%s.%03d%c%02ld:%02ld", date, (int)(wall_ns % NS_PER_S / NS_PER_MS),
			   east_minutes < 0 ? '-' : '+', labs(east_minutes) / 60,
			   labs(east_minutes) % 60);
}
