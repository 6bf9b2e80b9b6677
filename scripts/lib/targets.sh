# shellcheck shell=bash disable=SC2034
# The targets that the project supports, for the scripts that source this file.

host_target=x86_64-unknown-linux-gnu
cross_targets=(
  i686-unknown-linux-gnu aarch64-unknown-linux-gnu armv7-unknown-linux-gnueabihf
  x86_64-unknown-linux-musl aarch64-unknown-linux-musl x86_64-pc-windows-gnu i686-pc-windows-gnu
)
# They are tested against stand-ins for Microsoft's SDK, which is not free to install, and so are not packed.
msvc_targets=(x86_64-pc-windows-msvc i686-pc-windows-msvc)

# Where scripts/setup installs the tools that Debian lacks.
tools_prefix=${XDG_CACHE_HOME:-$HOME/.cache}/barewalk-tools

# binutils_prefix TARGET: what Debian's tools for a Linux target begin with
binutils_prefix() { sed 's/-unknown//; s/^armv7/arm/; s/musl$/gnu/; s/$/-/' <<<"$1"; }

llvm_tool() { command -v "llvm-$1-19" || command -v "llvm-$1" || fail "llvm-$1 is missing; install LLVM"; }

step() { printf '\n== %s (at %d s)\n' "$*" "$SECONDS" >&2; }
fail() { printf '%s: %s\n' "$0" "$*" >&2; exit 1; }

# in_parallel LANES FUNCTION JOB...
# Calls the function with each job, and fails at the end if one did. The first job's output is shown as it
# comes, and each other's in one piece, after it.
in_parallel() {
  local lanes=$1 function=$2 logs job pid failed=()
  local -A running=()
  shift 2
  logs=$(mktemp -d)
  finish_one() {
    wait -n -p pid "${!running[@]}" || failed+=("${running[$pid]}")
    echo "$SECONDS" >"$logs/${running[$pid]}.end"
    unset "running[$pid]"
  }
  for job; do
    ((${#running[@]} < lanes)) || finish_one
    if [[ $job == "$1" ]]; then "$function" "$job" & else "$function" "$job" >"$logs/$job" 2>&1 & fi
    running[$!]=$job
  done
  while ((${#running[@]})); do finish_one; done
  for job; do
    [[ ! -s $logs/$job ]] || { printf '\n== %s (ended at %d s)\n' "$job" "$(<"$logs/$job.end")"; cat "$logs/$job"; }
  done
  rm -r "$logs"
  ((${#failed[@]} == 0)) || fail "these failed: ${failed[*]}"
}
