#!/bin/sh
# pack.sh ARCHIVE FILE...: packs these programs and modules with the libraries that a bare CUDA machine lacks, and the
# checks.
set -eu
archive=$1
shift
here=$(dirname "$0")
bundle=${archive%.tar.gz}
most_mebibytes=58

rm -rf "$bundle"
mkdir -p "$bundle/bin" "$bundle/lib" "$bundle/tests/bench" "$bundle/tests/http"
programs=
for file; do
    strip --strip-debug -o "$bundle/bin/$(basename "$file")" "$file"
    [ "$file" = "${file%.so}" ] || continue
    cp "$here/launch.sh" "$bundle/$(basename "$file")"
    programs="$programs $file"
done
cp "$here/check.sh" "$bundle"
cp -r tests/bench/gpu.py tests/bench/shared "$bundle/tests/bench"
cp -r tests/http/*.py tests/http/vectors "$bundle/tests/http"

# OpenBLAS is loaded at run time. The C and C++ runtimes must be the machine's own, as CUDA's libraries use them too.
openblas=$(PATH=$PATH:/sbin ldconfig -p | awk '$1 == "libopenblas.so.0" { print $NF; exit }')
{
    echo "$openblas"
    # shellcheck disable=SC2086 # it is a list
    ldd $programs "$openblas" | awk '$2 == "=>" { print $3 }'
} | sort -u | grep -vE '/lib(c|m|dl|rt|pthread|resolv|stdc\+\+|gcc_s)\.so' | xargs cp --dereference -t "$bundle/lib"

tar -C "$(dirname "$bundle")" --exclude=__pycache__ -czf "$archive" "$(basename "$bundle")"
mebibytes=$((($(wc -c <"$archive") + 1048575) / 1048576))
echo "Packed $archive: $mebibytes MiB, of at most $most_mebibytes"
[ "$mebibytes" -le "$most_mebibytes" ]
