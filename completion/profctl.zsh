#compdef profctl
# Completion of profctl for zsh. profctl itself knows its commands and options.

local line program=${(Q)words[1]}
local -a asked=("${(@Q)words[2,CURRENT-1]}") offers
compset -P '--[^=]##=' && asked+=("${IPREFIX%=}")

for line in ${(f)"$(${~program} --complete "${asked[@]}" "$PREFIX" 2>/dev/null)"}; do
	case $line in
	:files) _files; return ;;
	:directories) _files -/; return ;;
	:pids) _pids; return ;;
	:command*)
		shift $((${line#* } + 1)) words
		((CURRENT -= ${line#* } + 1))
		_normal
		return
		;;
	*) offers+=("${${line/$'\t'/:}%:}") ;;
	esac
done
_describe -t values profctl offers
