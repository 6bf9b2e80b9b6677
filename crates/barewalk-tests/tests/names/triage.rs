//! Real crashes, grouped.

use std::{fs, process::Command};

use barewalk_tests::{Build, Launch, Link, Program, Target, Value};
use serde_json::json;

use crate::common::*;

const BUGS: usize = 10;

/// Crashes each bug `times` times, each time from another folder, into `reports/VERSION/BUG/`.
fn crash_all(desk: &Desk, version: &str, flags: &[&str], times: usize) -> Program {
    let build = Build::new("triage/bugs.c").target(Target::HOST).link(Link::Shared);
    let program =
        build.flags([format!("-DVERSION=\"{version}\"")]).flags(flags.iter().copied()).build();
    for time in 0..times {
        let copy = desk.path(&format!("installed/{version}/{time}/bugs"));
        fs::hard_link(&program.path, &copy).unwrap();
        for bug in 0..BUGS {
            let folder = desk.path(&format!("reports/{version}/{bug}/{time}/x")).with_file_name("");
            let mut command = Command::new("prlimit");
            command
                .args(["--core=0", "--stack=1000000"])
                .arg(&copy)
                .args([bug, time].map(|it| it.to_string()));
            assert_eq!(
                command.env("BAREWALK_REPORT_DIR", folder).output().unwrap().status.code(),
                None
            );
        }
    }
    program
}

fn triage(desk: &Desk, words: &str) -> Value {
    serde_json::from_str(&desk.cli(&format!("triage --json {words}")).finish().succeeded().stdout)
        .unwrap()
}

/// The groups, after asserting that they are the bugs, in order.
#[track_caller]
fn one_group_each(found: &Value, count: usize) -> &[Value] {
    let groups = found["groups"].as_array().unwrap();
    let outline: Vec<_> = groups
        .iter()
        .map(|it| format!("{} {} {}", it["count"], it["fault"], it["signature"]))
        .collect();
    assert_eq!(groups.len(), BUGS, "{outline:#?}");
    for (bug, group) in groups.iter().enumerate() {
        assert_eq!(group["count"], count, "{outline:#?}");
        let mut files = group["files"].as_array().unwrap().iter();
        assert!(
            files.all(|file| file.as_str().unwrap().split('/').nth(2) == Some(&bug.to_string()))
        );
    }
    groups
}

#[test]
fn ten_bugs_make_ten_groups_and_with_symbols_so_do_two_builds() {
    let desk = Desk::new();
    let old = crash_all(&desk, "1.0", &[], 100);
    one_group_each(&triage(&desk, "reports"), 100);

    let new = crash_all(&desk, "1.1", &["-O0"], 10);
    assert_eq!(triage(&desk, "reports")["groups"].as_array().unwrap().len(), 2 * BUGS);
    desk.copy(&old.twin, "symbols/old");
    desk.copy(&new.twin, "symbols/new");
    let found = triage(&desk, "reports --symbols symbols");
    let groups = one_group_each(&found, 110);
    assert_eq!(groups[3]["versions"], json!({"1.0": 100, "1.1": 10}));
    assert_eq!(groups[0]["signature"], json!(["load", "parse_header", "main"]));
    assert_eq!(groups[3]["signature"], json!(["check_size", "main"]));
    assert_eq!(groups[7]["signature"], json!(["load", "descend", "main"]));
    assert_eq!(
        (&groups[8]["fault"], &groups[8]["signature"]),
        (&json!("stack overflow"), &json!(["ping", "pong"]))
    );
    assert_eq!(groups[9]["signature"], json!(["under_handler", "main"]));
}

#[test]
fn panics_are_told_apart_beneath_the_runtime() {
    let desk = Desk::new();
    let program =
        Build::new("triage/panics.rs").target(Target::HOST).flags(["-Cpanic=abort"]).build();
    for (time, which) in ["first", "first", "second"].into_iter().enumerate() {
        let outcome = desk.cli("run --raw --").arg(&program.path).arg(which).finish();
        desk.write(&format!("reports/{time}.log"), outcome.stderr);
    }
    desk.copy(&program.twin, "symbols/x");
    let of = |found: Value, key: &str| {
        Value::from_iter(found["groups"].as_array().unwrap().iter().map(|it| it[key].clone()))
    };
    assert_eq!(of(triage(&desk, "reports"), "count"), json!([2, 1]));
    let wanted = json!([
        ["panics::first", "panics::main", "main"],
        ["panics::second", "panics::main", "main"]
    ]);
    assert_eq!(of(triage(&desk, "reports --symbols symbols"), "signature"), wanted);
}

#[test]
fn dumps_join_reports_and_unreadable_files_are_listed() {
    let (desk, program) = (Desk::new(), shop(&[]));
    let mut report = desk.crash(&program.path);
    for (name, time) in [("a", "2024-03-01T10:00:00Z"), ("b", "2023-01-02T03:04:05Z")] {
        report["time"] = time.into();
        desk.write(&format!("reports/{name}.json"), report.to_string());
    }
    // A guessed frame is no part of a signature.
    let guess = json!({"pc": "0x1234", "method": "scan", "guess": true});
    report["threads"][0]["frames"].as_array_mut().unwrap().insert(1, guess);
    desk.write("reports/c.json", report.to_string());
    desk.write_core(&program.path, "reports/core");
    desk.write("reports/cut.json", &report.to_string()[..400]);
    desk.write("reports/cut.dmp", "MDMP".repeat(20));
    desk.tool("mkfifo", ["reports/pipe"]);

    let found = triage(&desk, "reports reports/a.json absent");
    assert_eq!(
        (&found["reports"], &found["groups"][0]["count"]),
        (&json!(4), &json!(4)),
        "{found}"
    );
    assert_eq!(found["groups"][0]["first"], "2023-01-02T03:04:05Z");
    let files = Value::from_iter(
        found["unreadable"].as_array().unwrap().iter().map(|it| it["file"].clone()),
    );
    assert_eq!(files, json!(["reports/cut.dmp", "reports/cut.json", "reports/pipe", "absent"]));

    let text = desk
        .cli("triage reports/a.json reports/b.json reports/cut.json")
        .finish()
        .succeeded()
        .stdout;
    for wanted in [
        "2 reports in 1 group; 1 unreadable",
        "SIGSEGV in shop+0x",
        "Last:      2024-03-01T10:00:00Z",
        "Callstack:",
        "reports/cut.json: the report",
    ] {
        assert!(text.contains(wanted), "{wanted}: {text}");
    }
    assert!(!desk.cli("triage reports/cut.json").finish().status.success());
    assert!(!desk.cli("triage --html reports/a.json reports/b.json").finish().status.success());
    assert_eq!(triage(&desk, "reports/a.json")["reports"], 1);
}
