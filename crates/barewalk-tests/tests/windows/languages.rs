//! Rust and C++ programs.

use std::{fs, process::Command, sync::LazyLock};

use barewalk_tests::{Launch, Link, Outcome, Program, Report, Target, product, scratch, workspace};

use crate::support::{Mode, exit_code, finish_with_reports, is_64_bit, source, target};

const FAIL_FAST: u64 = 0xc000_0409;

static RUST: LazyLock<Program> =
    LazyLock::new(|| source("rust/rust_program.rs").link(Link::Static).build());

/// Asserts one whole report, in which the program's own functions are exactly `own`.
#[track_caller]
fn only_report(program: &Program, mode: Mode, case: &str, own: &[&str]) -> (Outcome, Report) {
    let (outcome, mut reports) = finish_with_reports(mode.command(program).arg(case));
    assert_eq!(reports.len(), 1, "{outcome:?}");
    outcome.text_report();
    assert_own_frames(&reports[0], 0, program, own);
    (outcome, reports.remove(0))
}

#[track_caller]
fn assert_own_frames(report: &Report, thread: usize, program: &Program, own: &[&str]) {
    let names = report.stack(thread, &[program]);
    let frames = report.frames(thread);
    let guesses: Vec<_> = frames.iter().map(|frame| frame.guess).collect();
    let mut found: Vec<_> =
        names.iter().filter_map(|name| name.strip_prefix("rust_program::")).collect();
    found.dedup();
    let is_whole = report.threads()[thread]["end"] == "root" && !guesses.contains(&true);
    assert!(found == own && is_whole, "{names:?} {guesses:?} {}", report.threads()[thread]["end"]);
}

fn assert_message(report: &Report) {
    assert!(
        report.json["crash"]["message"].as_str().unwrap().contains("no such key"),
        "{report:?}"
    );
}

#[test]
fn a_report_with_notes_and_a_minidump_allocates_nothing() {
    let folder = scratch();
    let run = |mut command: Command, case| {
        command.arg(case).env("BAREWALK_REPORT_DIR", target().path(folder.path())).finish()
    };
    assert_eq!(exit_code(&run(Mode::Linked.command(&RUST), "divide")), 0xc000_0094);
    let report = Report::only_in_folder(folder.path());
    assert_own_frames(&report, 0, &RUST, &["divide", "main"]);
    assert!(
        ["\"draft\"", "\"1.2\""].iter().all(|text| report.json.to_string().contains(text)),
        "{report:?}"
    );
    assert!(run(RUST.command(), "list").stdout.starts_with("1 earlier"));

    let mut files = fs::read_dir(folder.path()).unwrap().map(|entry| entry.unwrap().path());
    let minidump = files.find(|file| file.extension().is_some_and(|it| it == "dmp")).unwrap();
    let dumped = product::cli(target())
        .args(["dump", "--json", &target().path(&minidump)])
        .finish()
        .json_report();
    let places = |report: &Report| {
        Vec::from_iter(report.frames(0).iter().map(|frame| (frame.pc, frame.frame, frame.guess)))
    };
    assert_eq!(places(&dumped), places(&report));
}

#[test]
fn a_rust_stack_overflow_is_reported() {
    let (outcome, _) = only_report(&RUST, Mode::Linked, "overflow", &["recurse", "main"]);
    assert_eq!(exit_code(&outcome), 0xc000_00fd);
}

#[test]
fn panics_that_end_the_process_are_reported_with_their_message() {
    // Under any debugger, 64-bit Wine 8.0 loses rbp in `RaiseException`, and Rust cannot unwind.
    for mode in [Mode::Linked].into_iter().chain((!is_64_bit()).then_some(Mode::LinkedAndRun)) {
        let (outcome, report) = only_report(&RUST, mode, "panic", &["give_up", "main"]);
        assert_message(&report);
        assert_eq!(exit_code(&outcome), 101);
        // In Microsoft's x86 ABI, a handler runs on top of the frames that threw.
        let unwound = usize::from(target() != Target::MSVC_32);
        let own = &["give_up", "cannot_unwind", "main"][unwound..];
        let (outcome, report) = only_report(&RUST, mode, "cannot-unwind", own);
        assert_message(&report);
        assert_eq!(exit_code(&outcome), FAIL_FAST);
    }
}

