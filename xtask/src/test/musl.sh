#!/usr/bin/env bash
# Usage: musl.sh PREFIX
# Builds the source of Debian's own Python with musl-gcc, and installs it as PREFIX/bin/python.
set -euo pipefail
prefix=$1
name=$(basename "$(readlink -f /usr/bin/python3)")
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
cd "$work"

quietly() { "$@" >"$work/log" 2>&1 || { tail -n 30 "$work/log" >&2; return 1; }; }

# Few systems list source packages, so apt gets a list and a state of its own, on the same mirror.
mkdir -p lists/partial none
# shellcheck disable=SC2016 # These are apt's variables.
apt-get indextargets --format 'deb-src $(REPO_URI) $(RELEASE) $(COMPONENT)' \
    'Created-By: Packages' 'Origin: Debian' 'Component: main' | sed -n 1p >sources.list
apt=(apt-get "-oDir::State::Lists=$work/lists" "-oDir::Cache=$work"
    "-oDir::Etc::SourceList=$work/sources.list" "-oDir::Etc::SourceParts=$work/none")
quietly "${apt[@]}" update
quietly "${apt[@]}" source --download-only "$name"
tar xf "$name"_*.orig.tar.?z
cd Python-3*/

# musl-gcc names glibc's platform, which configure refuses.
sed -i 's/[$]CC --print-multiarch/true/' configure
# Only built-in modules are made. The workloads also need these.
printf '%s\n' '*static*' 'resource resource.c' 'select selectmodule.c' >Modules/Setup.local
quietly ./configure CC=musl-gcc OPT=-O0 --prefix="$prefix" --disable-test-modules --without-ensurepip
quietly make -j"$(nproc)" python

mkdir -p "$prefix/bin" "$prefix/lib"
rm -r Lib/test
mv Lib "$prefix/lib/$name"
mkdir "$prefix/lib/$name/lib-dynload"
mv python "$prefix/bin/python"
