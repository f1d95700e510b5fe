# shellcheck shell=bash
# Completion of profctl for bash. profctl itself knows its commands and options.

_profctl() {
	local typed=$2 word line words=()
	# bash splits --view=cpu in three.
	for word in "${COMP_WORDS[@]:1:COMP_CWORD-1}"; do
		[[ $word == = ]] || words+=("$word")
	done

	COMPREPLY=()
	while IFS= read -r line; do
		case $line in
		:files) compopt -o default ;;
		:directories) compopt -o dirnames ;;
		:pids) mapfile -t COMPREPLY < <(compgen -W "$(ps -A -o pid=)" -- "$typed") ;;
		:command*)
			if declare -F _command_offset >/dev/null; then
				for ((word = 1; word < COMP_CWORD; word++)); do
					[[ ${COMP_WORDS[word]} != -- ]] || break
				done
				_command_offset $((word + 1))
			elif ((${line#* } == ${#words[@]})); then
				mapfile -t COMPREPLY < <(compgen -c -- "$typed")
			else
				compopt -o default
			fi
			;;
		*) COMPREPLY+=("${line%%$'\t'*}") ;;
		esac
	done < <("${1/#\~/$HOME}" --complete "${words[@]}" "$typed" 2>/dev/null)
}

complete -F _profctl profctl