#[test]
fn a_panic_is_saved_if_unwinding_closes_standard_error() {
    let folder = scratch();
    RUST.command().env("SPARE", target().path(folder.path())).arg("panic-and-close").finish();
    let spare = folder.path().join("barewalk/rust_program");
    assert_message(&Report::only_in_folder(&spare));
    let mut files = spare.read_dir().unwrap().map(|entry| entry.unwrap().path());
    assert!(files.any(|file| file.extension().is_some_and(|it| it == "dmp")));
}

#[test]
fn a_panic_is_reported_where_panics_abort() {
    // The crate itself must be compiled with the strategy, as Cargo would.
    let library =
        product::target_dir().join(format!("programs/{}/libbarewalk.rlib", target().triple));
    let unwinding = product::rust_library(target());
    let modified = |file: &std::path::Path| file.metadata().and_then(|file| file.modified()).ok();
    let dependencies = format!("-Ldependency={}", unwinding.with_file_name("deps").display());
    if modified(&library) < modified(&unwinding) {
        let mut rustc = Command::new("rustc");
        rustc.arg(workspace().join("crates/barewalk/src/lib.rs")).arg(&dependencies);
        rustc.args([
            "--crate-name=barewalk",
            "--crate-type=rlib",
            "--edition=2024",
            "-Cpanic=abort",
        ]);
        rustc.args(["--target", target().triple, "--out-dir"]).arg(library.parent().unwrap());
        rustc.args(
            ["barewalk_examine", "barewalk_report", "barewalk_unwind", "windows_sys"]
                .map(|name| product::extern_flag(target(), name)),
        );
        product::output_of(&mut rustc);
    }
    let program = source("rust/rust_program.rs")
        .tables(false)
        .library_file(library)
        .flags([dependencies])
        .build();
    let (outcome, report) = only_report(&program, Mode::Linked, "panic", &["give_up", "main"]);
    assert_message(&report);
    assert_eq!(exit_code(&outcome), FAIL_FAST);
    // Being unoptimised, this build needs the most stack.
    let (outcome, _) = only_report(&program, Mode::Linked, "overflow", &["recurse", "main"]);
    assert_eq!(exit_code(&outcome), 0xc000_00fd);
}

#[test]
fn panics_that_the_program_survives_are_not_reported() {
    for case in ["caught", "worker"] {
        let (outcome, reports) = finish_with_reports(Mode::Linked.command(&RUST).arg(case));
        assert!(
            reports.is_empty()
                && exit_code(&outcome) == 0
                && outcome.stderr.contains("no such key"),
            "{outcome:?}"
        );
    }
}

#[test]
fn a_watchdog_gets_all_threads_whatever_they_hold() {
    let outcome = RUST.command().arg("watch").finish().succeeded();
    let reports = Report::all_in(&outcome.stdout);
    assert_eq!(reports.len(), 20);
    for report in reports {
        assert_own_frames(&report, 0, &RUST, &["watch", "main"]);
        let holder = report.threads().iter().position(|thread| thread["name"] == "holder");
        assert_own_frames(&report, holder.unwrap(), &RUST, &["hold_locks"]);
    }
}

#[test]
fn std_terminate_gives_one_report() {
    let build = |mode: Mode| source("terminate.cpp").link(mode.link()).build();
    for (case, callers) in [
        ("main", "throws main"),
        ("thread", "throws throwing_thread"),
        ("noexcept", "promises main"),
    ] {
        let plain = Mode::Without.command(&build(Mode::Without)).arg(case).finish();
        // These frames need rbp, which Wine loses under a debugger, as for a Rust panic.
        let may_run = target() != Target::MSVC_64;
        for mode in [Mode::Linked].into_iter().chain(may_run.then_some(Mode::Run)) {
            let program = build(mode);
            let (outcome, reports) = finish_with_reports(mode.command(&program).arg(case));
            assert!(reports.len() == 1 && outcome.stdout == plain.stdout, "{outcome:?}\n{plain:?}");
            let names = reports[0].stack(0, &[&program]).join(" ");
            assert!(
                names.contains(callers) && reports[0].threads()[0]["end"] == "root",
                "{names} {outcome:?}"
            );
        }
    }
}
