#!/bin/sh
# A C compiler and linker for $ZIG_TARGET. Zig carries the headers and symbols of each system, and of each glibc.
set -eu
for word in "$@"; do
    shift
    # Zig has its own names for targets, and does not know the last flag.
    case $word in --target=* | -Wl,--fix-cortex-a53-843419) ;; *) set -- "$@" "$word" ;; esac
done
exec zig cc -target "$ZIG_TARGET" "$@"
