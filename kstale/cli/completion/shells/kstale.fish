# fish completion for kstale. Load it with: kstale completion fish | source
function __kstale_complete
    set -l current (commandline -ct)
    set -l words (commandline -opc)
    set -e words[1]
    set -l lines (kstale __complete $words "$current" 2>/dev/null)
    if test "$lines[-1]" = :0
        __fish_complete_path "$current"
    else
        string match -v -- ':*' $lines
    end
end
complete -c kstale -f -a '(__kstale_complete)'
