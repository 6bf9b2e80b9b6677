//! What was released keeps working: its reports, its Rust API and its C ABI.

use std::{
    collections::BTreeSet,
    path::{Path, PathBuf},
    sync::LazyLock,
};

use barewalk_tests::{
    Launch, Target, Value,
    product::{self, output_of},
    scratch, workspace,
};

use crate::support::*;

const RELEASE: &str = "3b908fe74a7c02286125f7092aeddc791c144293";
const LIBRARIES: [&str; 5] =
    ["barewalk", "barewalk-inspect", "barewalk-report", "barewalk-symbols", "barewalk-unwind"];

/// Crates that now define items, and the crates that were released with them.
const MOVED: [(&str, &str); 1] = [("barewalk-files", "barewalk-symbols")];

static RELEASED_TREE: LazyLock<PathBuf> = LazyLock::new(|| {
    let (folder, archive) = (empty_folder("released"), scratch());
    let archive = archive.path().join("tree.tar");
    output_of(tool("git", workspace()).args(["archive", RELEASE, "--output"]).arg(&archive));
    output_of(tool("tar", &folder).arg("-xf").arg(&archive));
    folder
});

/// The paths at which `now` lacks something that `released` has. It may have more.
fn lost(released: &Value, now: &Value, path: &str) -> Vec<String> {
    match (released, now) {
        (Value::Object(fields), Value::Object(_)) => fields
            .iter()
            .flat_map(|(name, value)| lost(value, &now[name], &format!("{path}.{name}")))
            .collect(),
        (Value::Array(items), Value::Array(others)) if items.len() == others.len() => {
            items.iter().zip(others).flat_map(|(item, other)| lost(item, other, path)).collect()
        }
        _ if released == now => Vec::new(),
        _ => vec![format!("{path}: {released} is now {now}")],
    }
}

#[test]
fn each_form_of_a_released_report_opens_whole() {
    let samples = workspace().join("crates/barewalk-tests/samples/format-1");
    let written: Value = serde_json::from_str(&read(samples.join("report.json"))).unwrap();
    let opened = |command, file| {
        let mut barewalk = product::cli(Target::HOST);
        barewalk.args([command, "--json"]).arg(samples.join(file));
        barewalk.finish().succeeded().json_report().json
    };
    assert_eq!(written["threads"][0]["frames"].as_array().unwrap().len(), 4);
    for (command, file) in
        [("symbolize", "report.json"), ("symbolize", "report.txt"), ("dump", "report.dmp")]
    {
        let mut lost = lost(&written, &opened(command, file), "");
        // A dump is walked anew, here without the program's file and its table.
        lost.retain(|what| command != "dump" || !what.starts_with(".threads.frames.method"));
        assert_eq!(lost, [""; 0], "{file}");
    }
}

/// Each public item of each library, with its whole signature.
fn rust_api(tree: &Path, target: Target) -> BTreeSet<String> {
    let built = kept_folder("api");
    let mut cargo = tool("cargo", tree);
    cargo.args(["doc", "--locked", "--no-deps", "--lib", "--target", target.triple]);
    let moved = MOVED.iter().filter(|(to, _)| tree.join("crates").join(to).exists());
    let homes =
        Vec::from_iter(LIBRARIES.map(|name| (name, name)).into_iter().chain(moved.copied()));
    cargo.args(homes.iter().map(|(name, _)| format!("--package={name}")));
    cargo.arg("--target-dir").arg(&built);
    cargo
        .env("RUSTC_BOOTSTRAP", "1")
        .env("RUSTDOCFLAGS", "-Z unstable-options --output-format json");
    // Both trees write to the same files, and Cargo would take the other's for fresh.
    let folder = built.join(target.triple).join("doc");
    std::fs::remove_dir_all(&folder).ok();
    output_of(&mut cargo);
    let items = homes.iter().flat_map(|(name, _)| {
        let json = folder.join(name.replace('-', "_")).with_extension("json");
        let api = public_api::Builder::from_rustdoc_json(json).omit_blanket_impls(true).build();
        api.unwrap().into_items().map(|item| item.to_string())
    });
    let mut items = Vec::from_iter(items);
    // An item of another crate counts under each path by which it is exported.
    for (home, exporter) in homes.iter().filter(|(home, exporter)| home != exporter) {
        let [home, exporter] = [home, exporter].map(|name| name.replace('-', "_") + "::");
        let prefix = format!("pub use {exporter}");
        for name in items.clone().iter().filter_map(|item| item.strip_prefix(&prefix)) {
            let (old, new) = (format!("{home}{name}"), format!("{exporter}{name}"));
            // Other crates name it by the module that defines it.
            let defined = format!("{home}{}::{name}", name.to_lowercase());
            items
                .iter_mut()
                .for_each(|item| *item = item.replace(&old, &new).replace(&defined, &new));
        }
    }
    items.into_iter().collect()
}

#[test]
fn the_rust_api_has_every_released_item() {
    for target in [Target::LINUX_64, Target::WINDOWS_64] {
        let (released, now) = (rust_api(&RELEASED_TREE, target), rust_api(workspace(), target));
        assert!(released.iter().any(|item| item.starts_with("pub fn barewalk::capture(")));
        assert_eq!(Vec::from_iter(released.difference(&now)), [""; 0], "{}", target.triple);
    }
}

/// The header's prototypes and constants, and where the fields of its options lie.
fn c_api(tree: &Path) -> BTreeSet<String> {
    const LAYOUT: &str = r#"
        #include <barewalk.h>
        #include <stdio.h>
        #define SHOW(field) printf("barewalk_options." #field " %zu %zu\n", \
            offsetof(barewalk_options, field), sizeof(((barewalk_options *)0)->field))
        int main(void) { SHOW(size); SHOW(report_dir); SHOW(version); SHOW(max_reports); SHOW(flags); }
    "#;
    let folder = scratch();
    write_if_changed(&folder.path().join("layout.c"), LAYOUT);
    let script = "cc -I\"$INCLUDE\" -aux-info prototypes layout.c -o layout && ./layout \
        && grep -o 'extern .* barewalk_.*' prototypes \
        && cc -I\"$INCLUDE\" -E -dM layout.c | grep ' BAREWALK_' | grep -v OPTIONS_INIT";
    let listing = output_of(shell(script, folder.path()).env("INCLUDE", tree.join("include")));
    listing.lines().map(str::to_owned).collect()
}

#[test]
fn the_c_library_has_every_released_function_and_constant() {
    let (released, now) = (c_api(&RELEASED_TREE), c_api(workspace()));
    assert_eq!(Vec::from_iter(released.difference(&now)), [""; 0]);

    let library = product::shared_library(Target::HOST);
    let exports = output_of(tool("nm", workspace()).args(["-D", "--defined-only"]).arg(library));
    let words =
        released.iter().filter(|line| line.starts_with("extern")).flat_map(|line| line.split(' '));
    let functions = Vec::from_iter(
        words.filter(|word| word.starts_with("barewalk_") && *word != "barewalk_options"),
    );
    assert_eq!(functions.len(), 8, "{released:#?}");
    for function in functions {
        assert!(exports.contains(&format!(" T {function}\n")), "{function}");
    }
}
