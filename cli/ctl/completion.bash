# Completion of warrenctl for bash. The candidates come from the program itself.
_warrenctl() {
    mapfile -t COMPREPLY < <("$1" autocomplete -- "${COMP_WORDS[@]:1:COMP_CWORD}" 2>/dev/null)
}
complete -o default -F _warrenctl warrenctl
