//! The static library in a program that has another Rust library too.

use std::process::Command;

use barewalk_tests::{Build, Launch, Link, Target, product, workspace};

#[test]
fn another_rust_library_in_the_program_keeps_its_panics() {
    let target = Target::chosen();
    let archive = product::static_library(target).with_file_name(if target.is_msvc() {
        "neighbour.lib"
    } else {
        "libneighbour.a"
    });
    let mut rustc = Command::new("rustc");
    rustc.arg(workspace().join("crates/barewalk-tests/programs/neighbour/neighbour.rs"));
    rustc.args(["--edition=2024", "--crate-type=staticlib", "--target", target.triple, "-o"]);
    product::output_of(rustc.arg(&archive));

    let build = Build::new("neighbour/neighbour.c").link(Link::Static);
    let needed =
        product::WINDOWS_LIBRARIES.into_iter().filter(|_| target.is_windows() && !target.is_msvc());
    let unwinder = target.is_musl().then(|| product::musl_unwinder(target).display().to_string());
    let outcome =
        build.flags(archive.to_str()).flags(needed).flags(unwinder).build().command().finish();
    let line = if target.is_windows() { "caught\r\n" } else { "caught\n" };
    assert_eq!(outcome.stdout, line, "{outcome:?}");
    assert!(outcome.stderr.contains("the neighbour's own message"), "{outcome:?}");
    assert!(!outcome.text_report().rows.is_empty(), "{outcome:?}");
}
