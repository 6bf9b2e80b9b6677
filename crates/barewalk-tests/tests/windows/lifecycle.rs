//! Installing, uninstalling, unloading, and reports that the program asks for.

use std::{fs, process::Command};

use barewalk_tests::{
    Launch, Link, Outcome, Program, Report, Symbols, TextReport, product, scratch, workspace,
};

use crate::support::{
    FROM_MAIN, Mode, assert_stack, exit_code, finish_with_reports, is_64_bit, launcher, matches,
    source, target,
};

const ACCESS_VIOLATION: u64 = 0xc000_0005;

fn run(case: &str) -> (Program, Outcome, Vec<Report>) {
    let program = source("lifecycle.c").link(Link::Shared).build();
    let (outcome, reports) = finish_with_reports(Mode::Linked.command(&program).arg(case));
    (program, outcome, reports)
}

#[track_caller]
fn assert_text(outcome: &Outcome, programs: &[&Program], pattern: &str) {
    let names = outcome.text_report().stack(programs);
    assert!(matches(&names, pattern), "{names:?} {outcome:?}");
}

#[test]
fn a_programs_own_filter_reports_once() {
    for (case, callers) in
        [("own_filter", "own_filter"), ("own_filter_and_ours", "own_filter own_filter_and_ours")]
    {
        let (program, outcome, _) = run(case);
        assert_text(&outcome, &[&program], &format!("fault {callers} {FROM_MAIN}"));
        assert_eq!(outcome.stdout, "reported\nexit code c0000005\r\n");
    }
}

#[test]
fn under_run_a_program_without_hooks_gets_one_report_of_each_crash() {
    let program = source("lifecycle.c").link(Link::Shared).build();
    for (case, stacks) in [
        ("unhooked_with_reporting_filter", &["fault own_filter CASE main START"][..]),
        ("unhooked_with_reporting_handler", &["fault CASE main START"]),
        ("unhooked_with_silent_filter", &["fault CASE main START"]),
        (
            "fail_fast_after_recovery",
            &["touch_locked_page CASE main START", "fail_fast failing_thread THREAD"],
        ),
    ] {
        let (outcome, files) = finish_with_reports(Mode::Run.direct_command(&program).arg(case));
        let texts = TextReport::all_in(&outcome.stderr);
        assert!(texts.len() == stacks.len() && files.len() == stacks.len(), "{outcome:?}");
        for (text, stack) in texts.iter().zip(stacks) {
            assert!(matches(&text.stack(&[&program]), &stack.replace("CASE", case)), "{outcome:?}");
        }
    }
}

#[test]
fn the_system_can_unwind_out_of_an_x64_report() {
    // Only x64 has unwind data, so the 32-bit targets run the same program.
    let program =
        source("lifecycle.c").target(target().with_arch("x86_64")).link(Link::Shared).build();
    let outcome = program.command().arg("unwound_reporter").finish();
    assert_eq!((&*outcome.stdout, outcome.status.code()), ("unwound\n", Some(3)), "{outcome:?}");
}

#[test]
fn installing_again_gives_one_report_and_one_call_of_the_earlier_filter() {
    for case in ["twice", "reinstalled"] {
        let (program, outcome, _) = run(case);
        assert_text(&outcome, &[&program], &format!("fault {case} {FROM_MAIN}"));
        assert_eq!(outcome.stdout, "ending_filter\nexit code c0000005\r\n");
    }
}

#[test]
fn an_abort_handler_between_two_installs_runs_once() {
    let (_, outcome, reports) = run("twice_around_abort_handler");
    assert_eq!(outcome.stdout, "passed on\nexit code 00000003\r\n");
    assert_eq!(reports.len(), 1, "{outcome:?}");
}

#[test]
fn after_uninstall_the_other_filters_run_alone() {
    for (case, filters) in [
        ("uninstalled", "ending_filter"),
        ("uninstalled_beneath_another", "chaining_filter\nending_filter"),
    ] {
        let (_, outcome, reports) = run(case);
        assert!(outcome.stderr.is_empty() && reports.is_empty(), "{outcome:?}");
        assert_eq!(outcome.stdout, format!("{filters}\nexit code c0000005\r\n"));
    }
}

#[test]
fn a_freed_library_still_reports() {
    let (program, library) = (source("unload.c").build(), product::shared_library(target()));
    let outcome = Mode::Without.command(&program).arg(target().path(&library)).finish();
    assert_text(&outcome, &[&program], &format!("fault {FROM_MAIN}"));
    assert_eq!(exit_code(&outcome), ACCESS_VIOLATION);
}

