# bash completion for kstale. Load it with: source <(kstale completion bash)
_kstale() {
    local line=${COMP_LINE:0:COMP_POINT} words candidate
    # COMP_WORDS is split at = and : too, so split the line again.
    read -ra words <<<"$line"
    [[ $line == *[[:space:]] ]] && words+=("")
    local current=${words[${#words[@]} - 1]}
    local settled=${current%"$2"}
    COMPREPLY=()
    while IFS=$'\t' read -r candidate _; do
        case $candidate in
            :0) compopt -o default 2>/dev/null ;;
            :6) compopt -o nospace 2>/dev/null ;;
            :*) ;;
            *) COMPREPLY+=("$(printf %q "${candidate#"$settled"}")") ;;
        esac
    done < <(kstale __complete "${words[@]:1}" 2>/dev/null)
}
complete -F _kstale kstale
