profilerd-protocol(7)

# NAME

profilerd-protocol - requests and events of the profiling daemon

# DESCRIPTION
@GENERATED@

# SEE ALSO

*profilerd*(8), *profilerd.conf*(5), *libprofilerd*(3)
