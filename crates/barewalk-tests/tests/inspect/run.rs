//! `barewalk run` on Linux.

use std::{
    fs,
    io::Write,
    os::unix::process::ExitStatusExt,
    process::{Command, Stdio},
};

use barewalk_tests::{Launch, Link, Outcome, Program, Report, Target, hex, scratch};

use crate::support::*;

fn watched(options: &[&str], inner: &Command) -> Command {
    let mut command = barewalk("run");
    command.args(options).arg("--").arg(inner.get_program()).args(inner.get_args());
    command
}

/// Also asserts that the program wrote and ended as it does alone.
#[track_caller]
fn ending(program: &Program, mode: &str) -> Outcome {
    let alone = program.command().arg(mode).finish();
    let outcome = watched(&["--json"], program.command().arg(mode)).finish();
    assert_eq!((outcome.status, &outcome.stdout), (alone.status, &alone.stdout), "{outcome:?}");
    outcome
}

#[track_caller]
fn assert_fault(report: &Report, program: &Program, caller: &str) {
    assert_eq!(report.json["crash"]["name"], "SIGSEGV", "{report:?}");
    assert_eq!(report.json["crash"]["address"], "0x45", "{report:?}");
    assert_eq!(report.stack(0, &[program])[..2], ["fault", caller], "{report:?}");
    assert_whole(report, 0, program, &["fault", caller]);
}

#[test]
fn an_aborted_python_has_the_addresses_that_gdb_shows() {
    let python = ["/usr/bin/python3", "-c", "import os; os.abort()"];
    let listing = "python\nframe = gdb.newest_frame()\nwhile frame:\n  \
        if frame.type() == gdb.NORMAL_FRAME: print('pc', hex(frame.pc()))\n  frame = frame.older()";
    let commands = ["set backtrace past-main", "run", listing];
    let shown = gdb(&commands).arg("--args").args(python).finish();
    let truth: Vec<_> =
        shown.stdout.lines().filter_map(|l| l.strip_prefix("pc ")).map(hex).collect();
    assert!(truth.len() > 8, "{shown:?}");

    // gdb turns address randomisation off as well.
    let outcome = through(&["setarch", "-R"], barewalk("run").arg("--").args(python)).finish();
    assert_eq!(outcome.status.signal(), Some(libc::SIGABRT));
    let rows = outcome.text_report().rows;
    assert_eq!(rows.iter().map(|row| row.address).collect::<Vec<_>>(), truth, "{outcome:?}");
}

#[test]
fn static_and_32_bit_programs_and_their_children_are_reported() {
    for target in NATIVE {
        for linkage in ["-pie", "-static"] {
            let program = recipe("endings", target).tables(false).flags([linkage]).build();
            for mode in ["plain", "child"] {
                assert_fault(&ending(&program, mode).json_report(), &program, "main");
            }
        }
    }
}

#[test]
fn each_crashed_descendant_gets_a_report_with_all_its_threads() {
    let program = program("parked");
    let mut shell = Command::new("sh");
    shell.args(["-c", "\"$0\" crash; (\"$0\" crash); exit 5"]).arg(&program.path);
    let outcome = watched(&["--json"], &shell).finish();
    assert_eq!(outcome.status.code(), Some(5));
    let reports = Report::all_in(&outcome.stderr);
    assert_eq!(reports.len(), 2, "{outcome:?}");
    reports.iter().for_each(|report| assert_parked(report, &program));
}

#[test]
fn a_fault_that_is_recovered_from_is_no_crash() {
    let program = program("endings");
    for mode in ["recover", "ignored"] {
        assert_eq!(ending(&program, mode).stderr, "");
    }
    let later = ending(&program, "recover-then-abort").json_report();
    assert_eq!(later.json["crash"]["name"], "SIGABRT");
    assert_whole(&later, 0, &program, &["give_up", "main"]);
}

#[test]
fn a_handler_that_ends_the_process_leaves_the_original_fault() {
    for target in NATIVE {
        let program = recipe("endings", target).build();
        for how in ["returns", "raises", "raises-at-once", "kills", "aborts"] {
            let outcome = ending(&program, &format!("handler-{how}"));
            assert_eq!(outcome.stdout, "handled\n");
            assert_fault(&outcome.json_report(), &program, "main");
        }
    }
}

#[test]
fn eight_threads_that_crash_at_once_give_one_report() {
    let program = program("endings");
    for _ in 0..5 {
        let report = ending(&program, "threads").json_report();
        assert_fault(&report, &program, "racer");
        assert_eq!(report.threads().len(), 9);
    }
}

