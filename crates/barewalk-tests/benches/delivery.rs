//! `collect` beside Bugsink, and `triage` of reports that all differ.

use std::{
    fs,
    path::Path,
    process::Command,
    sync::atomic::{AtomicUsize, Ordering::SeqCst},
    thread,
    time::{Duration, Instant},
};

use barewalk_tests::{
    Build, Launch, Link, Report, Target, Value, product, scratch,
    servers::{Bugsink, Collector, Message},
};

const CLIENTS: usize = 8;
const PERIOD: Duration = Duration::from_secs(8);
const REPORTS: u64 = 100_000;

fn main() {
    let barewalk = product::artifact(Target::HOST, "barewalk-cli", "release", "barewalk");
    let (program, folder) = (Build::new("delivery/till.c").link(Link::Shared).build(), scratch());
    program.command().args(["1.0", "null"]).env("BAREWALK_REPORT_DIR", folder.path()).finish();
    let mut print = Command::new(&barewalk);
    print.args(["send", "--print", "--dsn", "http://k@127.0.0.1/1"]).arg(folder.path());
    intake(&barewalk, &print.finish().succeeded().stdout);
    triage(&barewalk, Report::only_in_folder(folder.path()).json);
}

fn intake(barewalk: &Path, printed: &str) {
    let (event, report) = printed.split_once('\n').unwrap();
    let id = Report::parse(report).json["id"].as_str().unwrap().to_owned();
    let attachment = r#"{"type":"attachment","filename":"barewalk-report.json"}"#;
    let envelope = format!(
        "{{\"event_id\":\"{id}\"}}\n{{\"type\":\"event\"}}\n{event}\n{attachment}\n{report}"
    );
    let rate = |port, head: &str| {
        let (start, count) = (Instant::now(), AtomicUsize::new(0));
        let client = || {
            while start.elapsed() < PERIOD {
                let body = envelope.replace(&id, &format!("{:032}", count.fetch_add(1, SeqCst)));
                let answer = Message::exchange(port, head, body.as_bytes()).unwrap().summary();
                assert!(answer.starts_with("200"), "{answer}");
            }
        };
        thread::scope(|scope| (0..CLIENTS).for_each(|_| drop(scope.spawn(client))));
        count.into_inner() as f64 / start.elapsed().as_secs_f64()
    };
    let (bugsink, kept) = (Bugsink::start(), scratch());
    let key = bugsink.dsn.split(['/', '@']).nth(2).unwrap();
    let theirs = rate(bugsink.port, &format!("POST /api/1/envelope/?sentry_key={key} HTTP/1.1"));
    drop(bugsink);
    let collector =
        Collector::start(Command::new(barewalk), kept.path(), &["--max-rate", "1000000"]);
    let ours = rate(collector.port, Collector::POST);
    let status =
        fs::read_to_string(format!("/proc/{}/status", collector.running.child.id())).unwrap();
    let peak = status.lines().find_map(|line| line.strip_prefix("VmHWM:")).unwrap().trim();
    println!(
        "envelopes of {} bytes a second: Bugsink {theirs:.0}, collect {ours:.0}",
        envelope.len()
    );
    println!("collect is {:.0} times as fast, in {peak}", ours / theirs);
}

/// Each has its own id, installation and top frame, and so is a bug of its own.
fn triage(barewalk: &Path, mut report: Value) {
    let (reports, out) = (scratch(), scratch());
    let base = barewalk_tests::hex(report["modules"][0]["base"].as_str().unwrap());
    report["modules"][0]["size"] = "0x100000".into();
    for number in 0..REPORTS {
        let id = Value::from(format!("{number:032}"));
        (report["id"], report["installation"]) = (id.clone(), id);
        report["threads"][0]["frames"][0]["pc"] = format!("{:#x}", base + number).into();
        fs::write(reports.path().join(format!("{number}.json")), report.to_string()).unwrap();
    }
    let page = out.path().join("page.html");
    let mut time = Command::new("time");
    time.args(["-f", "%e s, %M KB"])
        .arg(barewalk)
        .args(["triage", "--html"])
        .arg(&page)
        .arg(reports.path());
    let outcome = time.finish().succeeded();
    let (headline, bytes) =
        (outcome.stdout.lines().next().unwrap(), page.metadata().unwrap().len());
    println!("triage: {headline}; {}; a page of {bytes} bytes", outcome.stderr.trim());
}
