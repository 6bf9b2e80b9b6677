//! The C interface and its libraries.

use std::os::unix::process::ExitStatusExt;
use std::process::Command;
use std::sync::LazyLock;

use barewalk_tests::{Build, Launch, Link, Program, Report, Target, product, workspace};

use crate::scene::{Mode, Scene, ending, other_thread, outline, whole};

pub(crate) static API: LazyLock<Program> =
    LazyLock::new(|| Build::new("linux/api.c").link(Link::Static).build());

#[test]
fn bad_options_are_refused_and_leave_the_handler_in_place() {
    let scene = Scene::new();
    let notes = &scene.report(&scene.run(&API, "refusals")).json["notes"];
    assert_eq!(
        (notes.as_object().unwrap().len(), notes["127"].as_str().unwrap().len()),
        (128, 1024)
    );
}

#[test]
fn uninstalling_restores_what_was_there() {
    let scene = Scene::new();
    let outcome = scene.run(&API, "uninstalled");
    assert_eq!(outcome.status.signal(), Some(libc::SIGSEGV), "{outcome:?}");
    scene.assert_silent(&outcome);
    scene.run(&API, "uninstalled_over_restorer").succeeded();
}

#[test]
fn other_handlers_and_ours_make_one_report() {
    for (case, wanted) in [
        ("report_first", (Some(7), None)),
        ("under_later_handler", (None, Some(libc::SIGSEGV))),
        ("own_handler_and_ours", (None, Some(libc::SIGABRT))),
    ] {
        let scene = Scene::new();
        let outcome = scene.run(&API, case);
        assert_eq!(ending(&outcome), wanted, "{outcome:?}");
        assert_eq!(
            outline(&scene.report(&outcome), 0, &[&API]),
            whole(&format!("crash {case} main"))
        );
    }
}

#[test]
fn a_report_needs_no_install() {
    let outcome = Scene::new().run(&API, "own_handler");
    assert_eq!(outcome.text_report().stack(&[&API])[..3], ["crash", "own_handler", "main"]);
    assert_eq!(outcome.status.signal(), Some(libc::SIGABRT), "{outcome:?}");
}

#[test]
fn a_program_carries_on_after_its_own_reports() {
    let scene = Scene::new();
    scene.run(&API, "reports_twice").succeeded();
    let reports = Report::all_in_folder(&scene.reports());
    assert_eq!(reports.len(), 2);
    for report in reports {
        assert_eq!(outline(&report, 0, &[&API]), whole("crash reports_twice main"));
        let deaf = other_thread(&report);
        assert!(outline(&report, deaf, &[&API]).ends_with("deaf system"), "{report:?}");
        assert_eq!(report.threads()[deaf]["name"], "deaf one");
    }
}

#[test]
fn capture_agrees_with_glibc_in_a_signal_handler() {
    Scene::new().run(&API, "capture").succeeded();
}

#[test]
fn threads_give_their_signal_stacks_back() {
    Scene::new().run(&API, "many_threads").succeeded();
}

#[test]
fn unloading_is_harmless() {
    let (program, scene) = (Build::new("linux/unload.c").build(), Scene::new());
    let library = product::shared_library(Target::chosen());
    let outcome = scene.command(Mode::Direct, &program.path).arg(library).finish();
    assert_eq!(outline(&scene.report(&outcome), 0, &[&program]), whole("crash main"));
}

#[test]
fn the_libraries_export_only_the_api_and_the_stand_ins() {
    let target = Target::chosen();
    let exports = |library| {
        let mut nm = Command::new(target.tool("nm"));
        let listing = product::output_of(nm.args(["-Dj", "--defined-only"]).arg(library));
        listing.lines().map(String::from).collect::<Vec<_>>()
    };
    let header = std::fs::read_to_string(workspace().join("include/barewalk.h")).unwrap();
    let declared = header.split("BAREWALK_CALL barewalk_").skip(1);
    let mut wanted: Vec<_> =
        declared.map(|rest| format!("barewalk_{}", rest.split('(').next().unwrap())).collect();
    wanted.push("pthread_create".into());
    wanted.sort();
    assert_eq!(exports(product::shared_library(target)), wanted);
    let stand_ins = ["__sysv_signal", "pthread_create", "sigaction", "signal"];
    assert_eq!(exports(product::preload_library(target)), stand_ins);
}

#[test]
fn the_examples_run() {
    let example = |name| {
        let strict = ["-pedantic", "-Werror"];
        Build::new(workspace().join("examples").join(name)).link(Link::Static).flags(strict).build()
    };
    let scene = Scene::new();
    let run = |program: &Program| program.command().current_dir(&scene.folder).finish();
    let crash = example("crash.c");
    assert_eq!(run(&crash).text_report().stack(&[&crash])[0], "main");
    assert_eq!(run(&crash).stdout.matches("earlier report: ").count(), 1);

    let outcome = run(&example("uncaught.cpp"));
    assert!(outcome.stdout.matches("caller: ").count() >= 3, "{outcome:?}");
    assert!(
        outcome.stderr.contains("Message: uncaught std::runtime_error: the kettle"),
        "{outcome:?}"
    );
}
