#!/bin/sh
# Makes a Debian package of what is installed in WORK/debian/traind: make_deb.sh WORK VERSION OUTPUT_FOLDER
set -eu
here=$(cd "$(dirname "$0")" && pwd)
output=$(cd "$3" && pwd)
cd "$1"

cp "$here/control" debian/
cp "$here/copyright" debian/
for embedded in libjs-chart.js rapidjson-dev libfast-float-dev uthash-dev; do
    cat "/usr/share/doc/$embedded/copyright" >>debian/copyright
done
cp "$here/default" debian/traind.default
cp "$here/lintian-overrides" debian/traind.lintian-overrides
cat >debian/changelog <<END
traind ($2) unstable; urgency=medium

  * Release $2.

 -- $(sed -n 's/^Maintainer: //p' debian/control)  $(date --rfc-email --date "@${SOURCE_DATE_EPOCH:-$(date +%s)}")
END

export DEB_RULES_REQUIRES_ROOT=no
dh_installdocs
dh_installchangelogs
dh_installinit --no-scripts
dh_installsysusers
# Without a token every user of the machine can reach it, so starting it is the administrator's choice.
dh_installsystemd --no-enable --no-start --restart-after-upgrade
dh_lintian
dh_compress --exclude=.md --exclude=examples
dh_fixperms
dh_strip --no-automatic-dbgsym --exclude=libarrow.so --exclude=libparquet.so
# A module's libraries are needed only by the jobs that use it, and CUDA's are not Debian's.
set -- debian/traind/usr/lib/traind/traind-mpi.so
if [ -e "$1" ]; then set -- -dSuggests "$1"; else set --; fi
mkdir -p debian/traind/DEBIAN
echo "shlibs:Suggests?=" >>debian/traind.substvars
dpkg-shlibdeps -Tdebian/traind.substvars debian/traind/usr/bin/traind "$@"
dh_installdeb
dh_gencontrol
dh_md5sums
dh_builddeb --destdir="$output"
