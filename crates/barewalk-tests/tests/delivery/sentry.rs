//! What Bugsink, and Sentry's own libraries, make of our events.

use std::{collections::BTreeSet, fs, path::Path, process::Command};

use barewalk_tests::{
    Build, Launch, Report, Target, Value, installed_tool, product, scratch,
    servers::{Bugsink, Collector},
    wait_until, workspace,
};
use serde_json::json;

use crate::support::*;

fn own_functions(event: &Value) -> Vec<&str> {
    let frames = event["exception"]["values"][0]["stacktrace"]["frames"].as_array().unwrap();
    let own = frames.iter().rev().filter(|frame| frame["filename"] == "till.c");
    own.map(|frame| frame["function"].as_str().unwrap()).collect()
}

#[test]
fn bugsink_shows_each_crash_with_its_names_and_one_issue_for_each_bug() {
    let (bugsink, kept) = (Bugsink::start(), scratch());
    let programs = [Target::HOST, Target::WINDOWS_64].map(till);
    let symbols = programs.iter().flat_map(|it| ["--symbols", it.twin.to_str().unwrap()]);
    let options = Vec::from_iter(symbols.chain(["--forward", &bugsink.dsn]));
    let collector = Collector::start(barewalk(), kept.path(), &options);
    let mut issues = BTreeSet::new();
    for program in &programs {
        let is_linux = !program.target.is_windows();
        for (bug, functions, message) in [
            ("null", &["add_item", "scan", "main"][..], "null pointer read at 0x0"),
            ("assert", &["pay", "main"], "total > 0' failed"),
        ] {
            for version in ["1.0", "1.1"] {
                let home = scratch();
                let reports = home.path().join("reports");
                crash(program, home.path(), version, bug);
                let mut send = product::cli(program.target);
                send.args(["send", "--dsn", &collector.dsn(), &program.target.path(&reports)]);
                send.env("NO_PROXY", "*").finish().succeeded();
                let id = Report::only_in_folder(&reports).json["id"].as_str().unwrap().to_owned();
                let found = wait_until("the event", || {
                    bugsink.get(&format!("events/lookup/?project=1&event_id={id}"))
                });
                let event = &found["data"];
                assert_eq!(
                    (own_functions(event), &event["release"]),
                    (functions.into(), &json!(version))
                );
                assert!(
                    event["exception"]["values"][0]["value"].as_str().unwrap().contains(message),
                    "{event}"
                );
                assert_eq!(event["breadcrumbs"]["values"][0]["message"], "opened");
                issues.insert((is_linux, bug, found["issue"].as_str().unwrap().to_owned()));
            }
        }
    }
    let listed = bugsink.get("issues/?project=1").unwrap();
    assert_eq!((issues.len(), listed["results"].as_array().unwrap().len()), (4, 4), "{issues:?}");
}

fn judged(reports: &Path, debug_file: &Path) -> Value {
    let printed = send_command("http://k@127.0.0.1/1", reports).arg("--print").finish().succeeded();
    let event = reports.with_file_name("event");
    fs::write(&event, printed.stdout.lines().next().unwrap()).unwrap();
    let mut python = Command::new(installed_tool("../sentry/bin/python"));
    python
        .arg(workspace().join("crates/barewalk-tests/programs/delivery/judge.py"))
        .arg(debug_file);
    let outcome =
        python.start_with(|it| it.stdin(fs::File::open(&event).unwrap())).finish().succeeded();
    serde_json::from_str(&outcome.stdout).unwrap()
}

#[test]
fn relay_finds_no_error_and_symbolic_finds_the_functions() {
    let source = || Build::new("delivery/till.c").target(Target::HOST).flags(["-gdwarf-4"]);
    let with_pdb = "--target=x86_64-w64-mingw32 -fuse-ld=lld-19 -gcodeview -Wl,--pdb= \
        -L/usr/lib/gcc/x86_64-w64-mingw32/12-win32";
    for build in [
        source().link(barewalk_tests::Link::Shared),
        source().flags(["-no-pie"]),
        source().target(Target::WINDOWS_64).compiler("clang-19").flags(with_pdb.split_whitespace()),
    ] {
        let (program, folder) = (build.build(), scratch());
        let (target, reports) = (program.target, folder.path().join("reports"));
        let mut run = product::cli(target);
        run.args([
            "run",
            "--report-dir",
            &target.path(&reports),
            "--",
            &target.path(&program.twin),
        ]);
        run.args(["1.0/beta\n", "null"]).finish();
        let debug_file =
            if target.is_windows() { program.twin.with_extension("pdb") } else { program.twin };
        let verdict = judged(&reports, &debug_file);
        let event = &verdict["event"];
        assert!(
            event["errors"].is_null() && !event["_meta"].to_string().contains("\"err\""),
            "{event}"
        );
        assert_eq!(
            verdict["functions"].as_array().unwrap()[..3],
            ["add_item", "scan", "main"],
            "{verdict}"
        );
    }
}
