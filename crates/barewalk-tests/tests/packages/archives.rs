//! The archives of `scripts/release`.

use std::{
    path::{Path, PathBuf},
    sync::LazyLock,
};

use barewalk_tests::{Target, product::output_of, workspace};

use crate::{linking::Bench, pages, prefix::PREFIX, support::*};

const TARGETS: [Target; 3] = [Target::LINUX_64, Target::WINDOWS_64, Target::WINDOWS_32];

static UNPACKED: LazyLock<PathBuf> = LazyLock::new(|| {
    let folder = empty_folder("archives");
    let line = pages::command_line("docs/install.md", "scripts/release");
    let targets = TARGETS.map(|target| target.triple).join(" ");
    let mut release =
        shell(&format!("{line} --command-profile dev --output \"$0\" {targets}"), workspace());
    // Less compression, for speed.
    let archives = output_of(release.arg(&folder).env("ZIPOPT", "-0").env("GZIP", "-1"));
    assert_eq!(files_in(&folder).len(), TARGETS.len());
    for archive in archives.lines() {
        let (name, option) =
            if archive.ends_with(".zip") { ("unzip", "-q") } else { ("tar", "-xf") };
        output_of(tool(name, &folder).args([option, archive]));
    }
    folder
});

pub(crate) fn unpacked(target: Target) -> PathBuf {
    UNPACKED.join(format!("barewalk-{}-{}", env!("CARGO_PKG_VERSION"), target.triple))
}

#[test]
fn the_linux_one_reports_and_has_what_is_installed() {
    let prefix = unpacked(Target::LINUX_64);
    assert_eq!(files_in(&prefix), files_in(&PREFIX));
    assert_command_works(Target::LINUX_64, &prefix.join("bin/barewalk"));
    assert_preloading_works(&prefix.join("lib/libbarewalk_preload.so"));
    Bench::new(Target::LINUX_64, &prefix, "archive").check_pkg_config("user.c");
}

#[test]
fn the_windows_ones_report() {
    for target in [Target::WINDOWS_64, Target::WINDOWS_32] {
        let prefix = unpacked(target);
        assert_command_works(target, &prefix.join("bin/barewalk.exe"));
        Bench::new(target, &prefix, "archive").check_pkg_config("user.c");
    }
}

#[test]
fn cmake_links_for_windows() {
    Bench::new(Target::WINDOWS_32, &unpacked(Target::WINDOWS_32), "cmake").check_cmake();
}

#[test]
fn each_has_help_licences_and_the_notices_of_what_it_links() {
    for target in TARGETS {
        let share = unpacked(target).join("share");
        let document = |name| read(share.join("doc/barewalk").join(name));
        assert!(read(share.join("man/man1/barewalk.1")).contains(".TH barewalk 1"));
        assert!(read(share.join("zsh/site-functions/_barewalk")).starts_with("#compdef barewalk"));
        for licence in ["LICENSE-MIT", "LICENSE-APACHE"] {
            assert_eq!(document(licence), read(licence));
        }
        assert!(document("RUST-STANDARD-LIBRARY.html").contains("Copyright"));
        if target.is_windows() {
            assert!(document("MINGW-W64-RUNTIME").contains("Copyright"));
            assert!(read(share.join("powershell/barewalk.ps1")).contains("--report-dir"));
        }

        let notices = document("THIRD-PARTY-NOTICES");
        let notice = |name: &str| {
            notices.split("\n======== ").find(|notice| notice.split(' ').next() == Some(name))
        };
        assert!(notice("ruzstd").unwrap().contains("Permission is hereby granted"));
        assert_eq!(notice("ring").is_some(), !target.is_windows());
        assert_eq!(notice("windows-sys").is_some(), target.is_windows());
        assert!(notice("iced-x86").unwrap().contains("Copyright"));
        assert_eq!((notice("syn"), notice("public-api")), (None, None));
    }
}

#[test]
fn shared_libraries_export_only_the_headers_functions_and_the_interposers() {
    for target in TARGETS {
        let prefix = unpacked(target);
        let header = read(prefix.join("include/barewalk.h"));
        let name = |rest: &str| format!("barewalk_{}", rest.split('(').next().unwrap());
        let mut wanted: Vec<_> =
            header.split("BAREWALK_CALL barewalk_").skip(1).map(name).collect();
        wanted.sort();
        let exports = |library| exports(target, &prefix.join(library));
        if target.is_windows() {
            assert_eq!(exports("bin/barewalk.dll"), wanted);
        } else {
            wanted.push("pthread_create".into());
            assert_eq!(exports("lib/libbarewalk.so"), wanted);
            assert_eq!(
                exports("lib/libbarewalk_preload.so"),
                ["__sysv_signal", "pthread_create", "sigaction", "signal"]
            );
        }
    }
}

/// The names that a shared library exports, in order.
fn exports(target: Target, library: &Path) -> Vec<String> {
    let mut names: Vec<_> = if target.is_windows() {
        let mut readobj = tool("llvm-readobj-19", workspace());
        let listing = output_of(readobj.arg("--coff-exports").arg(library));
        listing.lines().filter_map(|line| line.strip_prefix("  Name: ")).map(String::from).collect()
    } else {
        let mut nm = tool(&target.tool("nm"), workspace());
        output_of(nm.args(["-Dj", "--defined-only"]).arg(library)).lines().map(Into::into).collect()
    };
    names.sort();
    names
}
