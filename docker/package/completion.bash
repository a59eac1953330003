# shellcheck shell=bash
# Completion for bash, and for zsh after bashcompinit. It reads --help, so it knows every command and option.
_traind() {
    local program=${COMP_WORDS[0]} word=${COMP_WORDS[COMP_CWORD]} choices
    if ((COMP_CWORD == 1)); then
        choices="$("$program" --help | awk '/^traind [a-z-]+ .*OPTION/ { print $2 }') --help --version"
    elif [[ $word == -* ]]; then
        choices="$("$program" "${COMP_WORDS[1]}" --help | awk '/^  --/ { print $1 }') --help"
    else
        choices=$("$program" "${COMP_WORDS[1]}" --help |
            awk -v option="${COMP_WORDS[COMP_CWORD - 1]}" '$1 == option && gsub(/\|/, " ", $2) { print $2 }')
    fi
    # shellcheck disable=SC2207 # no choice has a space or a wildcard, and zsh has no mapfile
    COMPREPLY=($(compgen -W "$choices" -- "$word"))
}
complete -o default -F _traind traind
