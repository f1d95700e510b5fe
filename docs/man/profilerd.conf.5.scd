profilerd.conf(5)

# NAME

profilerd.conf - settings of the profiling daemon

# SYNOPSIS

_/etc/profilerd.conf_

# DESCRIPTION

Each line is _key_ = _value_. A comment runs from # or ; to the end of the line.
Letter case, spaces, CRLF line ends and a byte-order mark change nothing. Sizes
take K, M or G, and times ms or s.

*profilerd*(8) reads the file when it starts, and on *SIGHUP* or *systemctl
reload profilerd*. New settings apply to new connections and subscriptions. An
unknown key or a bad value is reported with its line: the daemon then does not
start, or keeps its old settings. *profilerd --check-config* only checks.

# SETTINGS

Each is shown with its default.

@GENERATED@

# SEE ALSO

*profilerd*(8), *profilerd-protocol*(7)
