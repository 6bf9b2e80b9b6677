//! Functions, files, lines and inlined frames against llvm-symbolizer's.

use crate::{
    common::Desk,
    oracle::{Binary, builds},
};

const ADDRESSES: usize = 2500;

fn agrees(index: usize) {
    let (desk, program) = (Desk::new(), builds()[index].1.build());
    let binary = Binary::of(&program.twin);
    let offsets = binary.sample(ADDRESSES);
    desk.write("report.json", binary.report(&offsets).to_string());
    let named = desk
        .symbolize(&format!("--symbols {}", program.twin.parent().unwrap().display()))
        .json_report();
    let differing = binary.disagreements(&program.twin, &offsets, &named.json);
    assert!(
        differing.len() * 1000 <= ADDRESSES,
        "{}:\n{}",
        differing.len(),
        differing[..differing.len().min(5)].join("\n")
    );

    let frames = named.threads()[0]["frames"].as_array().unwrap();
    let inlined = frames.iter().filter(|frame| frame["inlined"][0]["line"].is_u64()).count();
    assert!(inlined > ADDRESSES / 50, "the comparison means little: {inlined} inlined");
    let functions = frames.iter().filter_map(|frame| frame["function"].as_str());
    let mangled: Vec<_> = functions
        .filter(|name| ["_Z", "_R", "?"].iter().any(|start| name.starts_with(start)))
        .collect();
    assert!(mangled.len() * 1000 <= ADDRESSES, "{mangled:#?}");
}

#[test]
fn gcc() {
    agrees(0);
}

#[test]
fn clang() {
    agrees(1);
}

#[test]
fn rustc() {
    agrees(2);
}

#[test]
fn pdb() {
    agrees(3);
}
