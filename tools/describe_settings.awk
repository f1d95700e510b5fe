# Turns the commented example of the settings file into entries of a man page, in scdoc's format.

function escaped(text) {
	gsub(/[_*\\]/, "\\\\&", text)
	gsub(/`/, "*", text)
	return text
}

function end_entry() {
	if (has_keys)
		print "\n" (comment ? "\t" escaped(comment) "\n" : "")
	comment = has_keys = ""
}

/^$/ { end_entry(); is_past_header = 1; next }
!is_past_header { next }
/^## / { print $0 "\n"; next }
/^# / { if (has_keys) end_entry(); comment = comment (comment ? " " : "") substr($0, 3); next }
{ printf "%s*%s* = %s", has_keys++ ? "++\n" : "", escaped(substr($1, 2)), $3 }
END { end_entry() }
