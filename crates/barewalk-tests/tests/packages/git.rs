//! The command and the crate, taken from a git repository.

use std::{collections::BTreeSet, fs, path::PathBuf, sync::LazyLock};

use barewalk_tests::{Launch, Target, product::output_of, workspace};

use crate::{pages, support::*};

/// What the manual calls the repository.
const PLACEHOLDER: &str = "/path/to/barewalk";

/// The working tree as one commit, whose id depends on the files alone.
static REPOSITORY: LazyLock<String> = LazyLock::new(|| {
    let folder = empty_folder("barewalk");
    let git = |arguments: &[&str]| {
        let mut git = tool("git", workspace());
        git.env("GIT_DIR", folder.join(".git")).env("GIT_WORK_TREE", workspace());
        git.env("GIT_CONFIG_GLOBAL", "/dev/null").env("GIT_CONFIG_NOSYSTEM", "1");
        for role in ["AUTHOR", "COMMITTER"] {
            for (key, value) in [("NAME", "test"), ("EMAIL", ""), ("DATE", "@1000000000 +0000")] {
                git.env(format!("GIT_{role}_{key}"), value);
            }
        }
        output_of(git.args(arguments))
    };
    output_of(tool("git", &folder).arg("init"));
    git(&["add", "--all"]);
    git(&["commit", "--message=Snapshot"]);
    folder.to_str().unwrap().into()
});

/// The folder of a built package that depends on `barewalk` as the manual says.
pub(crate) static USER: LazyLock<PathBuf> = LazyLock::new(|| {
    let folder = kept_folder("rust-user");
    let dependencies = pages::block("docs/rust.md", "toml").replace(PLACEHOLDER, &REPOSITORY);
    let manifest = format!("[package]\nname = 'user'\nedition = '2024'\n{dependencies}");
    write_if_changed(&folder.join("Cargo.toml"), manifest);
    write_if_changed(&folder.join("src/main.rs"), read(source("user.rs")));
    // Our own versions of the other crates, so that no new release can fail the test.
    fs::write(folder.join("Cargo.lock"), read("Cargo.lock")).unwrap();
    output_of(share_dependencies(tool("cargo", &folder).arg("build"), &folder.join("target")));
    folder
});

#[test]
fn cargo_installs_the_command() {
    let root = empty_folder("git-install");
    // Cargo never looks for changes within its own checkouts, and would take the crates of an earlier
    // commit for fresh. A setting that depends on the commit keeps them apart.
    let commit = output_of(tool("git", REPOSITORY.as_ref()).args(["rev-parse", "HEAD"]));
    let units = u32::from_str_radix(&commit[..6], 16).unwrap() + 1;
    let crates = ["", "-cli", "-inspect", "-report", "-symbols", "-unwind"];
    let apart = crates
        .map(|name| format!("--config profile.dev.package.barewalk{name}.codegen-units={units}"))
        .join(" ");
    let line = pages::command_line("docs/install.md", "--git").replace(PLACEHOLDER, &REPOSITORY);
    let mut cargo = shell(&format!("{line} --debug --root . {QUICKLY} {apart}"), &root);
    output_of(share_dependencies(&mut cargo, &root.join("target")));
    assert_command_works(Target::HOST, &root.join("bin/barewalk"));
}

#[test]
fn a_rust_program_reports_its_crash() {
    let program = USER.join("target/debug/user");
    assert_user_reported(&Target::HOST.command(&program).finish(), Target::HOST, &program);
}

/// None of these compiles C, opens a socket or runs futures. Check that of any that is added.
#[test]
fn the_crate_brings_only_a_handful_of_others() {
    let common = "barewalk barewalk-examine barewalk-report barewalk-unwind gimli";
    for target in Target::ALL {
        let mut cargo = tool("cargo", workspace());
        cargo.args("tree --locked --package barewalk --edges no-dev --prefix none".split(' '));
        let tree = output_of(cargo.args(["--target", target.triple]));
        let names: BTreeSet<_> = tree.lines().filter_map(|line| line.split(' ').next()).collect();
        let system = if target.is_windows() { "windows-link windows-sys" } else { "libc" };
        assert_eq!(names, common.split(' ').chain(system.split(' ')).collect());
    }
}
