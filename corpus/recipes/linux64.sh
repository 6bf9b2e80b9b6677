# shellcheck shell=bash disable=SC2154
# Linux x86-64

linux64-clang-lua() { lua_by clang-19 -O3; }
linux64-clang-throw() { throw_by clang++-19 -O2; }
linux64-musl-sqlite() { sqlite_by musl-gcc -O1 -static; }
linux64-gcc-ls() { record --stacks 1500 -- ls -l /usr; }
linux64-gcc-gdb() { record -- gdb -nx -batch -ex 'print 6 * 7' -ex 'print missing'; }
linux64-debian-python() { python_of amd64; }
linux64-debian-perl() { perl_of amd64; }
linux64-debian-git() { git_of amd64; }
linux64-debian-openssl() { openssl_of amd64; }
linux64-debian-gmp() { gmp_of amd64; }
linux64-debian-jpeg() { jpeg_of amd64; }

linux64-gcc-cc1plus() { record --steps 3000000 -- "$(g++ -print-prog-name=cc1plus)" -quiet -O2 sample.cpp -o sample.s; }

# `rustc` on the path may be rustup's proxy. The compiler's first thread waits for Ctrl-C, and its second works.
linux64-bolt-rustc() {
  record --stacks 4000 --steps 4000000 --thread 2 -- "$(rustc --print sysroot)/bin/rustc" --emit mir sample.rs
}

linux64-gcc-node() {
  conda nodejs=22.13.0
  record --steps 3000000 -- "$root/bin/node" -e 'console.log(JSON.stringify([3, 1, 2].sort().map(n => n / 7)))'
}

# zstd's Huffman decoder is written in assembly.
linux64-debian-zstd() {
  debian amd64 zstd liblz4-1 liblzma5 zlib1g
  cat job.* "$tools"/programs/* | "$root/usr/bin/zstd" -19 >text.zst
  record_debian --stacks 1500 -- usr/bin/zstd --decompress --no-asyncio --stdout text.zst
}
