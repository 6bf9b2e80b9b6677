//! Rust's panics and threads, and C++'s `std::terminate`.

use std::sync::LazyLock;

use barewalk_tests::{Build, Launch, Link, Outcome, Program, Report};

use crate::scene::{Mode, Scene, ending, outline, whole};

/// The first unwinds on a panic, and the second, which has no tables, aborts.
static RUSTY: LazyLock<Vec<Program>> = LazyLock::new(|| {
    let build = |&tables| Build::new("linux/rusty.rs").link(Link::Static).tables(tables).build();
    [true, false].iter().map(build).collect()
});

/// Runs a case, which must end as it does without barewalk.
fn rusty(program: &Program, case: &str) -> (Scene, Outcome) {
    let scene = Scene::new();
    let alone = scene.command(Mode::Direct, &program.path).arg(case).env("WITHOUT", "").finish();
    let outcome = scene.run(program, case);
    assert_eq!(ending(&outcome), ending(&alone), "{outcome:?}");
    // Rust's own handler has had its turn.
    let [told, told_alone] =
        [&outcome, &alone].map(|it| it.stderr.contains("overflowed its stack"));
    assert_eq!(told, told_alone, "{outcome:?}");
    (scene, outcome)
}

/// The outline of a whole stack without guesses, leaving out the standard library's frames.
#[track_caller]
fn own_frames(report: &Report, thread: usize, program: &Program) -> String {
    let all = outline(report, thread, &[program]);
    assert!(!all.contains('~') && !all.contains('?') && !all.ends_with("..."), "{all}: {report:?}");
    let own =
        ["crash", "recurse", "fail", "watchdog", "churn", "hold_loader", "rusty::main", "main"];
    all.split(' ').filter(|name| own.contains(name)).collect::<Vec<_>>().join(" ")
}

#[test]
fn faults_in_rust() {
    for program in RUSTY.iter() {
        for (case, stack) in [
            ("crash", "crash rusty::main main"),
            ("overflow", "recurse rusty::main main"),
            ("overflow_in_thread", "recurse"),
            ("eight_threads", "crash"),
        ] {
            let (scene, outcome) = rusty(program, case);
            let report = scene.report(&outcome);
            assert_eq!(own_frames(&report, 0, program), stack, "{outcome:?}");
            assert_eq!(report.json["crash"]["name"], "SIGSEGV");
            assert_eq!(
                (&report.json["version"], &report.json["notes"]["tea"]),
                (&"3.1".into(), &"green".into())
            );
            assert!(
                case != "overflow_in_thread" || outcome.stderr.contains("overflowed its stack")
            );
        }
    }
}

#[test]
fn a_panic_that_ends_the_process_is_reported_with_its_message() {
    for program in RUSTY.iter() {
        for (case, stack) in [
            ("panic", "fail rusty::main main"),
            ("panic_passed_on", "fail"),
            ("panic_in_callback", "rusty::main main"),
        ] {
            let (scene, outcome) = rusty(program, case);
            let report = scene.report(&outcome);
            assert!(own_frames(&report, 0, program).ends_with(stack), "{outcome:?}");
            let message = report.json["crash"]["message"].as_str().unwrap();
            assert!(
                message.starts_with("panicked at ") && message.contains(": the kettle is empty"),
                "{message}"
            );
        }
    }
}

#[test]
fn a_caught_panic_is_no_crash() {
    let (scene, outcome) = rusty(&RUSTY[0], "panic_caught");
    scene.assert_silent(&outcome.succeeded());
    let (scene, outcome) = rusty(&RUSTY[0], "panic_caught_then_abort");
    assert!(scene.report(&outcome).json["crash"]["message"].is_null(), "{outcome:?}");
}

#[test]
fn a_watchdog_sees_threads_that_hold_locks() {
    for program in RUSTY.iter() {
        let reports = Report::all_in(&Scene::new().run(program, "watchdog").succeeded().stdout);
        assert_eq!(reports.len(), 20);
        for report in reports {
            assert_eq!(report.stack(0, &[program])[0], "watchdog");
            assert_eq!(own_frames(&report, 0, program), "watchdog rusty::main main");
            for (name, stack) in [("allocator", "churn"), ("loader", "hold_loader")] {
                let thread = report.threads().iter().position(|thread| thread["name"] == name);
                assert_eq!(own_frames(&report, thread.unwrap(), program), stack);
            }
        }
    }
}

mod not_musl {
    use super::*;

    #[test]
    fn terminate_is_reported_with_its_exception() {
        let build = Build::new("linux/terminate.cpp");
        let (plain, linked) = (build.build(), build.link(Link::Shared).build());
        let outside = Mode::from_outside().iter().map(|&mode| (mode, &plain));
        for (mode, program) in outside.chain([(Mode::Direct, &linked)]) {
            for (case, message) in [
                ("standard", Some("uncaught Spill: the kettle is empty")),
                ("other", Some("uncaught int")),
                ("none", None),
            ] {
                let scene = Scene::new();
                let outcome = scene.command(mode, &program.path).arg(case).finish();
                assert_eq!(ending(&outcome), (None, Some(libc::SIGABRT)), "{outcome:?}");
                assert!(outcome.stderr.starts_with("terminate called"), "{outcome:?}");
                let report = scene.report(&outcome);
                assert_eq!(
                    outline(&report, 0, &[program]),
                    whole("system fail main"),
                    "{outcome:?}"
                );
                assert!(
                    mode == Mode::Run || report.json["crash"]["message"].as_str() == message,
                    "{outcome:?}"
                );
            }
        }
    }
}
