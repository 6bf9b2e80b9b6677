//! What a report says of the program's past, and reports of programs that have not crashed.

use std::{collections::BTreeSet, fs, path::Path};

use barewalk_tests::{Build, Launch, Link, Outcome, Program, Report, Target, product, scratch};

fn program() -> Program {
    Build::new("causes/context.c").link(Link::Shared).build()
}

fn play(folder: &Path, scene: &[&str]) -> Outcome {
    let program = program();
    program.command().args(scene).env("BAREWALK_REPORT_DIR", program.target.path(folder)).finish()
}

fn breadcrumbs(report: &Report) -> Vec<(&str, &str)> {
    let all = report.json["breadcrumbs"].as_array().unwrap().iter();
    all.map(|it| (it["category"].as_str().unwrap(), it["message"].as_str().unwrap())).collect()
}

#[test]
fn a_report_has_the_trail_and_the_end_of_each_attached_file() {
    let (folder, elsewhere) = (scratch(), scratch());
    let log = elsewhere.path().join("app.json");
    fs::write(&log, "early\n".repeat(100_000)).unwrap();
    let outcome = play(folder.path(), &["trail", &Target::chosen().path(&log)]);
    let report = Report::only_in_folder(folder.path());
    let wanted = Vec::from_iter((200..300).map(|step| format!("step {step}")));
    let wanted = Vec::from_iter(wanted.iter().map(|message| ("db", message.as_str())));
    assert!(breadcrumbs(&report).ends_with(&wanted), "{report:?}");
    assert!(outcome.stderr.contains("step 299"), "{outcome:?}");
    let system = if Target::chosen().is_windows() { "Windows " } else { "Linux " };
    assert!(report.json["system"].as_str().unwrap().contains(system), "{report:?}");
    assert!(report.json["uptime"].as_u64().unwrap() < 120, "{report:?}");

    let [name] = &report.json["attachments"].as_array().unwrap()[..] else { panic!("{report:?}") };
    let saved = fs::read(folder.path().join(name.as_str().unwrap())).unwrap();
    assert!(saved.len() == 256 << 10 && fs::read(&log).unwrap().ends_with(&saved));

    let mut dump = product::cli(Target::HOST);
    let twin = dump.args(["dump", "--raw", "--json"]).arg(folder.path()).finish().json_report();
    let same =
        "id installation system uptime breadcrumbs attachments version notes pid program time";
    for field in same.split(' ') {
        assert!(!report.json[field].is_null(), "{field}");
        assert_eq!(twin.json[field], report.json[field], "{field}");
    }
}

#[test]
fn a_report_has_its_own_id_and_its_folders() {
    let (one, other) = (scratch(), scratch());
    for folder in [&one, &other] {
        play(folder.path(), &["ask"]).succeeded();
        play(folder.path(), &["ask"]).succeeded();
    }
    let reports = [&one, &other].map(|folder| Report::all_in_folder(folder.path()));
    let values = |field: &str| {
        BTreeSet::from_iter(reports.iter().flatten().map(|it| it.json[field].as_str().unwrap()))
    };
    assert_eq!((values("id").len(), values("installation").len()), (8, 2));
    assert!(values("id").union(&values("installation")).all(|id| id.len() == 32));
}

#[test]
fn no_breadcrumb_is_torn_by_a_crash() {
    for _ in 0..10 {
        let folder = scratch();
        play(folder.path(), &["scribble"]);
        let report = Report::only_in_folder(folder.path());
        let trail = breadcrumbs(&report);
        assert!(trail.len() >= 100, "{report:?}");
        assert!(trail.iter().all(|(letter, text)| letter.repeat(200) == *text), "{report:?}");
    }
}

#[test]
fn a_program_that_asks_gets_a_report_of_every_thread_and_goes_on() {
    let folder = scratch();
    play(folder.path(), &["ask"]).succeeded();
    let reports = Report::all_in_folder(folder.path());
    let texts = BTreeSet::from_iter(reports.iter().map(|it| it.json["cause"]["text"].as_str()));
    let asked = "the program asked for a report";
    assert_eq!(texts, [Some(asked), Some(&format!("{asked}: first"))].into());
    for report in reports {
        assert!(report.json["crash"].is_null(), "{report:?}");
        assert_eq!(report.stack(0, &[&program()])[0], "main", "{report:?}");
        let has_idle = |thread| report.stack(thread, &[&program()]).contains(&"idle".into());
        assert!((1..report.threads().len()).any(has_idle), "{report:?}");
    }
}

#[test]
fn each_broken_heartbeat_gives_one_report() {
    let folder = scratch();
    play(folder.path(), &["stall"]).succeeded();
    let reports = Report::all_in_folder(folder.path());
    assert_eq!(reports.len(), 2);
    for report in reports {
        assert!(report.json["crash"].is_null(), "{report:?}");
        assert_eq!(report.json["cause"]["kind"], "hang");
        assert!(report.stack(0, &[&program()]).contains(&"stall".into()), "{report:?}");
    }
}

#[test]
fn a_heartbeat_that_is_kept_or_ended_gives_none() {
    let folder = scratch();
    assert_eq!(play(folder.path(), &["punctual"]).succeeded().stderr, "");
    assert!(Report::all_in_folder(folder.path()).is_empty());
}
