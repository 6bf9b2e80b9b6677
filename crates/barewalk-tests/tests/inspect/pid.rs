//! `barewalk pid` on Linux.

use std::{fs, os::unix::process::ExitStatusExt, process::Command};

use barewalk_tests::{Launch, Program, Report, Running, Target, scratch, wait_until};

use crate::support::*;

fn pid_command(running: &Running) -> Command {
    let mut command = barewalk("pid");
    command.arg(running.child.id().to_string());
    command
}

fn sample(running: &Running) -> Report {
    pid_command(running).arg("--json").finish().succeeded().json_report()
}

fn restless(mode: &str) -> Running {
    started(program("restless").command().arg(mode))
}

#[test]
fn without_threads_of_its_own_it_reads_sleepers_and_explains_the_rest() {
    let running = started(&mut program("crowd").command());
    await_state(running.child.id(), 'S');
    // No thread with such a stack can be started.
    let alone = |flag| {
        pid_command(&running).arg(flag).env("RUST_MIN_STACK", (1u64 << 60).to_string()).finish()
    };
    assert!(alone("--raw").succeeded().stdout.contains("depth 99"));
    let refused = alone("--json");
    assert_eq!(refused.status.code(), Some(1), "{refused:?}");
    assert!(refused.stderr.contains("cannot start a thread to trace with"), "{refused:?}");
}

#[test]
fn every_thread_agrees_with_elfutils_and_carries_on() {
    for target in NATIVE {
        let program = recipe("parked", target).build();
        let running = started(&mut program.command());
        await_state(running.child.id(), 'S');
        let report = sample(&running);
        assert_parked(&report, &program);
        assert_eq!(report.json["arch"], target.arch);
        assert!(report.json["crash"].is_null());
        let names: Vec<_> = report.threads().iter().map(|thread| &thread["name"]).collect();
        assert_eq!(names, ["parked", "first", "second", "th\x1b[2Jird"]);
        await_state(running.child.id(), 'S');
        let (ours, theirs) = (stacks(&report), eu_stack(&["-p", &running.child.id().to_string()]));
        assert_eq!(ours[1..], theirs[1..]);
        // elfutils gives up at a 32-bit `main`, which realigns its stack.
        assert!(ours[0].1.starts_with(&theirs[0].1) && theirs[0].1.len() >= 4, "{theirs:x?}");
        running.finish().succeeded();
    }
}

#[test]
fn text_shows_threads_with_one_stack_once() {
    let running = started(&mut program("parked").command());
    await_state(running.child.id(), 'S');
    let shown = pid_command(&running).args(["--raw", "--pause"]).finish().succeeded();
    assert_eq!(shown.stdout.matches("Callstack:").count(), 2, "{shown:?}");
    assert!(shown.stdout.contains("second") && !shown.stdout.contains('\x1b'), "{shown:?}");
    assert!(shown.stderr.contains("longest pause"), "{shown:?}");
}

/// The threads' ids and addresses, by the text report, which wakes no thread that it need not.
fn stacks_in_text(running: &Running) -> (Vec<(u64, Vec<u64>)>, String) {
    let shown = pid_command(running).args(["--raw", "--pause"]).finish().succeeded();
    let folder = scratch();
    let file = folder.path().join("report.txt");
    fs::write(&file, &shown.stdout).unwrap();
    let read = barewalk("symbolize").arg("--json").arg(&file).finish().succeeded();
    (stacks(&read.json_report()), shown.stderr)
}

#[test]
fn text_has_the_stacks_of_json_whatever_registers_the_walk_needs() {
    for target in NATIVE {
        let plain = || recipe("crowd", target);
        for build in [plain(), plain().frame_pointers(true), plain().tables(false)] {
            let running = started(&mut build.build().command());
            await_state(running.child.id(), 'S');
            let (text, _) = stacks_in_text(&running);
            await_state(running.child.id(), 'S');
            let json = stacks(&sample(&running));
            assert_eq!((text.len(), &text), (101, &json));
        }
    }
}

