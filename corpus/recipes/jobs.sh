# shellcheck shell=bash disable=SC2034,SC2154
# Programs that several sets hold, each with the work that it is given.

clang_mingw32=(clang-19 --target=i686-w64-mingw32 -L/usr/lib/gcc/i686-w64-mingw32/12-win32)
clang_mingw64=(clang-19 --target=x86_64-w64-mingw32 -L/usr/lib/gcc/x86_64-w64-mingw32/12-win32)
clang_linux32=(clang-19 --target=i686-linux-gnu)
clang_arm32=(clang-19 --target=armv7-linux-gnueabihf)
clang_arm64=(clang-19 --target=aarch64-linux-gnu)

# These take a compiler and its options.

lua_by() {
  crate lua-src 547.0.0
  compile "$@" -w -fomit-frame-pointer -I"$root/lua-5.4.7" "$tools/programs/lua.c" "$root"/lua-5.4.7/*.c -lm
  record -- "$program" job.lua
}

sqlite_by() {
  crate libsqlite3-sys 0.30.1
  compile "$@" -w -DSQLITE_THREADSAFE=0 -DSQLITE_OMIT_LOAD_EXTENSION -I"$root/sqlite3" "$tools/programs/sqlite.c" "$root/sqlite3/sqlite3.c"
  record -- "$program" "$(<job.sql)"
}

throw_by() {
  compile "$@" -std=c++17 "$tools/programs/throw.cpp"
  record -- "$program"
}

jumps_by() {
  compile "$@" "$tools/programs/jumps.c"
  record --stacks 2000 -- "$program"
}

# This takes rustc's options.
panics_by() {
  compile rustc --edition 2024 "$@" "$tools/programs/panics.rs"
  record -- "$program"
}

# These take a wheel's platform.

ninja_for() {
  wheel "$1" ninja==1.13.2 ninja.exe
  record -- "$program" -n -v all
}

clang_format_for() {
  wheel "$1" clang-format==23.1.5 clang-format.exe
  record -- "$program" sample.cpp
}

clang_tidy_for() {
  wheel "$1" clang-tidy==23.1.7 clang-tidy.exe
  record --steps 2500000 -- "$program" '--checks=-*,readability-*' sample.cpp -- -nostdinc
}

cmake_for() {
  wheel "$1" cmake==4.5.2 cmake.exe
  record -- "$program" -P job.cmake
}

ruff_for() {
  wheel "$1" ruff==0.17.8 ruff.exe
  record -- "$program" check --isolated --no-cache --select ALL job.py
}

# These take a Debian architecture.

python_of() {
  debian "$1" python3.11-minimal libpython3.11-minimal libpython3.11-stdlib libexpat1 zlib1g
  PYTHONHASHSEED=0 record_debian --steps 2500000 -- usr/bin/python3.11 -S -B job.py
}

perl_of() {
  debian "$1" perl-base libcrypt1
  PERL_HASH_SEED=0 record_debian -- usr/bin/perl job.pl
}

git_of() {
  debian "$1" git libpcre2-8-0 zlib1g
  git init --quiet
  git add .
  git -c user.name=corpus -c user.email=corpus@example.org commit --quiet --message inputs
  sed -i s/fox/wolf/ job.*
  git -c user.name=corpus -c user.email=corpus@example.org commit --quiet --all --message change
  record_debian -- usr/bin/git --no-pager log --graph --stat --patch --word-diff --grep 'c.*e'
}

# OpenSSL's big numbers, hashes and ciphers are written in assembly. A certificate request uses them all.
openssl_job=(req -config openssl.cnf -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -passout pass:corpus -keyout key.pem -sha512 -subj /CN=corpus)

openssl_of() {
  debian "$1" openssl libssl3
  record_debian --steps 2500000 -- usr/bin/openssl "${openssl_job[@]}"
}

# libjpeg-turbo's transforms and entropy coders are written in assembly, with no unwind tables.
jpeg_of() {
  debian "$1" libjpeg-turbo-progs libjpeg62-turbo libturbojpeg0
  python3 -c 'import random, sys; sys.stdout.buffer.write(b"P6 48 48 255\n" + random.Random(1).randbytes(48 * 48 * 3))' >noise.ppm
  record_debian --stacks 2000 -- usr/bin/tjbench noise.ppm 80 -benchtime 0.0001 -warmup 0 -nowrite
}

# GMP's arithmetic is written in assembly, with no unwind tables.
gmp_of() {
  debian "$1" gawk libgmp10 libmpfr6 libsigsegv2 libreadline8 libtinfo6
  record_debian -- usr/bin/gawk -M -v PREC=4000 'BEGIN { x = 7 ^ 9000; print x * x % (3 ^ 5000), sqrt(2), exp(1.5), atan2(1, 3) }'
}

bash_of() {
  debian "$1" bash libtinfo6
  # shellcheck disable=SC2016 # The recorded shell expands it.
  record_debian -- bin/bash -c 'declare -A n; f() { local w; for w in {a..c}x job.*; do n[$w]=${w^^}; done; return 3; }
    f || printf "%q %s\n" "${!n[@]}" $((2 ** 9 % 7)); [[ abc =~ b(c) ]] && read -r l <job.lua; eval "case $l in"; exit 0'
}
