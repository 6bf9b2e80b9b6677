# shellcheck shell=bash disable=SC2034
# The targets that the project supports, for the scripts that source this file.

host_target=x86_64-unknown-linux-gnu
cross_targets=(
  i686-unknown-linux-gnu aarch64-unknown-linux-gnu armv7-unknown-linux-gnueabihf
  x86_64-unknown-linux-musl aarch64-unknown-linux-musl x86_64-pc-windows-gnu i686-pc-windows-gnu
)
# Microsoft's libraries are not free to install. So of these, only the C libraries are linked and run,
# against stand-ins, among the tests of the MinGW targets.
checked_targets=(x86_64-pc-windows-msvc i686-pc-windows-msvc)

# Where scripts/setup installs the tools that Debian lacks.
tools_prefix=${XDG_CACHE_HOME:-$HOME/.cache}/barewalk-tools

# binutils_prefix TARGET: what Debian's tools for a Linux target begin with
binutils_prefix() { sed 's/-unknown//; s/^armv7/arm/; s/musl$/gnu/; s/$/-/' <<<"$1"; }

step() { printf '\n== %s (at %d s)\n' "$*" "$SECONDS" >&2; }
fail() { printf '%s: %s\n' "$0" "$*" >&2; exit 1; }
