//! What `run` and `pid` do to a blocking call. The transparency suite has the usual cases.

use std::os::unix::process::ExitStatusExt;

use barewalk_tests::{Launch, Target, wait_until};

use crate::support::*;

#[test]
fn a_call_under_run_ends_as_it_does_alone() {
    let cases = [
        ("reset", "recv: 100\nrecv: -104\n"),
        ("reset_and_replaced", "recv: 100\nread: 0\n"),
        ("passed_descriptor", "descriptors: 1\n"),
        ("sandboxed_write", "write: 1000000\nread: 1000000\n"),
        ("slow_write", "write: 1000000\nread: 1000000\n"),
        ("refused_connection", "connect: -11\n"),
        ("timeout_in_a_storm", &"recv: 1\n".repeat(10)),
        ("file", "sendfile: 1000000\nread: 1000000\n"),
        ("tracer_ends", "read: 1000000\n"),
    ];
    for target in NATIVE {
        let program = recipe("calls", target).build();
        for (case, wanted) in cases {
            let alone = program.command().arg(case).start();
            let watched = barewalk("run").arg("--").arg(&program.path).arg(case).finish();
            assert_eq!(alone.finish().succeeded().stdout, wanted, "{case}");
            assert_eq!(watched.succeeded().stdout, wanted, "{target:?} {case}");
        }
    }
}

#[test]
fn pid_leaves_a_thread_in_a_transfer_asleep() {
    let running = started(program("calls").command().arg("held_file"));
    for form in ["--raw", "--json"] {
        let shown = barewalk("pid").args([form, &running.child.id().to_string()]).finish();
        assert!(shown.succeeded().stdout.contains("libc.so"));
    }
    assert_eq!(running.finish().stdout, "ready\nsendfile: 1000000\nread: 1000000\n");
}

#[test]
fn no_byte_is_sent_twice_if_pid_is_ended_while_it_follows_a_transfer() {
    let running = started(program("calls").command().arg("held_write"));
    let pid = running.child.id();
    let sampler = barewalk("pid").args(["--stop", "--raw", &pid.to_string()]).start();
    let is_followed = || {
        status_field(pid, "TracerPid") != "0"
            || status_field(sampler.child.id(), "State").starts_with('Z')
    };
    wait_until("the stop", || is_followed().then_some(()));
    send(&sampler, libc::SIGTERM);
    let status = sampler.finish().status;
    assert!(status.success() || status.signal() == Some(libc::SIGTERM));
    assert_eq!(running.finish().stdout, "ready\nread: 1000000\n");
}

/// Without optimisation, each frame is found by a register that only a stop would give.
#[test]
fn pid_proves_the_stack_of_a_timed_wait_without_a_stop() {
    for build in [
        recipe("calls", Target::HOST),
        recipe("calls", Target::HOST).frame_pointers(true).flags(["-O0"]),
    ] {
        let running = started(build.build().command().arg("held_wait"));
        let pid = running.child.id();
        await_state(pid, 'S');
        let sample = |flags: &[&str]| {
            barewalk("pid").args(flags).arg(pid.to_string()).finish().json_report()
        };
        let switches = status_field(pid, "voluntary_ctxt_switches");
        let asleep = sample(&["--json"]);
        assert_eq!(status_field(pid, "voluntary_ctxt_switches"), switches);
        assert!(asleep.frames(0).iter().all(|frame| !frame.guess), "{asleep:?}");
        let stopped = sample(&["--json", "--stop"]);
        assert_eq!(stacks(&asleep), stacks(&stopped));
        let registers =
            [asleep, stopped].map(|it| it.threads()[0]["registers"].as_object().unwrap().len());
        assert_eq!(registers, [2, 17]);
        assert_eq!(running.finish().stdout, "ready\nepoll_wait: 1\n");
    }
}
