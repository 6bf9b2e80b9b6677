# shellcheck shell=bash disable=SC2154
# ARM and AArch64, under qemu-user

busybox_of() {
  debian "$1" busybox
  record_debian -- bin/busybox awk \
    'BEGIN { n = split("a bb ccc", w); for (i in w) s = s toupper(w[i]); gsub(/B+/, "x", s); printf "%s %.2f\n", s, n / 7 }'
}

lua_of() {
  debian "$1" lua5.4 libreadline8 libtinfo6
  record_debian -- usr/bin/lua5.4 job.lua
}

sqlite_of() {
  debian "$1" sqlite3 libsqlite3-0 libreadline8 libtinfo6 zlib1g
  record_debian -- usr/bin/sqlite3 :memory: "$(<job.sql)"
}

ninja_of() {
  debian "$1" ninja-build libstdc++6
  record_debian -- usr/bin/ninja -n -v all
}

jq_of() {
  debian "$1" jq libjq1 libonig5
  record_debian -- usr/bin/jq -n '{a: [3, 1.5, "x"]} | .a | map(tostring | ascii_upcase) | sort | join(",")'
}

xz_of() {
  debian "$1" xz-utils liblzma5
  record_debian -- usr/bin/xz -0 --stdout --verbose job.lua
}

ripgrep_of() {
  debian "$1" ripgrep libpcre2-8-0
  record_debian -- usr/bin/rg --threads 1 --no-config --json 'f\w+n?\b' job.lua
}

astyle_of() {
  debian "$1" astyle libastyle3 libstdc++6
  record_debian -- usr/bin/astyle --style=allman --pad-oper --stdin=sample.cpp
}

make_of() {
  debian "$1" make
  # shellcheck disable=SC2016 # make expands it.
  record_debian -- usr/bin/make --dry-run --no-builtin-rules --eval 'all: $(patsubst %,%.o,$(sort $(wildcard job.*)))' --eval '%.o: %; cc $(join $<,.c) $@'
}

arm32-gcc-lua() { lua_by arm-linux-gnueabihf-gcc -O2 -marm -funwind-tables; }
arm32-gcc-lua-o0() { lua_by arm-linux-gnueabihf-gcc -O0; }
arm32-gcc-throw() { throw_by arm-linux-gnueabihf-g++ -O3; }
arm32-gcc-jumps() { jumps_by arm-linux-gnueabihf-gcc -O1; }
arm32-clang-lua() { lua_by "${clang_arm32[@]}" -O2 -mthumb; }
arm32-clang-throw() { throw_by "${clang_arm32[@]}" --driver-mode=g++ -O1 -marm; }
arm32-musl-lua() { lua_by arm-linux-musleabihf-gcc -Os -static; }
arm32-rustc-panics() { panics_by --target armv7-unknown-linux-gnueabihf -C linker=arm-linux-gnueabihf-gcc -C opt-level=3; }
arm32-debian-busybox() { busybox_of armhf; }
arm32-debian-lua() { lua_of armhf; }
arm32-debian-sqlite() { sqlite_of armhf; }
arm32-debian-ninja() { ninja_of armhf; }
arm32-debian-bash() { bash_of armhf; }
arm32-debian-perl() { perl_of armhf; }
arm32-debian-gmp() { gmp_of armhf; }
arm32-debian-jq() { jq_of armhf; }
arm32-debian-xz() { xz_of armhf; }
arm32-debian-git() { git_of armhf; }
arm32-debian-openssl() { openssl_of armhf; }
arm32-debian-jpeg() { jpeg_of armhf; }
arm32-debian-ripgrep() { ripgrep_of armhf; }
arm32-debian-astyle() { astyle_of armhf; }
arm32-debian-make() { make_of armhf; }

arm64-gcc-lua() { lua_by aarch64-linux-gnu-gcc -O2 -mbranch-protection=standard; }
arm64-gcc-lua-o0() { lua_by aarch64-linux-gnu-gcc -O0; }
arm64-gcc-throw() { throw_by aarch64-linux-gnu-g++ -O3; }
arm64-gcc-jumps() { jumps_by aarch64-linux-gnu-gcc -O1; }
# This level makes outlined functions.
arm64-clang-lua() { lua_by "${clang_arm64[@]}" -Oz; }
arm64-clang-throw() { throw_by "${clang_arm64[@]}" --driver-mode=g++ -O2 -fomit-frame-pointer; }
arm64-musl-lua() { lua_by aarch64-linux-musl-gcc -Os; }
arm64-rustc-panics() { panics_by --target aarch64-unknown-linux-gnu -C linker=aarch64-linux-gnu-gcc -C opt-level=3; }
arm64-debian-busybox() { busybox_of arm64; }
arm64-debian-lua() { lua_of arm64; }
arm64-debian-sqlite() { sqlite_of arm64; }
arm64-debian-ninja() { ninja_of arm64; }
arm64-debian-bash() { bash_of arm64; }
arm64-debian-perl() { perl_of arm64; }
arm64-debian-gmp() { gmp_of arm64; }
arm64-debian-jq() { jq_of arm64; }
arm64-debian-xz() { xz_of arm64; }
arm64-debian-git() { git_of arm64; }
arm64-debian-openssl() { openssl_of arm64; }
arm64-debian-jpeg() { jpeg_of arm64; }
arm64-debian-ripgrep() { ripgrep_of arm64; }
arm64-debian-astyle() { astyle_of arm64; }
arm64-debian-make() { make_of arm64; }
