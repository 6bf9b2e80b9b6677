# shellcheck shell=bash disable=SC2154
# Windows x64

win64-msvc-ninja() { ninja_for win_amd64; }
win64-msvc-clangformat() { clang_format_for win_amd64; }
win64-msvc-clangtidy() { clang_tidy_for win_amd64; }
win64-msvc-cmake() { cmake_for win_amd64; }
win64-rustc-ruff() { ruff_for win_amd64; }
win64-gcc-lua() { lua_by x86_64-w64-mingw32-gcc -Os; }
win64-gcc-throw() { throw_by x86_64-w64-mingw32-g++ -O2 -static; }
win64-gcc-jumps() { jumps_by x86_64-w64-mingw32-gcc -O3; }
win64-clang-sqlite() { sqlite_by "${clang_mingw64[@]}" -O0; }
win64-clang-lua() { lua_by "${clang_mingw64[@]}" -O2; }
win64-rustc-panics() { panics_by --target x86_64-pc-windows-gnu -C linker=x86_64-w64-mingw32-gcc -C opt-level=s; }
