//! `barewalk pid`

use barewalk_tests::{Launch, Program, Report, Running, product};

use crate::support::{Mode, assert_stack, is_64_bit, source, spell_out, target};

const NAPPING: &str = "ntdll.dll kernelbase.dll nap sleeper";

fn start(program: &Program, arguments: &[&str]) -> (Running, String) {
    let running = program.command().args(arguments).start();
    let pid = running.wait_for_line("pid ");
    (running, pid)
}

fn sample(pid: &str) -> Report {
    product::cli(target()).args(["pid", "--json", pid]).finish().succeeded().json_report()
}

/// Its spinning thread runs on, and its suspended one is still so, once.
#[track_caller]
fn assert_unharmed(running: Running, debugged: bool) {
    let outcome = running.finish().succeeded();
    assert!(
        outcome.stdout.contains(&format!("suspend count 1, debugged {}", u8::from(debugged))),
        "{outcome:?}"
    );
}

fn check(report: &Report, program: &Program) {
    let start = spell_out(program.target, "THREAD");
    let named =
        |name: &str| report.threads().iter().position(|thread| thread["name"] == name).unwrap();
    assert!(
        report.json["crash"].is_null() && report.json["arch"] == program.target.arch,
        "{report:?}"
    );
    for name in ["schl\u{e4}fer", "stopped"] {
        assert_stack(report, named(name), &[program], &format!("{NAPPING} {start}"));
    }
    let stacks: Vec<_> = (0..report.threads().len())
        .map(|thread| report.stack(thread, &[program]).join(" "))
        .collect();
    assert!(stacks[named("spinner")].ends_with(&format!("spin spinner {start}")), "{stacks:#?}");
    assert!(stacks.iter().filter(|stack| stack.starts_with(NAPPING)).count() == 32, "{stacks:#?}");
    assert!(
        stacks.iter().any(|stack| stack.ends_with(&spell_out(program.target, "main START"))),
        "{stacks:#?}"
    );
}

#[test]
fn every_thread_is_walked_and_carries_on() {
    for tables in [true, false] {
        let program = source("threads.c").tables(tables).build();
        let (running, pid) = start(&program, &[]);
        let report = sample(&pid);
        check(&report, &program);
        assert_eq!(report.threads().len(), 34);
        // Threads with the same stack are shown once.
        let text = product::cli(target()).args(["pid", "--raw", &pid]).finish().succeeded().stdout;
        assert!(text.matches("threads.exe+0x").count() < 20, "{text}");
        assert_unharmed(running, false);
    }
}

#[test]
fn threads_may_come_and_go() {
    let program = source("threads.c").build();
    let (running, pid) = start(&program, &["churn"]);
    (0..5).for_each(|_| check(&sample(&pid), &program));
    assert_unharmed(running, false);
}

#[test]
fn the_target_carries_on_when_barewalk_is_killed_half_way() {
    let (running, pid) = start(&source("threads.c").build(), &[]);
    let line = format!("{} pid {pid}", target().path(&product::cli_path(target())));
    source("kill_half_way.c").build().command().args([&line, &pid]).finish().succeeded();
    assert_unharmed(running, false);
}

#[test]
fn a_process_that_has_a_debugger_is_walked_too() {
    let program = source("threads.c").build();
    let running = Mode::Run.command(&program).start();
    check(&sample(&running.wait_for_line("pid ")), &program);
    assert_unharmed(running, true);
}

#[test]
fn only_the_64_bit_command_takes_both_kinds_of_process() {
    let other = target().with_arch(if is_64_bit() { "x86" } else { "x86_64" });
    let program = source("threads.c").target(other).build();
    let (running, pid) = start(&program, &[]);
    if is_64_bit() {
        check(&sample(&pid), &program);
    } else {
        let outcome = product::cli(target()).args(["pid", &pid]).finish();
        let is_refused = !outcome.status.success() && outcome.stderr.contains("use the 64-bit");
        assert!(is_refused, "{outcome:?}");
    }
    assert_unharmed(running, false);
}

#[test]
fn a_missing_process_is_named() {
    let outcome = product::cli(target()).args(["pid", "2147483644"]).finish();
    assert!(
        !outcome.status.success() && outcome.stderr.contains("no process 2147483644"),
        "{outcome:?}"
    );
}