#[test]
fn a_crash_in_the_dll_main_that_installs_is_reported_to_a_pipe() {
    let plugin = source("plugin.c").library().link(Link::Static).build();
    let program = source("unload.c").build();
    let (reader, writer) = std::io::pipe().unwrap();
    let mut command = Mode::Without.command(&program);
    command.arg(target().path(&plugin.path)).env("PLUGIN", "install-and-abort");
    let outcome = command.start_with(|command| command.stderr(writer)).finish();
    assert_eq!(exit_code(&outcome), 3);
    // A wineserver may hold the pipe open, so its end is not waited for.
    drop(command);
    let mut lines = std::io::BufRead::lines(std::io::BufReader::new(reader)).map(Result::unwrap);
    let text: Vec<_> = lines.by_ref().take_while(|line| line != "Modules:").collect();
    let [report] = &TextReport::all_in(&text.join("\n"))[..] else { panic!("{text:?}") };
    assert!(report.stack(&[&plugin]).contains(&"DllMain".into()), "{text:?}");
}

#[test]
fn a_fault_in_the_reporter_leaves_what_there_is_and_the_same_ending() {
    let (_, outcome, reports) = run("faulting_reporter");
    assert!(outcome.text_report().headline.contains("[c0000005]"));
    assert!(
        matches!(&reports[..], [report] if report.threads()[0]["end"] == "interrupted"),
        "{reports:?}"
    );
    assert_eq!(outcome.stdout, "ending_filter\nexit code c0000005\r\n");
}

#[test]
fn a_main_that_returns_meanwhile_waits() {
    let (program, outcome, reports) = run("main_returns");
    assert_eq!((reports.len(), exit_code(&outcome)), (1, ACCESS_VIOLATION), "{outcome:?}");
    assert_stack(&reports[0], 0, &[&program], "fault crashing_thread THREAD");
}

#[test]
fn modules_are_found_without_the_loaders_list() {
    let (program, outcome, _) = run("broken_module_list");
    assert_text(&outcome, &[&program], &format!("CRT+ broken_module_list {FROM_MAIN}"));
}

#[test]
fn stack_use_is_bounded() {
    let (_, outcome, reports) = run("stack_use");
    let numbers: Vec<u32> =
        outcome.stdout.split_whitespace().filter_map(|word| word.parse().ok()).collect();
    let ([own, used, size], 1) = (&numbers[..], reports.len()) else { panic!("{outcome:?}") };
    println!("{own} bytes of the crashed thread's stack, {used} of the report stack's {size}");
    assert!(*own <= 1024 && *used > 4096 && *used <= size / 2, "{outcome:?}");
}

#[test]
fn visual_studios_tools_take_the_header_and_the_import_library() {
    let (folder, library) = (scratch(), product::shared_library(target()));
    let file = |name: &str| folder.path().join(name);
    fs::copy(&library, file("barewalk.dll")).unwrap();
    let script = workspace().join("scripts/lib/import-library");
    product::output_of(
        Command::new(script).arg(target().triple).args([&library, &file("barewalk.lib")]),
    );
    let triple = target().triple.replace("-gnu", "-msvc");
    for language in ["/TC", "/TP"] {
        product::output_of(
            Command::new("clang-cl-19")
                .current_dir(folder.path())
                .args([
                    &format!("--target={triple}"),
                    language,
                    "/c",
                    "/O2",
                    "/W4",
                    "/WX",
                    "/GS-",
                    "/Zl",
                ])
                .arg(format!("/I{}", workspace().join("include").display()))
                .arg("--")
                .arg(workspace().join("crates/barewalk-tests/programs/windows/visual_studio.c")),
        );
        product::output_of(
            Command::new("lld-link-19")
                .current_dir(folder.path())
                .args(["visual_studio.obj", "/entry:start", "/subsystem:console", "/debug:symtab"])
                .args((!is_64_bit()).then_some("/safeseh"))
                .arg("barewalk.lib"),
        );
        let (outcome, reports) =
            finish_with_reports(launcher().arg(target().path(&file("visual_studio.exe"))));
        assert_eq!((reports.len(), exit_code(&outcome)), (1, 0xc000_0094), "{outcome:?}");
        assert!(
            matches(&reports[0].stack(0, &[]), "visual_studio.exe visual_studio.exe THREAD"),
            "{outcome:?}"
        );
        let (symbols, frames) =
            (Symbols::of(target(), &file("visual_studio.exe")), reports[0].frames(0));
        let name = |index: usize| symbols.function_at(frames[index].offset.unwrap()).unwrap();
        assert!(name(0).contains("divide") && name(1) == "start", "{} {}", name(0), name(1));
    }
}
