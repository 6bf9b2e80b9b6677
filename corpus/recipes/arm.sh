# shellcheck shell=bash disable=SC2154
# ARM and AArch64, under qemu-user

# record_emulated PATH [ARG...]: records a program of $root
record_emulated() { QEMU_LD_PREFIX=$root record --stacks 1000 -- "$root/$1" "${@:2}"; }

busybox_of() {
  debian "$1" busybox libc6 libgcc-s1
  record_emulated bin/busybox awk \
    'BEGIN { n = split("a bb ccc", w); for (i in w) s = s toupper(w[i]); gsub(/B+/, "x", s); printf "%s %.2f\n", s, n / 7 }'
}

arm64-gcc-lua() { lua_by aarch64-linux-gnu-gcc -O2 -mbranch-protection=standard; }
arm64-debian-busybox() { busybox_of arm64; }
# This needs Debian's gcc-arm-linux-gnueabihf and libc6-dev-armhf-cross.
arm32-gcc-lua() { lua_by arm-linux-gnueabihf-gcc -O2 -marm -funwind-tables; }
arm32-debian-busybox() { busybox_of armhf; }

arm32-debian-lua() {
  debian armhf lua5.4 libreadline8 libtinfo6 libc6 libgcc-s1
  record_emulated usr/bin/lua5.4 job.lua
}