#[test]
fn an_unknown_frame_pointer_does_not_end_a_stack() {
    for target in NATIVE {
        let plain = || recipe("restless", target).frame_pointers(true).flags(["-O0"]);
        for build in [plain(), plain().tables(false)] {
            let running = started(build.build().command().arg("inline"));
            await_state(running.child.id(), 'S');
            let (text, _) = stacks_in_text(&running);
            assert!(text.iter().all(|(_, stack)| stack.len() >= 3), "{text:x?}");
        }
    }
}

#[test]
fn text_wakes_no_thread_that_tables_lead_out_of() {
    let running = started(&mut program("crowd").command());
    await_state(running.child.id(), 'S');
    let switches = || status_field(running.child.id(), "voluntary_ctxt_switches");
    let before = switches();
    let (_, said) = stacks_in_text(&running);
    assert_eq!((said.as_str(), switches()), ("barewalk: longest pause: 0 us\n", before));
}

#[test]
fn text_keeps_the_order_of_running_and_sleeping_threads() {
    let running = restless("spinning");
    let shown = pid_command(&running).args(["--raw", "--pause"]).finish().succeeded();
    let first = format!("Thread {} ", running.child.id());
    assert!(shown.stdout.starts_with(&first), "{shown:?}");
    assert_eq!(shown.stdout.matches("Callstack:").count(), 2, "{shown:?}");
    assert!(!shown.stderr.contains(": 0 us"), "{shown:?}");
}

#[test]
fn text_shows_the_sleeping_threads_of_a_traced_process() {
    let watched = started(barewalk("run").arg(&program("parked").path));
    await_state(watched.child.id(), 'S');
    let (found, _) = stacks_in_text(&watched);
    assert!(found.len() == 4 && found.iter().all(|(_, stack)| stack.len() > 3), "{found:x?}");
    watched.finish().succeeded();
}

#[test]
fn a_stopped_process_stays_stopped_and_keeps_its_pending_signal() {
    let program = program("parked");
    let mut running = started(&mut program.command());
    send(&running, libc::SIGSTOP);
    await_state(running.child.id(), 'T');
    send(&running, libc::SIGUSR2);
    assert_parked(&sample(&running), &program);
    await_state(running.child.id(), 'T');
    send(&running, libc::SIGCONT);
    // With its input closed, the main thread could exit while another is still taking the signal.
    let ending = wait_until("the signal to end it", || running.child.try_wait().unwrap());
    assert_eq!(ending.signal(), Some(libc::SIGUSR2));
}

#[test]
fn threads_may_come_and_go_and_no_signal_is_lost() {
    for mode in ["churn", "signals"] {
        let running = restless(mode);
        for _ in 0..20 {
            assert_eq!(sample(&running).threads()[0]["end"], "root");
        }
        running.finish().succeeded();
    }
}

#[test]
fn the_target_survives_our_death_at_any_moment() {
    let running = restless("signals");
    // Dies at each of its first requests, and so between every two steps of a stop.
    for request in 1..=12 {
        let inject = format!("inject=ptrace:signal=KILL:when={request}");
        let strace = ["strace", "-f", "-o", "/dev/null", "-e", "trace=ptrace", "-e", &inject];
        let outcome = through(&strace, pid_command(&running).arg("--json")).finish();
        assert!(request > 8 || outcome.stdout.is_empty(), "it was not killed: {outcome:?}");
    }
    assert_eq!(sample(&running).threads().len(), 2);
    running.finish().succeeded();
}

#[test]
fn epoll_is_not_interrupted() {
    for target in NATIVE {
        let running = started(recipe("restless", target).build().command().arg("epoll"));
        await_state(running.child.id(), 'S');
        sample(&running);
        running.finish().succeeded();
    }
}

#[test]
fn a_thread_that_cannot_be_stopped_is_reported_as_such() {
    let running = restless("stuck");
    running.wait_for_line("stuck");
    let report = sample(&running);
    assert_eq!(report.threads()[0]["end"], "root");
    assert_eq!(report.threads()[1]["end"], "no-registers");
    assert!(warnings(&report).contains("could not be stopped"), "{report:?}");
    running.finish().succeeded();
}

