# shellcheck shell=bash disable=SC2154
# Linux x86

linux32-gcc-lua() { lua_by i686-linux-gnu-gcc -O2; }
linux32-gcc-throw() { throw_by i686-linux-gnu-g++ -O2; }
linux32-gcc-jumps() { jumps_by i686-linux-gnu-gcc -O2; }
linux32-clang-throw() { throw_by "${clang_linux32[@]}" --driver-mode=g++ -Os; }
linux32-clang-jumps() { jumps_by "${clang_linux32[@]}" -O1; }
linux32-rustc-panics() { panics_by --target i686-unknown-linux-gnu -C linker=i686-linux-gnu-gcc -C opt-level=2; }
linux32-debian-python() { python_of i386; }
linux32-debian-perl() { perl_of i386; }
linux32-debian-openssl() { openssl_of i386; }
linux32-debian-jpeg() { jpeg_of i386; }
linux32-debian-gmp() { gmp_of i386; }
linux32-debian-bash() { bash_of i386; }
