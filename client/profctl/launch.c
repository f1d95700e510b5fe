#include "client/profctl/launch.h"

#include <limits.h>
#include <signal.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include "base/cleanup.h"
#include "base/socket.h"
#include "client/profctl/command.h"
#include "client/text/terminal.h"

// Knowing this early means that a mistyped command replaces no recording. Returns an errno.
static int check_program(const char *program)
{
	if (strchr(program, '/'))
		return access(program, X_OK) < 0 ? errno : 0;
	int code = ENOENT;
	for (const char *folder = getenv("PATH") ?: "/bin:/usr/bin"; *program; folder++) {
		int length = (int)strcspn(folder, ":");
		char path[PATH_MAX];
		snprintf(path, sizeof(path), "%.*s%s%s", length, folder, length ? "/" : "",
			 program);
		if (access(path, X_OK) == 0)
			return 0;
		code = errno == EACCES && access(path, F_OK) == 0 ? EACCES : code;
		if (!*(folder += length))
			break;
	}
	return code;
}

static int cannot_run(struct launch *launch, int code, struct error *err)
{
	error_format(err, code, "cannot run %s", launch->program);
	return code == ENOENT ? COMMAND_NOT_FOUND : COMMAND_NOT_EXECUTABLE;
}

static _Noreturn void run_child(int gate, char *const *command)
{
	char byte;
	if (read(gate, &byte, 1) == 1) {
		execvp(command[0], command);
		int code = errno;
		(void)!write(gate, &code, sizeof(code));
	}
	_exit(127);
}

int launch_prepare(struct launch *launch, char *const *command, struct error *err)
{
	*launch = (struct launch){ .program = command[0], .gate = -1 };
	int code = check_program(command[0]), ends[2];
	if (code)
		return cannot_run(launch, code, err);
	if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) < 0)
		return error_errno(err, "cannot run %s", command[0]);
	AUTO_CLOSE int gate = ends[0];
	AUTO_CLOSE int child_gate = ends[1];
	// If our caller ignores SIGCHLD, there is no status to wait for.
	void (*inherited)(int) = signal(SIGCHLD, SIG_DFL);
	pid_t pid = fork();
	if (pid < 0)
		return error_errno(err, "cannot run %s", command[0]);
	if (pid == 0) {
		signal(SIGCHLD, inherited);
		close(gate);
		run_child(child_gate, command);
	}
	launch->pid = pid;
	launch->gate = TAKE_FD(gate);
	return 0;
}

int launch_release(struct launch *launch, struct error *err)
{
	launch->released = true;
	int code = 0;
	if (socket_send(launch->gate, "", 1, -1) == 1)
		while (read(launch->gate, &code, sizeof(code)) < 0 && errno == EINTR)
			continue;
	fd_cleanup(&launch->gate);
	if (!code)
		return 0;
	launch_check(launch, true);
	return cannot_run(launch, code, err);
}

bool launch_check(struct launch *launch, bool wait)
{
	int status;
	if (launch->pid && !launch->ended &&
	    waitpid(launch->pid, &status, wait ? 0 : WNOHANG) == launch->pid) {
		launch->ended = true;
		launch->exit_status =
			WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status);
	}
	return launch->ended;
}

void launch_deinit(struct launch *launch)
{
	if (!launch->pid || launch->released)
		return;
	fd_cleanup(&launch->gate);
	launch_check(launch, true);
}

char *launch_describe(char *const *command)
{
	char *text = NULL;
	size_t size;
	FILE *out = open_memstream(&text, &size);
	if (!out)
		return NULL;
	for (char *const *word = command; *word; word++) {
		fputs(word == command ? "" : " ", out);
		terminal_shell_word(out, *word);
	}
	fclose(out);
	return text;
}
