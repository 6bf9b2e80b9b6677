# shellcheck shell=bash
# The licences of other people's code that ends up in the command and the libraries.

# third_party_notices TARGET MANIFESTS PACKAGE...
# MANIFESTS is a file that lists the Cargo.toml of each crate that was built, one a line.
third_party_notices() {
  local target=$1 manifests=$2 crates name version licence manifest file sum
  shift 2
  local -A first_user=()
  # Procedural macros and build scripts leave no code of theirs behind.
  crates=$(cargo tree --locked --target "$target" "${@/#/--package=}" --edges normal,no-proc-macro \
    --prefix none --no-dedupe --format '{p} {l}' | grep -v -e '^barewalk' -e '^$' | LC_ALL=C sort -u)

  echo "barewalk for $target contains the crates below, and Rust's standard library."
  while read -r name version licence; do
    printf '\n======== %s %s: %s\n' "$name" "${version#v}" "$licence"
    # `cargo vendor` leaves the version out of most folders' names.
    manifest=$(grep -Fm1 "/$name-${version#v}/Cargo.toml" "$manifests" || grep -Fm1 "/$name/Cargo.toml" "$manifests") ||
      fail "cannot find the source of $name $version"
    sed -n '/^authors = \[/{:more;/\]$/!{N;bmore};p}' "$manifest"
    # Some crates have their notice only there.
    sed -n '1,5s|^// *\(Copyright.*\)|\1|p' "${manifest%Cargo.toml}src/lib.rs" 2>/dev/null || true
    while read -r sum file; do
      printf '\n-------- %s\n' "${file#"${manifest%Cargo.toml}"}"
      if [[ -v first_user[$sum] ]]; then
        echo "The same text as under ${first_user[$sum]}."
      else
        first_user[$sum]=$name
        cat "$file"
      fi
    done < <(find "${manifest%/*}" -type f -regextype posix-extended -not -name '*.rs' \
      -iregex '.*/((un)?licen[cs]e|copying|copyright|notice)[^/]*' -exec sha256sum {} + | LC_ALL=C sort -k 2)
  done <<<"$crates"
}

# copy_runtime_notices TARGET FOLDER
# The toolchains keep these, unless whoever packaged them left their documents out.
copy_runtime_notices() {
  local -A notices=([RUST-STANDARD-LIBRARY.html]=$(rustc --print sysroot)/share/doc/rust/COPYRIGHT-library.html)
  [[ $1 != *-windows-* ]] || notices[MINGW-W64-RUNTIME]=/usr/share/doc/mingw-w64-common/copyright
  [[ $1 != *-musl ]] || notices[MUSL]=/usr/share/doc/musl/copyright
  local name
  for name in "${!notices[@]}"; do
    if [[ -f ${notices[$name]} ]]; then
      cp "${notices[$name]}" "$2/$name"
    else
      echo "$0: warning: ${notices[$name]} is missing; add that notice before you pass these files on" >&2
    fi
  done
}
