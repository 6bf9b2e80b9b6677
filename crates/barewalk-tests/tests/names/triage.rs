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
        (report["time"], report["id"]) = (time.into(), name.repeat(32).into());
        desk.write(&format!("reports/{name}.json"), report.to_string());
    }
    // A guessed frame is no part of a signature.
    let guess = json!({"pc": "0x1234", "method": "scan", "guess": true});
    report["threads"][0]["frames"].as_array_mut().unwrap().insert(1, guess);
    report["id"] = "c".repeat(32).into();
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

#[test]
fn bugs_rank_by_installations_and_say_what_is_new() {
    let desk = Desk::new();
    let program = Build::new("delivery/till.c").target(Target::HOST).link(Link::Shared).build();
    for (customer, version, bug, times) in [
        ("a", "1.9", "assert", 6),
        ("b", "1.10", "null", 2),
        ("c", "2.0", "null", 1),
        ("d", "10.0", "again", 1),
    ] {
        let folder = desk.path(&format!("reports/{customer}"));
        (0..times).for_each(|_| {
            drop(
                program.command().args([version, bug]).env("BAREWALK_REPORT_DIR", &folder).finish(),
            )
        });
    }
    desk.copy(&program.twin, "symbols/till");
    desk.write(
        "reports/pasted.txt",
        desk.cli("symbolize --raw reports/d").finish().succeeded().stdout,
    );
    for options in ["", "--symbols symbols"] {
        let outcome = desk.cli(&format!("triage reports {options}")).finish().succeeded();
        let mut rest = &*outcome.stdout;
        for wanted in [
            "10 reports in 3 groups, which are 2 bugs\n",
            "#1  4 reports (40.0%) from 3 installations  SIGSEGV in ",
            "Cause:     null pointer read",
            "Programs:  till (4)",
            "Note:      shop name = acme\\u{a}ltd (4)",
            "(3 reports, group ",
            "Versions:  1.10 (2), 2.0 (1), 10.0 (1)",
            "#2  6 reports (60.0%) from 1 installation  SIGABRT in ",
            "[gone in 10.0]",
            "`total > 0' failed",
        ] {
            rest = rest.split_once(wanted).unwrap_or_else(|| panic!("{wanted}: {outcome:?}")).1;
        }
        assert_eq!(outcome.stderr, "");
    }
    // One file is read in order, so the form that lacks the installation is sure to come first.
    let text = desk.cli("symbolize --raw reports/d").finish().succeeded().stdout;
    let json = desk.cli("symbolize --raw --json reports/d").finish().succeeded().stdout;
    desk.write("both.log", text + &json);
    let both = desk.cli("triage both.log").finish().succeeded().stdout;
    assert!(both.contains("1 report (100.0%) from 1 installation"), "{both}");
    let found = triage(&desk, "reports --symbols symbols");
    let column = |key| {
        Value::from_iter(found["groups"].as_array().unwrap().iter().map(|it| it[key].clone()))
    };
    assert_eq!([column("count"), column("new")], [json!([6, 3, 1]), json!([false, false, true])]);
    assert_eq!(found["groups"][2]["bug"], found["groups"][1]["id"]);
    assert_eq!(triage(&desk, "reports --new-in 1.10 --program till")["reports"], 3);
    assert_eq!(triage(&desk, "reports --new-in 2.0")["groups"], json!([]));
    assert!(
        desk.cli("triage reports --program other")
            .finish()
            .stderr
            .contains("no report or dump of other")
    );
}

#[test]
fn lambdas_and_exceptions_types_tell_groups_apart() {
    for level in ["-O0", "-O2"] {
        let desk = Desk::new();
        let program = Build::new("triage/lambdas.cpp").target(Target::HOST).flags([level]).build();
        for which in ["0", "1", "2", "3"] {
            desk.cli("run --raw --report-dir reports --").arg(&program.path).arg(which).finish();
        }
        desk.copy(&program.twin, "symbols/x");
        let found = triage(&desk, "reports --symbols symbols");
        let tops = found["groups"]
            .as_array()
            .unwrap()
            .iter()
            .map(|it| json!([it["signature"][0], it["exception"]]));
        let wanted = json!([
            ["on_save", null],
            ["on_print", null],
            ["fail", "std::range_error"],
            ["fail", "std::logic_error"]
        ]);
        assert_eq!(Value::from_iter(tops), wanted, "{level}");
    }
}