#[test]
fn any_thread_may_execute_a_program() {
    let program = program("endings");
    assert_fault(&ending(&program, "thread-executes").json_report(), &program, "main");
}

#[test]
fn the_init_of_a_pid_namespace_dies_of_a_fault_and_not_of_a_sent_signal() {
    let program = program("endings");
    let container = ["unshare", "-Urpf", "--kill-child"];
    let mut inner = through(&container, program.command().arg("sent-first"));
    let outcome = watched(&["--json"], &inner).finish();
    assert_eq!(outcome.status.signal(), inner.finish().status.signal(), "{outcome:?}");
    // `unshare` passes the signal on by raising it, and so has a report of its own.
    assert_fault(&Report::all_in(&outcome.stderr)[0], &program, "main");
}

#[test]
fn a_kill_by_seccomp_is_reported() {
    let program = program("endings");
    let report = ending(&program, "seccomp").json_report();
    assert_eq!(report.json["crash"]["name"], "SIGSYS");
    assert_whole(&report, 0, &program, &["forbidden_call", "main"]);
}

#[test]
fn a_program_with_barewalk_linked_in_gives_one_report() {
    let (program, folder) = (recipe("endings", Target::HOST).link(Link::Static).build(), scratch());
    let options = ["--report-dir", folder.path().to_str().unwrap()];
    let outcome = watched(&options, program.command().arg("plain")).finish();
    assert_eq!(outcome.status.signal(), Some(libc::SIGSEGV));
    assert_eq!(outcome.text_report().stack(&[&program])[..2], ["fault", "main"]);
    assert_fault(&Report::only_in_folder(folder.path()), &program, "main");
}

#[test]
fn input_output_and_inherited_state_pass_through() {
    let mut probe = Command::new("sh");
    let script =
        "cat; echo oops >&2; ls /proc/self/fd; grep ^Sig[BI] /proc/self/status; env|cksum; exit 42";
    probe.args(["-c", script]);
    for preparation in ["true", "trap '' PIPE INT CHLD; exec 7</dev/null 0<&-"] {
        let [alone, under_run] = [&probe, &watched(&[], &probe)].map(|command| {
            let mut running = after(preparation, command).start();
            drop(running.child.stdin.as_mut().unwrap().write_all(b"typed\n"));
            let outcome = running.finish();
            (outcome.status.code(), outcome.stdout, outcome.stderr)
        });
        assert_eq!(under_run, alone);
        assert_eq!(alone.0, Some(42));
    }
}

#[test]
fn the_program_finds_no_signal_pending() {
    let mut probe = Command::new("grep");
    probe.args(["-E", "^(S..Pnd|SigBlk)", "/proc/self/status"]);
    let [alone, under_run] = [&probe, &watched(&[], &probe)]
        .map(|command| through(&["env", "--block-signal"], command).finish().succeeded().stdout);
    assert_eq!(under_run, alone);
}

#[test]
fn a_signal_that_the_program_ignores_does_not_interrupt_it() {
    let running = started(&mut watched(&[], program("restless").command().arg("epoll")));
    await_state(running.child.id(), 'S');
    send(&running, libc::SIGWINCH);
    await_state(running.child.id(), 'S');
    running.finish().succeeded();
}

#[test]
fn the_program_survives_the_tracers_death() {
    let running = started(&mut watched(&[], program("restless").command().arg("signals")));
    let tracer: i32 = status_field(running.child.id(), "TracerPid").parse().unwrap();
    assert!(tracer > 1);
    // SAFETY: the tracer lives for as long as our child does, so the id is still its own.
    assert_eq!(unsafe { libc::kill(tracer, libc::SIGKILL) }, 0);
    let is_free = || (status_field(running.child.id(), "TracerPid") == "0").then_some(());
    barewalk_tests::wait_until("the tracer's end", is_free);
    running.finish().succeeded();
}

#[test]
fn the_tracer_ignores_what_it_was_started_to_ignore() {
    let script =
        "kill -HUP $(awk '/TracerPid/ { print $2 }' /proc/$$/status); sleep 0.2; kill -SEGV $$";
    let outcome =
        after("trap '' HUP", barewalk("run").args(["--json", "--", "sh", "-c", script])).finish();
    assert_eq!(outcome.json_report().json["crash"]["name"], "SIGSEGV");
}

