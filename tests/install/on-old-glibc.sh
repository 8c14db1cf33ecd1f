#!/bin/sh
# on-old-glibc.sh PROCESSOR BINARY SYSROOTS: runs both verbs under qemu, with glibc 2.17 as the C library.
set -eu
if [ "$1" != --inside ]; then exec unshare --user --map-root-user --mount "$0" --inside "$@"; fi
processor=$2 binary=$3 sysroot=$4/$2-conda-linux-gnu/sysroot

# Or the loader would find this machine's own libraries.
mkdir -p "$sysroot/etc"
: >"$sysroot/etc/ld.so.cache"

folder=$(mktemp -d)
trap 'umount "$folder/rules"; rm -r "$folder"' EXIT
export MCP_BRIDGE_BIN="$folder/bridge"
cat >"$MCP_BRIDGE_BIN" <<SCRIPT
#!/bin/sh
exec qemu-$processor -L "$sysroot" "$binary" "\$@"
SCRIPT

# The bridge starts itself again as its watchdog, so the kernel has to know the emulator for aarch64.
# From Linux 6.7 on, a user namespace can have such a rule for itself, and the machine's rules stay as they are.
cat >"$folder/emulator" <<SCRIPT
#!/bin/sh
name=\$2
shift 2
exec qemu-$processor -L "$sysroot" -0 "\$name" "$binary" "\$@"
SCRIPT
chmod +x "$MCP_BRIDGE_BIN" "$folder/emulator"
mkdir "$folder/rules"
mount -t binfmt_misc none "$folder/rules"
# Byte 18 of an ELF file names its processor. With P, the emulator gets the file, and then every argument.
printf '%s' ":aarch64:M:18:\xb7\x00::$folder/emulator:P" >"$folder/rules/register"

node --test "$(dirname "$0")/both-verbs.test.ts"
