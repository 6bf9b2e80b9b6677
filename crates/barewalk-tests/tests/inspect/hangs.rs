//! Who waits for whom, and where the time goes.

use barewalk_tests::{Build, Launch, Link, Program, Report, Running, Target, scratch, wait_until};

use crate::support::*;

fn context(target: Target) -> Program {
    Build::new("causes/context.c").target(target).link(Link::Shared).build()
}

/// For each thread in the order of its start, the place in that order of the one it waits for.
fn holders(report: &Report) -> Vec<Option<usize>> {
    let threads = report.threads();
    threads.iter().map(|one| threads.iter().position(|it| it["id"] == one["waits_for"])).collect()
}

fn once_waiting(running: &Running, waiters: usize) -> Report {
    wait_until("the waits", || {
        let pid = running.child.id().to_string();
        let report = barewalk("pid").args(["--raw", "--json", &pid]).finish().json_report();
        let is_asleep = report.threads().iter().all(|thread| thread["state"] == "sleeping");
        (is_asleep && holders(&report).iter().flatten().count() == waiters).then_some(report)
    })
}

#[test]
fn a_cycle_of_mutexes_of_any_kind_is_a_deadlock() {
    for (target, kind) in NATIVE.into_iter().flat_map(|it| ["0", "1", "2"].map(|kind| (it, kind))) {
        let running = started(context(target).command().args(["cycle", kind]));
        let report = once_waiting(&running, 3);
        assert_eq!(holders(&report), [Some(1), Some(2), Some(0)], "{report:?}");
        assert_eq!(report.json["cause"]["kind"], "deadlock");

        let (folder, pid) = (scratch(), running.child.id().to_string());
        let core = folder.path().join("core");
        gdb(&[&format!("attach {pid}"), &format!("gcore {}", core.display())]).finish();
        assert_eq!(holders(&dump(&core, &[])), holders(&report));
    }
}

#[test]
fn a_chain_that_ends_is_no_deadlock() {
    let running = started(context(Target::HOST).command().arg("chain"));
    let report = once_waiting(&running, 2);
    assert_eq!(holders(&report), [None, Some(2), Some(0)], "{report:?}");
    assert!(report.json["cause"].is_null(), "{report:?}");
}

#[test]
fn a_broken_heartbeat_in_a_cycle_shows_who_waits_for_whom() {
    for target in [Target::LINUX_64, Target::LINUX_32, Target::LINUX_ARM_64, Target::LINUX_ARM_32] {
        let (folder, mut command) = (scratch(), context(target).command());
        let _running = started(command.arg("watched").env("BAREWALK_REPORT_DIR", folder.path()));
        let report = wait_until("the report", || Report::all_in_folder(folder.path()).pop());
        assert_eq!(report.json["cause"]["kind"], "hang", "{report:?}");
        assert_eq!(holders(&report).iter().flatten().count(), 3, "{report:?}");
    }
}

#[test]
fn a_promise_ends_with_the_first_thread_and_keeps_no_process_alive() {
    assert_eq!(context(Target::HOST).command().arg("leave").finish().succeeded().stderr, "");
}

#[test]
fn an_attached_pipe_is_not_opened() {
    let folder = scratch();
    let mut command = context(Target::HOST).command();
    command.arg("pipe").env("BAREWALK_REPORT_DIR", ".").current_dir(&folder).finish().succeeded();
    assert_eq!(Report::only_in_folder(folder.path()).json["attachments"], serde_json::json!([]));
}

#[test]
fn samples_count_only_the_running_thread() {
    let program = context(Target::HOST);
    let running = started(program.target.command(&program.twin).arg("busy"));
    wait_until("the idle thread to sleep", || {
        let pid = running.child.id().to_string();
        let report = barewalk("pid").args(["--raw", "--json", &pid]).finish().json_report();
        report.threads().iter().any(|thread| thread["state"] == "sleeping").then_some(())
    });
    let sample = |options: &[&str]| {
        let pid = running.child.id().to_string();
        barewalk("pid").args(["--sample", "0.5"]).args(options).arg(pid).finish().succeeded().stdout
    };
    let folded = sample(&["--folded"]);
    let [line] = Vec::from_iter(folded.lines())[..] else { panic!("{folded}") };
    let (stack, count) = line.rsplit_once(' ').unwrap();
    assert!(stack.ends_with(";main;spin") && (1..=51).contains(&count.parse().unwrap()), "{line}");
    let tree = sample(&[]);
    assert!(tree.contains("spin") && tree.contains("100") && !tree.contains("idle"), "{tree}");
}
