"""The completion scripts of bash, zsh and fish, and how a line that is being typed is quoted."""

import re
import shlex
from contextlib import suppress

SCRIPTS = {
    "install=bash": """\
_expctl() {
    local line="${COMP_LINE:0:COMP_POINT}"
    mapfile -t COMPREPLY < <(COMP_LINE="$line" expctl -sc query=bash 2>/dev/null)
    case "${COMPREPLY[0]}" in *[=./]) compopt -o nospace 2>/dev/null ;; esac
}
complete -o default -F _expctl expctl""",
    "install=zsh": """\
_expctl() {
    local line="${words[1,CURRENT-1]} ${compstate[quote]}$PREFIX"
    local -a found=(${(f)"$(COMP_LINE="$line" expctl -sc query=zsh 2>/dev/null)"})
    if (( $#found )); then
        compadd -S '' -- ${(M)found:#*[=./]}
        compadd -- ${found:#*[=./]}
        (( compstate[nmatches] ))
    else
        compset -P '*='
        _files
    fi
}
(( $+functions[compdef] )) || { autoload -Uz compinit && compinit -i; }
compdef _expctl expctl""",
    "install=fish": """\
function __expctl_finds
    set -lx COMP_LINE (commandline -cp | string collect)
    set -g __expctl_found (expctl -sc query=fish 2>/dev/null)
    set -q __expctl_found[1]
end
complete -e -c expctl
complete -c expctl -n __expctl_finds -f -a '$__expctl_found'""",
    "uninstall=bash": "complete -r expctl",
    "uninstall=zsh": "compdef -d expctl",
    "uninstall=fish": "complete -e -c expctl",
}


def split_line(line: str) -> tuple[list[str], str]:
    """The words, of which the last is unfinished and may be empty, and the quote that is open."""
    for quote in ("", "'", '"'):
        with suppress(ValueError):
            *before, last = shlex.split(f"{line}_{quote}")
            return [*before, last[:-1]], quote
    return [""], ""


def for_bash(candidate: str, line: str, open_quote: str) -> str:
    """Bash replaces only what follows an open quote, = or :, and inserts the answer as it is."""
    kept = line[: line.rfind(open_quote)] if open_quote else line[: max(map(line.rfind, "=:")) + 1]
    words, _ = split_line(kept)
    rest = candidate[len(words[-1]) :] if len(words) == len(split_line(line)[0]) else candidate
    if open_quote == "'":
        return rest.replace("'", r"'\''")
    special = r'["$`\\]' if open_quote else r"""[ "$`\\'!&()*;<>?{}|#]"""
    return re.sub(special, r"\\\g<0>", rest)
