#!/bin/sh
# Installs the packages of packages.txt that are missing, and for `build` Apache Arrow too: install.sh PURPOSE...
# It uses apt, through sudo unless it is root. With no apt it only lists them.
set -eu

here=$(dirname "$0")
purposes=" $* "
wanted=$(awk -v purposes="$purposes" 'index(purposes, " " $1 " ") { for (i = 2; i <= NF; i++) print $i }' \
    "$here/packages.txt" | sort -u)

as_root() {
    if [ "$(id -u)" -eq 0 ]; then "$@"; else sudo "$@"; fi
}

install_missing() {
    # An entry may offer alternatives, as in a|b. Any of them will do, and the first is the one to install.
    installed=$(dpkg-query --show --showformat '${db:Status-Status} ${Package}\n' | sed -n 's/^installed //p')
    set --
    for entry in $wanted; do
        echo "$installed" | grep -qxF "$(echo "$entry" | tr '|' '\n')" || set -- "$@" "${entry%%|*}"
    done
    [ $# -gt 0 ] || return 0

    if [ "$(id -u)" -ne 0 ] && ! command -v sudo >/dev/null; then
        echo "There is no sudo here. As root, run: apt-get install $*" >&2
        exit 1
    fi
    echo "Installing $*"
    as_root apt-get update -qq || echo "Some package lists are out of date; trying with those that there are." >&2
    as_root env DEBIAN_FRONTEND=noninteractive apt-get install -qq --no-install-recommends "$@"
}

if command -v apt-get >/dev/null && command -v dpkg-query >/dev/null; then
    install_missing
else
    echo "This system has no apt. If a step fails, install what Debian calls:" >&2
    echo "$wanted" | fmt | sed 's/^/  /' >&2
fi

case $purposes in
*" build "*) "$here/fetch_arrow.sh" || echo "Without Apache Arrow, traind will not read Parquet or Arrow files." >&2 ;;
esac