#[test]
fn threads_outlive_the_main_thread() {
    let running = restless("orphaned");
    let pid = running.child.id();
    wait_until("the main thread's end", || {
        status_field(pid, "State").starts_with('Z').then_some(())
    });
    let program = program("restless");
    let report = wait_until("the other thread to block", || {
        Some(sample(&running)).filter(|one| one.stack(0, &[&program]).contains(&"survivor".into()))
    });
    assert_eq!(report.threads().len(), 1);
    assert_whole(&report, 0, &program, &["survivor"]);
    running.finish().succeeded();
}

#[test]
fn the_walk_leaves_an_alternate_stack() {
    let running = restless("handler");
    running.wait_for_line("handling");
    assert_whole(
        &sample(&running),
        0,
        &program("restless"),
        &["in_handler", "interrupted", "main"],
    );
    running.finish().succeeded();
}

#[test]
fn the_walk_leaves_the_vdso() {
    for target in NATIVE {
        let program = recipe("restless", target).build();
        let running = started(program.command().arg("clock"));
        let report = wait_until("a sample within the vDSO", || {
            let report = sample(&running);
            let stack = report.stack(1, &[&program]);
            (stack[0] == "[vdso]" && stack.len() > 3).then_some(report)
        });
        assert_whole(&report, 1, &program, &["tell_time"]);
    }
}

/// A static program's table is found only through its file, and so proves that the file was.
#[track_caller]
fn assert_file_is_found(running: &Running, program: &Program) {
    let report = sample(running);
    assert_parked(&report, program);
    assert!(report.frames(0)[1..].iter().all(|frame| frame.method == "table"), "{report:?}");
}

#[test]
fn a_deleted_or_replaced_program_is_walked() {
    let (program, folder) = (recipe("parked", Target::HOST).flags(["-static"]).build(), scratch());
    let copy = folder.path().join(program.name());
    Command::new("cp").arg(&program.path).arg(&copy).finish().succeeded();
    let running = started(&mut Command::new(&copy));
    fs::remove_file(&copy).unwrap();
    assert_file_is_found(&running, &program);
    fs::copy("/bin/sh", &copy).unwrap();
    assert_file_is_found(&running, &program);
}

#[test]
fn a_program_in_another_mount_namespace_is_walked() {
    let (program, folder) = (recipe("parked", Target::HOST).flags(["-static"]).build(), scratch());
    let (from, to) = (program.path.display(), folder.path().display());
    let hide = format!("mount -t tmpfs none '{to}' && cp '{from}' '{to}'");
    let hidden = after(&hide, &Command::new(folder.path().join(program.name())));
    assert_file_is_found(&started(&mut through(&["unshare", "-Urm"], &hidden)), &program);
}

#[test]
fn a_missing_denied_or_traced_process_gets_its_cause() {
    assert_fails(&barewalk("pid").arg("2147483647").finish(), 1, "no such process: 2147483647");

    let running = restless("idle");
    let sandbox = program("without_ptrace");
    let denied =
        through(&[sandbox.path.to_str().unwrap()], pid_command(&running).arg("--json")).finish();
    assert_fails(&denied, 1, "Operation not permitted");
    assert_fails(&denied, 1, "seccomp");

    let watched = started(barewalk("run").arg(&program("restless").path));
    assert_fails(&pid_command(&watched).arg("--json").finish(), 1, "already traced, by barewalk");

    let mut ended = running;
    drop(ended.child.stdin.take());
    await_state(ended.child.id(), 'Z');
    assert_fails(&pid_command(&ended).finish(), 1, "it has ended");
}

#[test]
fn a_deep_stack_within_other_memory_is_of_one_moment() {
    let program = program("deep");
    let running = started(&mut program.command());
    let mut deepest = 0;
    for _ in 0..20 {
        let report = sample(&running);
        let proved = report.frames(1).into_iter().filter(|frame| !frame.guess);
        let names = Vec::from_iter(proved.map(|frame| frame.name(&[&program])));
        assert!(!["left", "right"].iter().all(|side| names.iter().any(|name| name == side)));
        deepest = deepest.max(names.len());
    }
    assert!(deepest > 400, "{deepest}");
}
