//! Report files.

use std::{fs, os::unix::fs::PermissionsExt};

use barewalk_tests::{Launch, Report, scratch};

use crate::crashes::{command, crashes, recipe};
use crate::support::{FROM_MAIN, Mode, assert_stack, exit_code, launcher, target};

#[test]
fn reports_are_private_and_capped_in_a_folder_with_any_name() {
    for mode in [Mode::Linked, Mode::Run] {
        let (parent, program) = (scratch(), crashes(mode, true));
        let folder = parent.path().join("new/Abst\u{fc}rze \u{65e5}\u{672c}");
        let crash = || {
            let mut command = command(mode, program, "divide");
            command
                .env("BAREWALK_REPORT_DIR", target().path(&folder))
                .env("BAREWALK_MAX_REPORTS", "2")
                .finish()
        };
        crash();
        let files = || {
            fs::read_dir(&folder).unwrap().flatten().filter(|it| it.file_name() != ".installation")
        };
        let first = files().next().unwrap();
        // Wine gives the user's rights to the user's group as well.
        for private in [&folder, &first.path()] {
            assert_eq!(private.metadata().unwrap().permissions().mode() & 0o007, 0, "{private:?}");
        }
        fs::write(folder.join("notes.txt"), "not a report").unwrap();
        let outcomes = [crash(), crash()];
        assert_eq!(Report::all_in_folder(&folder).len(), 2, "{outcomes:?}");
        assert_eq!(files().count(), 3);
        assert!(!first.path().exists() && folder.join("notes.txt").exists());
    }
}

#[test]
fn a_folder_that_cannot_be_written_leaves_the_text() {
    let parent = scratch();
    fs::write(parent.path().join("file"), "").unwrap();
    for mode in [Mode::Linked, Mode::Run] {
        let mut command = command(mode, crashes(mode, true), "divide");
        let outcome = command
            .env("BAREWALK_REPORT_DIR", target().path(&parent.path().join("file/below")))
            .finish();
        assert!(
            outcome.text_report().rows.len() > 3 && outcome.stderr.contains("cannot save"),
            "{outcome:?}"
        );
        assert_eq!(outcome.status.code(), Some(0x94));
    }
}

#[test]
fn a_program_with_no_stderr_reports_to_the_users_folder() {
    let (local, program) = (scratch(), crashes(Mode::Linked, true));
    let mut command = launcher();
    // Wine makes this variable itself, so the launcher sets it.
    command
        .args(["--no-stderr", &target().path(&program.path), "divide"])
        .env("LAUNCH_LOCALAPPDATA", target().path(local.path()));
    assert_eq!(exit_code(&command.finish()), 0xc000_0094);
    let report = Report::only_in_folder(&local.path().join("barewalk/crashes"));
    assert_stack(&report, 0, &[program], &format!("divide {FROM_MAIN}"));
}

#[test]
fn a_program_that_was_deleted_from_a_folder_with_any_name_is_walked() {
    for mode in [Mode::Linked, Mode::Run] {
        let (parent, mut program) = (scratch(), recipe(mode, false).build());
        let (folder, reports) = (parent.path().join("Meine Programme \u{e4}\u{4e2d}"), scratch());
        fs::create_dir(&folder).unwrap();
        for name in
            ["crashes.exe"].into_iter().chain((mode == Mode::Linked).then_some("barewalk.dll"))
        {
            fs::copy(program.path.with_file_name(name), folder.join(name)).unwrap();
        }
        program.path = folder.join("crashes.exe");
        let running = command(mode, &program, "on_cue")
            .env("BAREWALK_REPORT_DIR", target().path(reports.path()))
            .start();
        running.wait_for_line("waiting");
        fs::remove_file(&program.path).unwrap();
        let outcome = running.finish();
        assert_eq!(
            outcome.text_report().rows[0].place.as_ref().unwrap().0,
            target().path(&program.path)
        );
        assert_stack(
            &Report::only_in_folder(reports.path()),
            0,
            &[&program],
            &format!("fault on_cue {FROM_MAIN}"),
        );
    }
}
