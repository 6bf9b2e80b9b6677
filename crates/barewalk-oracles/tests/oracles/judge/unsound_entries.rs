//! The entries of a library's `.eh_frame` that cannot be true, as `readelf` shows them.

use std::{collections::HashSet, ops::Range, process::Command};

use barewalk_tests::{hex, product::output_of};

/// The offsets covered by each entry with a row that saves two registers in one slot. Such an entry
/// has lost count of the pushes, as those of i386 glibc's SSSE3 string routines have.
pub(super) fn of(path: &str) -> Vec<Range<u64>> {
    let table = output_of(Command::new("readelf").args(["-wN", "-wF", path]));
    let gives_a_slot_twice = |row: &str| {
        let mut slots = HashSet::new();
        row.split_whitespace().filter(|cell| cell.starts_with("c-")).any(|slot| !slots.insert(slot))
    };
    let covered = |entry: &str| {
        let (start, end) = entry.lines().next()?.split_once(" pc=")?.1.split_once("..")?;
        Some(hex(start)..hex(end))
    };
    let entries = table.split("\n\n").filter(|entry| entry.lines().any(gives_a_slot_twice));
    entries.filter_map(covered).collect()
}