#[test]
fn a_daemon_is_let_go() {
    let mut running = watched(&[], program("endings").command().arg("daemon")).start();
    let input = running.child.stdin.take();
    assert!(running.child.wait().unwrap().success());
    let daemon = running.wait_for_line("daemon").parse().unwrap();
    assert_eq!(status_field(daemon, "TracerPid"), "0");
    let notice = running.stderr();
    assert!(
        notice.contains(&format!("process {daemon} lives on")) && notice.contains("LD_PRELOAD"),
        "{notice}"
    );
    drop(input);
    running.wait_for_line("survived");
}

#[test]
fn a_containers_first_process_reports_and_passes_the_status_on() {
    let program = program("endings");
    let container = ["unshare", "-Urpf", "--mount-proc"];
    for (mode, status) in [("child", 7), ("plain", 128 + libc::SIGSEGV)] {
        let outcome =
            through(&container, &watched(&["--json"], program.command().arg(mode))).finish();
        assert_eq!(outcome.status.code(), Some(status), "{outcome:?}");
        assert_fault(&outcome.json_report(), &program, "main");
    }
}

#[test]
fn without_proc_the_crashed_thread_is_reported() {
    for target in NATIVE {
        let program = recipe("endings", target).build();
        for mode in ["plain", "child", "handler-aborts"] {
            let inner = watched(&["--json"], program.command().arg(mode));
            let hidden = after("mount -t tmpfs none /proc", &inner);
            let outcome = through(&["unshare", "-Urm"], &hidden).finish();
            assert_fault(&outcome.json_report(), &program, "main");
        }
    }
}

#[test]
fn a_missing_program_or_forbidden_tracing_gets_the_cause_and_the_way_out() {
    assert_fails(&barewalk("run").arg("no-such-program").finish(), 127, "not found in PATH");
    assert_fails(&barewalk("run").arg("/etc/passwd").finish(), 126, "chmod +x");

    let sandbox = program("without_ptrace");
    let mut inner = barewalk("run");
    let denied = through(&[sandbox.path.to_str().unwrap()], inner.args(["echo", "ran"])).finish();
    assert_fails(&denied, 125, "seccomp");
    assert_fails(&denied, 125, "LD_PRELOAD=libbarewalk_preload.so");
    assert_eq!(denied.stdout, "");
    assert_fails(&watched(&[], &inner).finish(), 125, "already traced");
}

#[test]
fn a_saved_minidump_gives_the_same_stacks_with_no_binary() {
    for target in NATIVE {
        for linkage in ["-pie", "-static"] {
            let program = recipe("parked", target).tables(false).flags([linkage]).build();
            let folder = scratch();
            let copy = folder.path().join(program.name());
            Command::new("cp").arg(&program.path).arg(&copy).finish().succeeded();
            let mut command = watched(&["--minidump"], Command::new(&copy).arg("crash"));
            command.env("BAREWALK_REPORT_DIR", folder.path()).finish().text_report();
            fs::remove_file(copy).unwrap();

            let saved = Report::only_in_folder(folder.path());
            assert_parked(&saved, &program);
            let mut files = fs::read_dir(&folder).unwrap().map(|entry| entry.unwrap().path());
            let minidump =
                files.find(|file| file.extension().is_some_and(|own| own == "dmp")).unwrap();
            let again = dump(&minidump, &[]);
            assert_eq!(stacks(&again), stacks(&saved));
            assert_eq!(again.json["crash"], saved.json["crash"]);
            assert_whole(&again, 0, &program, &CRASHED);
        }
    }
}

#[test]
fn a_folder_that_cannot_be_written_still_leaves_the_text() {
    let program = program("endings");
    let outcome = watched(&["--report-dir", "/proc/none"], program.command().arg("plain")).finish();
    assert_eq!(outcome.text_report().stack(&[&program])[0], "fault");
    assert!(outcome.stderr.contains("cannot save the report in /proc/none"), "{outcome:?}");
}

#[test]
fn a_full_pipe_does_not_keep_the_program_from_ending() {
    let (program, folder) = (program("endings"), scratch());
    let fill = "{ dd if=/dev/zero oflag=nonblock of=/dev/fd/3 3>&2 2>/dev/null; true; }";
    let options = ["--report-dir", folder.path().to_str().unwrap()];
    let mut command = after(fill, &watched(&options, program.command().arg("plain")));
    let outcome = command.start_with(|command| command.stderr(Stdio::piped())).finish();
    assert_eq!(outcome.status.signal(), Some(libc::SIGSEGV));
    assert_fault(&Report::only_in_folder(folder.path()), &program, "main");
}
