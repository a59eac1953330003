# Reads traind --help, and then the man page's template, in which it replaces @COMMANDS@ and @VERSION@.
function roff(text) {
    gsub(/-/, "\\-", text)
    return text
}

NR == FNR && /^traind [a-z-]+ .*OPTION/ {
    commands = commands ".SS \"" roff($0) "\"\n"
}
NR == FNR && /^  [A-Z]/ {
    commands = commands roff(substr($0, 3)) "\n"
}
NR == FNR && /^  --/ {
    flag = $1
    placeholder = /^ +[^ ]+  / ? "" : $2
    sub(/^ +[^ ]+ [^ ]* +/, "")
    commands = commands ".TP\n.BI " roff(flag) " \" " placeholder "\"\n" roff($0) "\n"
}

NR > FNR && /^@COMMANDS@$/ {
    printf "%s", commands
    next
}
NR > FNR {
    sub(/@VERSION@/, version)
    print
}
