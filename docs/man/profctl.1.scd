profctl(1)

# NAME

profctl - show where the time went, on the CPU and off it

# SYNOPSIS

*profctl* _COMMAND_ [_OPTIONS_]++
*profctl* *help* [_COMMAND_]++
*profctl* *--version*

# DESCRIPTION

*profctl* records CPU samples, scheduling and block IO of unmodified programs
through *profilerd*(8), and reports on them. A recording is one SQLite file,
_profile.db_ by default. Wherever a command reads a _FILE_, the name of a
running recording will do.

A command that captures covers the whole system, or with *--* _COMMAND_ that
command and its descendants. With *-a*, *--pid* or *--cgroup*, _COMMAND_ only
sets how long to capture. Root and members of the group *profiler* see
everything, other users their own processes. If no daemon listens, root's
*profctl* starts one, which exits when it is idle.

@GENERATED@

# ENVIRONMENT

*PROFILERD_SOCKET*
	The daemon's socket, in place of _/run/profilerd/profilerd.sock_.

*SUDO_UID*, *SUDO_GID*
	The owner of the recordings and exports that root creates.

*DEBUGINFOD_URLS*
	Servers from which *symbolize* *--debuginfod* fetches debug files.

*BROWSER*
	The program that opens a page.

*CLICKHOUSE_USER*, *CLICKHOUSE_PASSWORD*
	The credentials of *push* and *fleet*.

*XDG_STATE_HOME*
	Where a live *push* has its spool, in place of _~/.local/state_.

*TMPDIR*
	Where scratch files go: a live dashboard's recording, an SQLite export.

*NO_COLOR*
	If set, *top* uses no colours.

# EXIT STATUS

0 if done, 1 after a failure, and 2 for wrong usage. *record* exits with the
status of its _COMMAND_; with 126 if that cannot be executed, and 127 if it is
not found.

# SEE ALSO

*profilerd*(8), *profilerd.conf*(5), *profilerd-protocol*(7), *libprofilerd*(3),
and the manual in _share/doc/profilerd/_.
