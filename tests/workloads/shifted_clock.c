// Preloaded, it sets a program's wall clock ahead by the seconds in the file $CLOCK_SHIFT_FILE.
// That is how a step of the clock looks to it, and the machine's own stays as it is.
#include <fcntl.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

// NOLINTNEXTLINE(readability-inconsistent-declaration-parameter-name)
int clock_gettime(clockid_t clock, struct timespec *now)
{
	char text[32] = "";
	const char *path = getenv("CLOCK_SHIFT_FILE");
	static _Thread_local long shift;
	static _Thread_local time_t read_at_ms;
	int result = (int)syscall(SYS_clock_gettime, clock, now);
	if (clock != CLOCK_REALTIME || !path)
		return result;

	time_t now_ms = now->tv_sec * 1000 + now->tv_nsec / 1000000;
	int fd = now_ms - read_at_ms > 10 ? open(path, O_RDONLY | O_CLOEXEC) : -1;
	if (fd >= 0) {
		if (read(fd, text, sizeof(text) - 1) > 0)
			shift = strtol(text, NULL, 10);
		read_at_ms = now_ms;
		close(fd);
	}
	now->tv_sec += shift;
	return result;
}
