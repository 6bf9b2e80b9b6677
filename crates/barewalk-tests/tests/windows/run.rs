//! What `barewalk run` does besides reporting.

use std::io::Write;

use barewalk_tests::{Launch, product, scratch};

use crate::crashes::crashes;
use crate::support::{
    FROM_MAIN, Mode, assert_stack, exit_code, finish_with_reports, source, spell_out, target,
};

#[test]
fn arguments_streams_and_the_exit_code_pass_through() {
    let mut command = Mode::Run.command(&source("guest.c").build());
    let mut running = command
        .args(["echo", "two words", "", r#"a "quote" \"#, "--json", "\u{e4}\u{4e2d}"])
        .start();
    running.child.stdin.as_mut().unwrap().write_all(b"input\n").unwrap();
    let outcome = running.finish();
    let echoed =
        "[two words][][a \"quote\" \\][--json][\u{e4}\u{4e2d}]input\r\nexit code 12345678\r\n";
    assert_eq!((&*outcome.stdout, &*outcome.stderr), (echoed, "to stderr"));
}

#[test]
fn a_program_that_cannot_start_is_named() {
    let folder = scratch();
    std::fs::write(folder.path().join("text.exe"), "no program").unwrap();
    for (name, status) in [("missing.exe", 127), ("text.exe", 126)] {
        let outcome = product::cli(target())
            .args(["run", "--", &target().path(&folder.path().join(name))])
            .finish();
        assert!(
            outcome.status.code() == Some(status) && outcome.stderr.contains(name),
            "{outcome:?}"
        );
    }
}

#[test]
fn a_childs_crash_is_reported_and_the_exit_code_stays_the_parents() {
    let (parent, child) = (source("guest.c").build(), crashes(Mode::Run, false));
    let line = format!("{} divide", target().path(&child.path));
    let (outcome, reports) =
        finish_with_reports(Mode::Run.command(&parent).args(["parent", &line, "wait"]));
    assert_eq!((reports.len(), exit_code(&outcome)), (1, 0), "{outcome:?}");
    assert_stack(&reports[0], 0, &[child], &format!("divide {FROM_MAIN}"));
}

#[test]
fn a_child_that_outlives_the_program_is_let_go() {
    let (guest, folder) = (source("guest.c").build(), scratch());
    let sign = folder.path().join("sign");
    let line = format!("{} daemon {}", target().path(&guest.path), target().path(&sign));
    assert_eq!(exit_code(&Mode::Run.command(&guest).args(["parent", &line]).finish()), 0);
    barewalk_tests::wait_until("the child to go on alone", || sign.exists().then_some(()));
}

#[test]
fn ctrl_c_is_the_programs_to_handle() {
    let guest = target().path(&source("guest.c").build().path);
    let outcome = source("guest.c")
        .build()
        .command()
        .args([
            "console",
            &format!("{} run -- {guest} interrupt", target().path(&product::cli_path(target()))),
        ])
        .finish();
    assert_eq!(outcome.status.code(), Some(5), "{outcome:?}");
}

#[test]
fn the_64_bit_command_takes_32_bit_programs() {
    let program = source("crashes.c").target(target().with_arch("x86")).tables(false).build();
    let cases = [
        ("divide set_exiting", "divide main", 42),
        ("aborts", "CRT aborts main", 3),
        ("breakpoint", "breakpoint main", 3),
    ];
    for (arguments, frames, status) in cases {
        let mut command = product::cli(target().with_arch("x86_64"));
        let outcome = command
            .args(["run", "--json", "--", &target().path(&program.path)])
            .args(arguments.split(' '))
            .finish();
        let report = outcome.json_report();
        let wanted = spell_out(target().with_arch("x86"), &format!("{frames} START"));
        assert_eq!(report.stack(0, &[&program]).join(" "), wanted);
        assert!(
            report.json["arch"] == "x86" && outcome.status.code() == Some(status),
            "{outcome:?}"
        );
    }
}
