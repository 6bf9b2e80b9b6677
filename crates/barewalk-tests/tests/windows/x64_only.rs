//! The walker's reading of x64 unwind tables, against the system's own.

use barewalk_tests::{Launch, Link, Target, product};

use crate::support::source;

#[test]
fn every_instruction_unwinds_as_by_rtl_virtual_unwind() {
    let target = Target::chosen();
    let program = source("unwind_oracle/unwind_oracle.rs")
        .link(Link::Static)
        .flags([product::extern_flag(target, "barewalk_unwind")])
        .flags(target.is_msvc().then_some("-Clink-arg=/stack:8388608"))
        .build();
    let outcome = program.command().finish().succeeded();
    let count = |label| {
        outcome.stdout.lines().find_map(|line| line.strip_prefix(label)?.parse::<u32>().ok())
    };
    let differences: Vec<_> =
        outcome.stdout.lines().filter(|line| line.starts_with("differs")).collect();
    assert!(
        differences.is_empty(),
        "{} differ: {:#?}",
        differences.len(),
        &differences[..differences.len().min(20)]
    );
    assert!(count("compared ") > Some(100_000) && count("shapes ") > Some(300), "{outcome:?}");
}
