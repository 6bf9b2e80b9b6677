//! Programs that do not crash behave alike with barewalk and without.

use std::{collections::BTreeSet, fs};

use barewalk_tests::{Launch, product, scratch};

use crate::support::{Mode, source, target};

/// What comes before a program on its command line.
fn prefix(mode: Mode) -> String {
    match mode {
        Mode::Without | Mode::Linked => String::new(),
        _ => format!("\"{}\" run -- ", target().path(&product::cli_path(target()))),
    }
}

#[test]
fn a_program_finds_the_same_surroundings() {
    let build = |mode: Mode| source("surroundings.c").link(mode.link()).build();
    let seen = |mode| {
        let line = format!("{}\"{}\" \"a b\" *", prefix(mode), target().path(&build(mode).path));
        let outcome = build(Mode::Without).command().args(["parent", &line]).finish().succeeded();
        assert_eq!(outcome.stderr, "", "{mode:?}");
        // Wine sets some of these anew for each process.
        let lines = outcome.stdout.lines().filter(|line| !line.starts_with("variable WINE"));
        BTreeSet::from_iter(lines.map(str::to_owned))
    };
    let alone = seen(Mode::Without);
    for line in ["folder C:\\windows", "inherited event 0", "argument [a b]"] {
        assert!(alone.contains(line), "{line}: {alone:#?}");
    }
    let of_run = &["variable _NO_DEBUG_HEAP=1"][..];
    for (mode, wanted) in
        [(Mode::Linked, &[][..]), (Mode::Run, of_run), (Mode::LinkedAndRun, of_run)]
    {
        assert_eq!(Vec::from_iter(seen(mode).symmetric_difference(&alone)), wanted, "{mode:?}");
    }
}

/// The shell's children make a pipe, copy a file, fail, and run a script that throws.
#[test]
fn the_systems_own_programs_do_the_same_work_under_run() {
    const JOB: &str = "@echo off\r\n\
        (echo one& echo two) | find \"tw\" > found.txt\r\n\
        xcopy /q found.txt copies\\\r\n\
        type copies\\found.txt\r\n\
        reg query HKCU\\Software\\NoSuchKey\r\n\
        echo status %errorlevel%\r\n\
        cscript //nologo job.js\r\n\
        exit %errorlevel%\r\n";
    const SCRIPT: &str = "try { null.x } catch (e) { WScript.Echo('caught') } WScript.Quit(9)";
    let work = |mode| {
        let folder = scratch();
        let start = format!("@{}cmd /c job.bat\r\n", prefix(mode));
        for (name, text) in [("job.bat", JOB), ("job.js", SCRIPT), ("go.bat", &start)] {
            fs::write(folder.path().join(name), text).unwrap();
        }
        let mut shell = target().command("cmd.exe");
        let outcome = shell.current_dir(folder.path()).args(["/c", "go.bat"]).finish();
        (outcome.status.code(), outcome.stdout, outcome.stderr)
    };
    let alone = work(Mode::Without);
    let has_worked = ["two", "status 1", "caught"].iter().all(|words| alone.1.contains(words));
    assert!(has_worked && alone.0 == Some(9), "{alone:?}");
    assert_eq!(work(Mode::Run), alone);
}
