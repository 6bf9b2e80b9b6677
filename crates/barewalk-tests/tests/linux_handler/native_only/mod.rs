//! Crashes that need the real kernel. qemu-user gives its guest no ptrace, seccomp or
//! `process_vm_readv`, and cannot start threads in a new namespace, so `scripts/test` leaves this
//! module out for an emulated target.

mod footprint;
mod own_handlers;

use barewalk_tests::Launch;

use crate::matrix::{PROGRAMS, each_way};
use crate::scene::{Mode, Scene, ending, other_thread, outline};

#[test]
fn the_fatal_signal_keeps_its_code() {
    for case in ["bad_read", "privileged", "breakpoint", "aborting", "sent", "forbidden_call"] {
        let [alone, linked] = [&PROGRAMS[0].plain, &PROGRAMS[0].linked].map(|program| {
            let scene = Scene::new();
            scene.command(Mode::Direct, &program.path).args([case, "traced"]).finish().succeeded()
        });
        linked.text_report();
        assert_eq!(linked.stdout, alone.stdout, "{case}");
    }
}

#[test]
fn in_a_sandbox() {
    each_way("bad_write sandboxed", |watched| {
        _ = watched.expect("SIGSEGV", "crash bad_write main")
    });
    each_way("bad_write chained_without_probes", |watched| {
        assert!(watched.outcome.stderr.contains("(SEGV_MAPERR)"), "{:?}", watched.outcome);
    });
    each_way("forbidden_call", |watched| {
        _ = watched.expect("SIGSYS", "system forbidden_call main")
    });
}

#[test]
fn a_process_that_may_not_change_its_handlers_still_ends() {
    each_way("bad_write actions_fixed", |watched| {
        _ = watched.expect("SIGSEGV", "crash bad_write main")
    });
    for (case, signal) in [
        (["sent", "actions_fixed"], libc::SIGSYS),
        (["bad_write", "restored_and_fixed"], libc::SIGSEGV),
    ] {
        let scene = Scene::new();
        let outcome = scene.command(Mode::Direct, &PROGRAMS[0].linked.path).args(case).finish();
        assert_eq!(outcome.status.code(), Some(128 + signal), "{outcome:?}");
    }
    for (case, wanted) in
        [("sent", (Some(128 + libc::SIGSYS), None)), ("bad_write", (None, Some(libc::SIGSEGV)))]
    {
        let scene = Scene::new();
        let mut two_copies = scene.command(Mode::Preloaded, &PROGRAMS[0].linked.path);
        let outcome = two_copies.args([case, "actions_fixed"]).finish();
        assert_eq!(ending(&outcome), wanted, "{outcome:?}");
        scene.report(&outcome);
    }
}

#[test]
fn a_trap_still_ends_the_first_process_of_a_container() {
    for (case, signal) in [("breakpoint", libc::SIGTRAP), ("forbidden_call", libc::SIGSYS)] {
        let scene = Scene::new();
        let mut command = scene.command(Mode::Direct, &PROGRAMS[0].linked.path);
        let outcome = command.args([case, "first_process"]).finish();
        assert_eq!(ending(&outcome), (Some(signal), None), "{outcome:?}");
        scene.report(&outcome);
    }
}

#[test]
fn threads_are_found_when_proc_is_an_outer_namespaces() {
    let (scene, program) = (Scene::new(), &PROGRAMS[0].linked);
    let mut command = scene.command(Mode::Direct, &program.path);
    let report = scene.report(&command.args(["loader_held_by_other", "first_process"]).finish());
    let other = outline(&report, other_thread(&report), &[program]);
    assert!(other.ends_with("lock_loader system"), "{other}");
}
