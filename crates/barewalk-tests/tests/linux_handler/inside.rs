//! The handler's promises about itself: no heap, bounded stacks, and an end to every report.

use std::os::unix::process::ExitStatusExt;
use std::sync::LazyLock;
use std::{env, thread};

use barewalk_tests::{Build, Launch, Link, Program};

use crate::matrix::PROGRAMS;
use crate::scene::{Mode, Scene, files_in, other_thread, outline, whole};

/// Without tables where it can be, since the walk by machine code needs the most stack.
static INSIDE: LazyLock<Program> = LazyLock::new(|| {
    Build::new("linux/inside.c").tables(false).link(Link::Shared).flags(["-rdynamic"]).build()
});

#[test]
fn a_report_with_files_never_allocates() {
    let scene = Scene::new();
    let mut command = scene.command(Mode::Direct, &INSIDE.path);
    let outcome = command.arg("allocation").env("BAREWALK_MINIDUMP", "1").finish();
    assert_eq!(outcome.status.signal(), Some(libc::SIGSEGV), "{outcome:?}");
    let report = scene.report(&outcome);
    assert_eq!(outline(&report, 0, &[&INSIDE]), whole("crash inner outer allocation main"));
    other_thread(&report);
    assert_eq!(files_in(&scene.reports()).len(), 2);
}

#[test]
fn stack_use_is_bounded() {
    let scene = Scene::new();
    let mut command = scene.command(Mode::Direct, &INSIDE.path);
    let outcome = command.arg("stack_use").env("BAREWALK_MINIDUMP", "1").finish().succeeded();
    scene.report(&outcome);
    let used: Vec<u32> = outcome.stdout.split_whitespace().map(|n| n.parse().unwrap()).collect();
    println!("bytes used of the signal stack and of the report's: {used:?}");
    assert!((100..8 << 10).contains(&used[0]), "{used:?}");
    assert!((8 << 10..128 << 10).contains(&used[1]), "{used:?}");
}

fn sabotaged(case: &str) {
    let scene = Scene::new();
    let outcome = scene.run(&INSIDE, case);
    assert_eq!(outcome.status.signal(), Some(libc::SIGSEGV), "{outcome:?}");
    let report = scene.report(&outcome);
    assert!(outline(&report, 0, &[&INSIDE]).starts_with("crash inner outer "), "{outcome:?}");
    assert_eq!(report.threads()[0]["end"], "interrupted", "{outcome:?}");
}

#[test]
fn a_fault_in_the_handler_leaves_what_was_found() {
    sabotaged("fault");
    sabotaged("bad_access");
}

#[test]
fn a_hang_in_the_handler_ends() {
    sabotaged("hang");
}

#[test]
fn a_terminal_that_does_not_block_gets_the_whole_text() {
    let scene = Scene::new();
    scene.report(&scene.run(&INSIDE, "choked_stderr"));
}

#[test]
fn a_file_system_with_only_plain_renames_gets_the_file() {
    let scene = Scene::new();
    scene.report(&scene.run(&INSIDE, "plain_renames"));
}

/// `BAREWALK_SOAK=10000` makes it long.
#[test]
fn soak() {
    const AT_ONCE: usize = 2;
    let rounds = env::var("BAREWALK_SOAK").map_or(28, |count| count.parse().unwrap());
    let program = Build::new("linux/soak.c").link(Link::Shared).build();
    let crash = |seed: usize| {
        use libc::{SIGABRT, SIGBUS, SIGFPE, SIGILL, SIGSEGV, SIGSYS, SIGTRAP};
        let scene = Scene::new();
        let mut command = scene.command(Mode::Direct, &program.path);
        let outcome = command.arg(seed.to_string()).arg(&PROGRAMS[0].plugin.path).finish();
        let signal = [SIGSEGV, SIGBUS, SIGFPE, SIGILL, SIGABRT, SIGTRAP, SIGSYS][seed % 7];
        assert_eq!(outcome.status.signal(), Some(signal), "{outcome:?}");
        let report = scene.report(&outcome);
        assert!(report.threads().len() >= 6, "{report:?}");
        if let Some(note) = report.json["notes"]["count"].as_str() {
            assert!(note.split_once('=').is_some_and(|(one, other)| one == other), "{note}");
        }
    };
    thread::scope(|scope| {
        for first in 0..AT_ONCE {
            scope.spawn(move || (first..rounds).step_by(AT_ONCE).for_each(crash));
        }
    });
}
