//! Handlers that a program installs after barewalk's.

use barewalk_tests::{Build, Launch, Link, Outcome, Program, Report, Target};

use crate::scene::{Mode, Scene, ending};

fn program(link: Link) -> Program {
    Build::new("linux/own_handlers.c").link(link).build()
}

/// Also asserts that the program wrote and ended as it does alone.
#[track_caller]
fn watched(mode: Mode, case: &str, threads: u32) -> (Scene, Outcome) {
    let run = |scene: &Scene, mode, link| {
        let mut command = scene.command(mode, &program(link).path);
        command.arg(case).env("THREADS", threads.to_string()).finish()
    };
    let (scene, alone) = (Scene::new(), run(&Scene::new(), Mode::Direct, Link::None));
    let outcome = run(&scene, mode, if mode == Mode::Direct { Link::Static } else { Link::None });
    assert_eq!(
        (ending(&outcome), &outcome.stdout),
        (ending(&alone), &alone.stdout),
        "{case}: {outcome:?}"
    );
    (scene, outcome)
}

#[track_caller]
fn report(mode: Mode, case: &str) -> Report {
    let (scene, outcome) = watched(mode, case, 0);
    scene.report(&outcome)
}

#[track_caller]
fn assert_real_fault(mode: Mode, case: &str) {
    let crash = &report(mode, case).json["crash"];
    assert_eq!([&crash["name"], &crash["fault_address"]], ["SIGSEGV", "0x2222"], "{mode:?} {case}");
}

#[test]
fn a_preloaded_program_sees_only_its_own_actions_and_its_crash_is_reported() {
    for case in ["shown_actions", "changed_in_vfork_child", "large_handler"] {
        assert_real_fault(Mode::Preloaded, case);
    }
    assert_eq!(watched(Mode::Preloaded, "ignored_across_exec", 0).1.stdout, "alive\n");
}

#[test]
fn a_signal_that_a_handler_raises_is_reported_as_its_fault() {
    for case in ["aborting", "aborting_with_all_blocked", "aborting_after_a_probe"] {
        // docs/limits.md: musl's `abort` runs no handler while its signal is blocked.
        let is_unseen = Target::chosen().is_musl() && case == "aborting_with_all_blocked";
        let modes = [Mode::Direct, Mode::Preloaded, Mode::Run];
        modes[usize::from(is_unseen)..].iter().for_each(|&mode| assert_real_fault(mode, case));
    }
    [Mode::Preloaded, Mode::Run]
        .into_iter()
        .for_each(|mode| assert_real_fault(mode, "raising_again"));
}

#[test]
fn our_own_mappings_do_not_mend_a_fault() {
    for threads in 0..4 {
        let (scene, outcome) = watched(Mode::Preloaded, "use_after_unmap", threads);
        assert_eq!(scene.report(&outcome).json["crash"]["subcode_name"], "SEGV_MAPERR");
    }
}

#[test]
fn a_stack_that_cannot_take_the_handlers_frame_is_reported() {
    assert_eq!(report(Mode::Preloaded, "read_only_stack").json["crash"]["name"], "SIGSEGV");
}

#[test]
fn threads_that_recover_leak_nothing() {
    assert_eq!(watched(Mode::Preloaded, "many_threads_recover", 0).1.stdout, "steady\n");
}

mod not_musl {
    use super::*;

    #[test]
    fn a_handler_may_throw() {
        let program = Build::new("linux/throwing_handler.cpp")
            .tables(true)
            .flags(["-fnon-call-exceptions"])
            .build();
        let outcome = Scene::new().command(Mode::Preloaded, &program.path).finish().succeeded();
        assert_eq!(outcome.stdout, "caught 11\ncaught 11\n");
    }

    #[test]
    fn a_watchdogs_abort_is_no_fault() {
        for case in ["watchdog", "watchdog_after_a_probe"] {
            for mode in [Mode::Direct, Mode::Preloaded, Mode::Run].repeat(3) {
                assert_eq!(report(mode, case).json["crash"]["name"], "SIGABRT", "{mode:?} {case}");
            }
        }
    }
}
