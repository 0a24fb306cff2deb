# Bash completion for paddock. The program itself works out the candidates, nodes' paths included.
# shellcheck shell=bash

_paddock() {
    local candidate
    COMPREPLY=()
    while IFS= read -r candidate; do
        # Anyone may have named a node, so its name must reach the command line quoted.
        printf -v candidate %q "$candidate"
        COMPREPLY+=("$candidate")
    done < <("$1" complete -- "${COMP_LINE:0:COMP_POINT}" 2>/dev/null)

    # Bash replaces only what follows the last ':' or '=' of the word.
    local line=${COMP_LINE:0:COMP_POINT}
    local word=${line##* }
    local kept=${word%"$2"}
    if [[ $kept == *[:=] ]]; then
        COMPREPLY=("${COMPREPLY[@]#"$kept"}")
    fi
    if [[ ${COMPREPLY[0]-} == */ ]]; then
        compopt -o nospace 2>/dev/null
    fi
}

complete -o default -F _paddock paddock
