# shellcheck shell=bash
# For scripts/fuzz: `seed_TARGET SEEDS WORK` fills the first folder, and may use the second.
# Seeds are small, since each mutation then has a better chance of hitting a field that matters.

linux_cpus=(i686 x86_64 aarch64)
windows_cpus=(i686 x86_64)
library=fuzz/programs/library.c
crash=fuzz/programs/crash.c
small_elf=(-O2 -nostdlib '-Wl,--build-id,-z,max-page-size=16,-z,common-page-size=16,-z,noseparate-code,-z,norelro')

byte() { printf '%b' "\\x$(printf %02x $(($1 & 255)))"; }
two_bytes() { byte "$1" && byte $(($1 >> 8)); }

# The address after each call in a file.
return_addresses() {
  llvm-objdump-19 --disassemble --no-show-raw-insn "$1" |
    awk '/^ *[0-9a-f]+:/ { if (after_call) print "0x" $1; after_call = $2 ~ /^(call|blr?$)/ }' | tr -d :
}

seed_walker() {
  local platform=0 cpu frames address index returns
  for cpu in "${linux_cpus[@]}"; do
    for frames in omit no-omit; do
      "$cpu-linux-gnu-gcc" -O2 -nostdlib -static -fno-pic "-f$frames-frame-pointer" \
        -Wl,-N,-Ttext=0x400000,--build-id=none,--no-warn-rwx-segments "$library" "$crash" -o "$2/code"
      llvm-objcopy-19 -O binary -j .text -j .rodata "$2/code" "$2/code.bin"
      mapfile -t returns < <(return_addresses "$2/code")
      # In the target's encoding of words, 3 is the stack and 5 the code.
      {
        for index in {1..32}; do two_bytes 3; done
        for index in {1..160}; do
          two_bytes $((index % 2 ? returns[index % ${#returns[@]}] << 3 | 5 : (2 * index + 8) << 3 | 3))
        done
        cat "$2/code.bin"
      } >"$2/rest"
      for address in "${returns[@]}"; do
        { byte $platform && two_bytes $((address << 3 | 5)) && cat "$2/rest"; } >"$1/$cpu-$frames-$address"
      done
    done
    platform=$((platform + 1))
  done
}

seed_tables() {
  local cpu module address
  # Packed so that each file is laid out as its image in memory is.
  for cpu in "${linux_cpus[@]}"; do
    "$cpu-linux-gnu-gcc" "${small_elf[@]}" -shared -fPIC -s "$library" -o "$2/$cpu.so"
    "$cpu-linux-gnu-gcc" "${small_elf[@]}" -shared -fPIC -g -fno-asynchronous-unwind-tables \
      -fno-unwind-tables "$library" -o "$2/$cpu-debug.so"
    llvm-objcopy-19 --dump-section .debug_frame="$2/debug_frame" --strip-all "$2/$cpu-debug.so"
    { printf '<debug_frame>' && cat "$2/debug_frame"; } >>"$2/$cpu-debug.so"
  done
  # The walker looks among ntdll's exports.
  for cpu in "${windows_cpus[@]}"; do
    "$cpu-w64-mingw32-gcc" -O2 -nostdlib -shared -s -Dleaf=KiUserExceptionDispatcher "$library" "$crash" -lgcc \
      -Wl,--build-id,--entry=0,--image-base=0,--section-alignment=512,--file-alignment=512 -o "$2/ntdll.dll"
    mv "$2/ntdll.dll" "$2/$cpu.dll"
  done
  for module in "$2"/*.so "$2"/*.dll; do
    for address in $(return_addresses "$module"); do
      { two_bytes "$address" && cat "$module"; } >"$1/${module##*/}-$address"
    done
  done
}

seed_binaries() {
  local cpu
  echo 'FIRST { global: leaf; counter; }; SECOND { global: *; } FIRST;' >"$2/versions"
  for cpu in "${linux_cpus[@]}"; do
    local gcc=("$cpu-linux-gnu-gcc" "${small_elf[@]}")
    "${gcc[@]}" -shared -fPIC "$library" "$crash" -Wl,--version-script="$2/versions",-soname,library.so -o "$1/$cpu.so"
    "${gcc[@]}" -shared -fPIC -s "$library" -Wl,--hash-style=sysv,--build-id=none,-Bsymbolic -o "$1/$cpu-sysv.so"
    "${gcc[@]}" -s "$crash" "$1/$cpu.so" -o "$1/$cpu-program"
    "${gcc[@]}" -static -g1 -gz -fno-asynchronous-unwind-tables "$library" "$crash" -o "$1/$cpu-static"
    clang-19 --target="$cpu-linux-gnu" -fuse-ld=lld "${small_elf[@]}" -w -shared -fPIC -s "$library" \
      -Wl,-z,pack-relative-relocs -o "$1/$cpu-packed.so"
  done
  # The DLL imports from itself, through an export that forwards.
  printf '%s\n' 'LIBRARY library.dll' EXPORTS leaf saves chooses imported=library.saves >"$2/exports.def"
  printf '%s\n' 'LIBRARY library.dll' EXPORTS imported >"$2/imports.def"
  local packed=-Wl,--build-id,--section-alignment=512,--file-alignment=512
  for cpu in "${windows_cpus[@]}"; do
    "$cpu-w64-mingw32-dlltool" -d "$2/imports.def" -l "$2/imports.a"
    local gcc=("$cpu-w64-mingw32-gcc" -O2 -nostdlib -shared "$packed,--entry=0" "$library" "$2"/{exports.def,imports.a} -lgcc)
    "${gcc[@]}" -s -o "$1/$cpu.dll"
    "${gcc[@]}" -o "$1/$cpu-symbols.dll"
  done
  llvm-dlltool-19 -m i386:x86-64 -d "$2/imports.def" -l "$2/imports.lib"
  clang-19 --target=x86_64-pc-windows-msvc -O2 -w -mno-stack-arg-probe -c "$library" -o "$2/library.obj"
  lld-link-19 /dll /noentry /def:"$2/exports.def" /delayload:library.dll /alternatename:__delayLoadHelper2=leaf \
    "$2"/{library.obj,imports.lib} /implib:"$2/unused.lib" /out:"$1/delayed.dll"
}

barewalk() { cargo run --quiet --locked --package barewalk-cli --bin barewalk -- "$@"; }

# Crashes a small program on each CPU: `CPU.core` is gdb's or QEMU's, and `run/` has our own files.
crash_programs() {
  local cpu
  for cpu in "${linux_cpus[@]}"; do
    "$cpu-linux-gnu-gcc" -O2 -g -nostdlib -static -Wl,--build-id "$library" "$crash" -o "$1/$cpu"
  done
  for cpu in i686 x86_64; do
    gdb -nx -batch -ex 'set exec-wrapper env -i prlimit --stack=24576' -ex run -ex "gcore $1/$cpu.core" "$1/$cpu" &>/dev/null
    (ulimit -c 0 && ! barewalk run --report-dir "$1/run" --minidump -- "$1/$cpu") 2>"$1/$cpu.txt"
  done
  # The filter keeps the kernel's core of QEMU itself small.
  (cd "$1" && ulimit -c unlimited && echo 0 >/proc/self/coredump_filter &&
    ! env -i "$(command -v qemu-aarch64)" -s 16k ./aarch64) &>/dev/null
  mv "$1"/qemu_aarch64_*.core "$1/aarch64.core"
  for cpu in "${windows_cpus[@]}"; do
    "$cpu-w64-mingw32-gcc" -O2 crates/barewalk-tests/programs/inspect/self_dump.c -ldbghelp -o "$1/$cpu.exe"
    WINEDEBUG=-all wine "$1/$cpu.exe" "Z:$1/$cpu.dmp" stacks
  done
}

seed_dumps() {
  crash_programs "$2"
  cp "$2"/*.core "$2"/*.dmp "$2"/run/*.dmp "$1"
  # Wine saves megabytes of an idle stack, after the lists.
  truncate --size '<32K' "$1"/*.dmp
  local dump
  for dump in "$2"/run/*.dmp; do zstd -q -19 "$dump" -o "$1/${dump##*/}.zst"; done
}

seed_reports() {
  crash_programs "$2"
  cp "$2"/*.txt "$2"/run/*.json crates/barewalk-report/tests/samples/format-* "$1"
  local dump
  for dump in "$2"/aarch64.core "$2"/i686.dmp; do
    barewalk dump --explain "$dump" >"$1/${dump##*/}.txt"
    barewalk dump --json "$dump" >"$1/${dump##*/}.json"
  done
  python3 -m json.tool "$1/format-1.json" | sed 's/^/> /' >"$1/quoted.json"
  sed 's/^/Mar  3 10:00:00 host app[7]: /; s/$/\r/' "$1/format-1.txt" >"$1/logged.txt"
  iconv -f UTF-8 -t UTF-16 "$1/format-1.txt" >"$1/wide.txt"
}

seed_maps() {
  cat /proc/self/maps >"$1/cat"
  printf '1000-2000 r-xp 00000000 fe:00 11 /%05000d\n' 0 | cat - "$1/cat" >"$1/long"
  cp "$(command -v bash)" "$2/a name"
  # shellcheck disable=SC2016
  "$2/a name" -c 'rm "$0"; head -n 8 /proc/$$/maps; true' >"$1/deleted"
}

seed_envelopes() {
  printf '%s\n' '{}' '{"type":"event","length":2}' '{}' '{"type":"attachment","filename":"a"}' |
    cat - crates/barewalk-report/tests/samples/format-1.json >"$1/envelope"
}

seed_perf_maps() {
  printf '%s\n' 'fff 20 JS:*main /app.js:1' '0x1008 0x10 void Main.run()' >"$1/map"
}

# Debian has no `dump_syms`, so the records are made from what binutils say of a real library.
seed_breakpad() {
  gcc -O2 -g -nostdlib -shared -fPIC "$library" -o "$2/library.so"
  local start size kind name
  {
    printf '%s\n' "MODULE Linux x86_64 $(printf %033d 1) library.so" 'INFO CODE_ID 01' "FILE 0 $library"
    nm --defined-only --print-size "$2/library.so" | while read -r start size kind name; do
      [[ $kind == T ]] || continue
      printf -v start %x "0x$start"
      printf -v size %x "0x$size"
      printf '%s\n' "INLINE_ORIGIN 0 $name" "FUNC m $start $size 0 $name" "INLINE 0 7 0 0 $start 4" \
        "$start $size $(addr2line -e "$2/library.so" "$start" | grep -oP ':\K\d+') 0" \
        "PUBLIC $start 0 $name" "STACK CFI INIT $start $size .cfa: \$rsp 8 + .ra: .cfa -8 + ^" \
        "STACK CFI $start .cfa: \$rbp 16 + \$rbp: .cfa -16 + ^" \
        "STACK WIN 4 $start $size 0 0 4 4 8 0 1 \$T0 .raSearch = \$eip \$T0 ^ = \$esp \$T0 4 + ="
    done
  } >"$1/library.sym"
}
