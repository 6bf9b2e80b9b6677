# shellcheck shell=bash disable=SC2154
# Windows x86

win32-msvc-ninja() { ninja_for win32; }
win32-msvc-clangformat() { clang_format_for win32; }
win32-msvc-clangtidy() { clang_tidy_for win32; }
win32-msvc-cmake() { cmake_for win32; }
win32-rustc-ruff() { ruff_for win32; }
win32-gcc-lua() { lua_by i686-w64-mingw32-gcc -O2; }
win32-gcc-throw() { throw_by i686-w64-mingw32-g++ -O2 -static; }
win32-gcc-jumps() { jumps_by i686-w64-mingw32-gcc -Os; }
win32-clang-sqlite() { sqlite_by "${clang_mingw32[@]}" -Os -fomit-frame-pointer; }
win32-clang-lua() { lua_by "${clang_mingw32[@]}" -O1; }

win32-debian-gzip() {
  debian i386 gzip-win32
  record --stacks 2000 -- "$root/usr/share/win32/gzip.exe" --verbose --best job.lua job.sql
}
