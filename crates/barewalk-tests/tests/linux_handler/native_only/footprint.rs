//! What barewalk takes from a program, and what it can do without.

use std::{fs, os::unix::fs::PermissionsExt, process::Command};

use barewalk_tests::{Build, Launch, Link, Outcome, Program, Report, Target, TempDir, product};

use crate::scene::{Mode, Scene, outline};

const WAYS: [(Mode, Link); 3] =
    [(Mode::Preloaded, Link::None), (Mode::Direct, Link::Shared), (Mode::Direct, Link::Static)];
const ALONE: (Mode, Link) = (Mode::Direct, Link::None);

fn program(link: Link) -> Program {
    Build::new("linux/footprint.c").link(link).build()
}

fn run(scene: &Scene, (mode, link): (Mode, Link), case: &str) -> Outcome {
    scene.command(mode, &program(link).path).arg(case).finish()
}

fn added(way: (Mode, Link), case: &str) -> u64 {
    let figure =
        |way| run(&Scene::new(), way, case).succeeded().stdout.trim().parse::<u64>().unwrap();
    figure(way) - figure(ALONE)
}

#[test]
fn installing_takes_at_most_4_mb_of_addresses() {
    for way in WAYS {
        let bytes = added(way, "kibibytes") << 10;
        println!("{way:?}: VmSize grows by {bytes} bytes");
        assert!(bytes <= 4_000_000, "{way:?}: {bytes}");
    }
}

/// Each thread has two of its own.
#[test]
fn threads_need_hardly_more_mappings_and_all_listed_memory_can_be_read() {
    for way in WAYS {
        let mappings = added(way, "mappings_of_1000_threads");
        assert!(mappings < 100, "{way:?}: {mappings}");
    }
}

/// With the archive, that is the program's own choice.
#[test]
fn no_library_of_the_systems_is_loaded_for_us() {
    for way in WAYS.into_iter().filter(|way| way.1 != Link::Static) {
        let maps = run(&Scene::new(), way, "libraries").succeeded().stdout;
        assert!(maps.contains("libc.so") && !maps.contains("libgcc_s"), "{way:?}: {maps}");
    }
}

#[test]
fn a_crash_is_reported_with_little_left() {
    for case in ["no_memory", "no_mappings", "stderr_closed_on_exec"] {
        for way in WAYS {
            let scene = Scene::new();
            let stack = outline(&scene.report(&run(&scene, way, case)), 0, &[&program(way.1)]);
            assert!(
                stack.starts_with("crash ") && stack.ends_with("main system _start"),
                "{stack}"
            );
        }
    }
}

/// A user who is not root needs subordinate ids for this.
#[test]
fn a_program_that_gives_up_root_still_saves_its_report() {
    for (case, parent_mode) in
        [("root_dropped", 0o700), ("root_dropped", 0o1777), ("daemon_started", 0o1777)]
    {
        // Any user can reach the system's temporary folder.
        let scene = Scene { folder: TempDir::new().unwrap() };
        fs::set_permissions(&scene.folder, fs::Permissions::from_mode(parent_mode)).unwrap();
        let as_root = || {
            // SAFETY: the call has no arguments.
            let is_root = unsafe { libc::geteuid() } == 0;
            let mut command = Command::new("unshare");
            command.args(["--map-auto", "--map-root-user"].iter().filter(|_| !is_root));
            command.env("BAREWALK_REPORT_DIR", scene.reports());
            command
        };
        let crashed = as_root().arg(program(Link::Static).path).arg(case).finish();
        let mut triage = as_root();
        triage.arg(product::cli_path(Target::HOST)).args(["triage", "--json"]).arg(scene.reports());
        let found = triage.finish();
        as_root().args(["rm", "-r"]).arg(scene.reports()).finish().succeeded();
        assert!(!crashed.stderr.contains("cannot"), "{case} {parent_mode:o}: {crashed:?}");
        assert_eq!(Report::parse(&found.stdout).json["reports"], 1, "{found:?}");
    }
}
