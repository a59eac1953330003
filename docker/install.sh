#!/bin/sh
# Installs the packages of packages.txt that are missing: install.sh PURPOSE...
# It uses apt, through sudo unless it is root. With no apt it only lists them.
set -eu

wanted=$(awk -v purposes=" $* " 'index(purposes, " " $1 " ") { for (i = 2; i <= NF; i++) print $i }' \
    "$(dirname "$0")/packages.txt" | sort -u)

if ! command -v apt-get >/dev/null || ! command -v dpkg-query >/dev/null; then
    echo "This system has no apt. If a step fails, install what Debian calls:" >&2
    echo "$wanted" | fmt | sed 's/^/  /' >&2
    exit 0
fi

# An entry may offer alternatives, as in a|b. Any of them will do, and the first is the one to install.
installed=$(dpkg-query --show --showformat '${db:Status-Status} ${Package}\n' | sed -n 's/^installed //p')
set --
for entry in $wanted; do
    echo "$installed" | grep -qxF "$(echo "$entry" | tr '|' '\n')" || set -- "$@" "${entry%%|*}"
done
[ $# -gt 0 ] || exit 0

as_root() {
    if [ "$(id -u)" -eq 0 ]; then "$@"; else sudo "$@"; fi
}

if [ "$(id -u)" -ne 0 ] && ! command -v sudo >/dev/null; then
    echo "There is no sudo here. As root, run: apt-get install $*" >&2
    exit 1
fi
echo "Installing $*"
as_root apt-get update -qq || echo "Some package lists are out of date; trying with those that there are." >&2
as_root env DEBIAN_FRONTEND=noninteractive apt-get install -qq --no-install-recommends "$@"
