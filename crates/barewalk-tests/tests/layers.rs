//! The handler's calls into the system know nothing of what they are used for.

use std::{fs, path::Path};

use barewalk_tests::workspace;

/// The lines below `path` that name a part of the crate other than `sys`.
fn references_upward(path: &Path) -> Vec<String> {
    if path.is_dir() {
        let entries = fs::read_dir(path).unwrap();
        return entries.flat_map(|entry| references_upward(&entry.unwrap().path())).collect();
    }
    let is_upward = |line: &&str| {
        line.contains("super::super")
            || line.split("crate::").skip(1).any(|rest| !rest.starts_with("sys"))
    };
    let text = fs::read_to_string(path).unwrap();
    text.lines().filter(is_upward).map(|line| format!("{}: {line}", path.display())).collect()
}

#[test]
fn sys_refers_to_nothing_above_it() {
    let source = workspace().join("crates/barewalk/src");
    assert_eq!(references_upward(&source.join("sys")), [""; 0]);
    assert!(!references_upward(&source.join("handler")).is_empty());
}
