# Turns a page of docs/ into the body of a man page, in scdoc's format. A table becomes a list, which
# suits a narrow terminal: each row's first cell, and below it the others.

function plain(text,    parts, count, i, result) {
	gsub(/\]\([^)]*\)/, "\001", text)
	while (match(text, /\[[^[\001]*\001/))
		text = substr(text, 1, RSTART - 1) substr(text, RSTART + 1, RLENGTH - 2) \
			substr(text, RSTART + RLENGTH)
	count = split(text, parts, "`")
	for (i = 1; i <= count; i++) {
		gsub(/[_\\]/, "\\\\&", parts[i])
		gsub(/\*+/, i % 2 ? "_" : "\\*", parts[i])
		result = result (i % 2 ? parts[i] : "*" parts[i] "*")
	}
	return result
}

function print_row(    cells, count, i, text) {
	count = split(substr($0, 2), cells, / *\| */) - 1
	sub(/^ */, "", cells[1])
	for (i = 1; i <= count; i++) {
		if (row == 1)
			titles[i] = cells[i]
		else if (i > 1 && cells[i] != "")
			text = text (text ? "" : "\t") (i < count ? titles[i] ": " cells[i] ". " : cells[i])
	}
	if (row > 2)
		print plain((heading = cells[1] == "" ? heading : cells[1]) "\n" text) "\n"
}

NR == 1 { next }
/^```/ { print "```"; is_code = !is_code; next }
is_code { print; next }
/^\|/ { row++; print_row(); next }
{ row = 0 }
/^## / { print "# " toupper(substr($0, 4)); next }
/^### / { gsub(/`/, ""); print substr($0, 2); next }
/^[0-9]+\. / { sub(/^[0-9]+/, "") }
{ print plain($0) }
