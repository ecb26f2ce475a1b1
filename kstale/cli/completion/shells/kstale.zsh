#compdef kstale
# zsh completion for kstale. Load it, after compinit, with: source <(kstale completion zsh)
_kstale() {
    local -a lines candidates suffix
    local line
    lines=("${(@f)$(kstale __complete "${(@Q)words[2,CURRENT]}" 2>/dev/null)}")
    case $lines[-1] in
        :0) compset -P '-*='; _files; return ;;
        :6) suffix=(-S '') ;;
    esac
    for line in "${(@)lines[1,-2]}"; do
        candidates+=("${${line//:/\\:}/$'\t'/:}")
    done
    _describe kstale candidates "${suffix[@]}"
}
if [[ $funcstack[1] == _kstale ]]; then _kstale "$@"; else compdef _kstale kstale; fi
