use std::{fs, io::Write, net::TcpStream, process::Command};

use barewalk_send::envelope;
use barewalk_tests::{
    Launch, Report, Target, Value, installed_tool,
    product::output_of,
    scratch,
    servers::{Collector, Message, free_port},
    wait_until, workspace,
};
use serde_json::json;

use crate::support::*;

fn envelope_of(items: &[(&str, &[u8])]) -> Vec<u8> {
    let mut envelope = b"{}\n".to_vec();
    for (name, payload) in items {
        let header = json!({"type": "attachment", "filename": name, "length": payload.len()});
        envelope.extend([format!("{header}\n").as_bytes(), payload, b"\n"].concat());
    }
    envelope
}

fn holding(report: &Value) -> Vec<u8> {
    envelope_of(&[(envelope::REPORT, report.to_string().as_bytes())])
}

fn post(collector: &Collector, body: &[u8]) -> String {
    Message::exchange(collector.port, Collector::POST, body).unwrap().summary()
}

fn gzip(bytes: &[u8]) -> Vec<u8> {
    let folder = scratch();
    fs::write(folder.path().join("x"), bytes).unwrap();
    output_of(Command::new("gzip").arg(folder.path().join("x")));
    fs::read(folder.path().join("x.gz")).unwrap()
}

#[test]
fn each_refusal_has_its_status_and_its_reason() {
    let folder = scratch();
    let collector = Collector::start(barewalk(), folder.path(), &[]);
    let (good, post) = (holding(&made_up(1)), Collector::POST);
    let packed = &*format!("{post}\r\nContent-Encoding: gzip");
    let mut newer = made_up(2);
    newer["format"] = 2.into();
    for (head, body, wanted) in [
        ("GET /api/1/envelope/?sentry_key=k HTTP/1.1", vec![], "405 "),
        ("GET /00000001000000010000000100000001.json HTTP/1.1", vec![], "404 "),
        ("POST /api/1/envelope/ HTTP/1.1", good.clone(), "403 the key"),
        ("POST /api/1/envelope/?sentry_key=kk HTTP/1.1", good.clone(), "403 the key"),
        (post, b"nonsense".into(), "400 a header"),
        (post, good[..good.len() - 9].into(), "400 an item is cut short"),
        (post, envelope_of(&[("a", b"b")]), "400 the envelope holds no barewalk report"),
        (post, envelope_of(&[("a", &b""[..]); 65]), "400 the envelope has more than 64"),
        (post, envelope_of(&[(envelope::REPORT, &b"[".repeat(99_999))]), "400 the attachment"),
        (post, holding(&json!({"format": 1, "a": vec![0; 300_000]})), "413 the report has more"),
        (post, holding(&newer), "501 the report is of a newer format"),
        (post, vec![0; 21 << 20], "413 the envelope is larger"),
        (packed, gzip(&vec![0; 21 << 20]), "413 the envelope unpacks"),
        (packed, good.clone(), "400 the gzip"),
        (&format!("{post}\r\nContent-Encoding: br"), good.clone(), "415 "),
        (packed, gzip(&good), r#"200 {"id":"00000001"#),
        (post, good, r#"200 {"id":"00000001"#),
    ] {
        let answer = Message::exchange(collector.port, head, &body).map(|it| it.summary());
        assert!(answer.as_ref().is_some_and(|it| it.starts_with(wanted)), "{wanted}: {answer:?}");
    }
    assert_eq!(fs::read_dir(&folder).unwrap().count(), 1);
}

#[test]
fn no_name_is_taken_from_a_client() {
    let (folder, mut report) = (scratch(), made_up(1));
    let collector = Collector::start(barewalk(), &folder.path().join("a/b"), &[]);
    report["attachments"] = json!(["../../evil"]);
    let json = report.to_string();
    post(
        &collector,
        &envelope_of(&[(envelope::REPORT, json.as_bytes()), ("../../evil", b"x"), ("../y", b"y")]),
    );
    let listed = output_of(Command::new("find").args([".", "-type", "f"]).current_dir(&folder));
    let mut listed = Vec::from_iter(listed.lines().map(|line| line.replace("00000001", "")));
    listed.sort();
    assert_eq!(listed, ["./a/b/.1.attached", "./a/b/.json"]);
}

#[test]
fn the_limits_on_disk_rate_connections_and_time_hold() {
    let folders = [(); 3].map(|()| scratch());
    let collector = Collector::start(barewalk(), folders[0].path(), &["--max-disk", "1"]);
    let answers =
        Vec::from_iter((0..260).map(|number| post(&collector, &holding(&made_up(number)))));
    assert_eq!(answers[259], "507 the folder of reports is full");
    assert_eq!(files(folders[0].path(), "json").len(), 1_000_000 / 4096);

    let collector = Collector::start(barewalk(), folders[1].path(), &["--max-rate", "1"]);
    wait_until("a refusal", || {
        post(&collector, &holding(&made_up(1))).starts_with("429").then_some(())
    });

    let collector = Collector::start(barewalk(), folders[2].path(), &[]);
    let connect = |_| TcpStream::connect(("127.0.0.1", collector.port)).unwrap();
    let mut slow = Vec::from_iter((0..512).map(connect));
    assert_eq!(Message::read(&connect(0)).unwrap().summary(), "503 there are too many connections");
    slow[0].write_all(b"POST /api").unwrap();
    assert!(
        slow.iter()
            .all(|stream| Message::read(stream).is_none_or(|it| it.summary().starts_with("408")))
    );
    assert!(post(&collector, &holding(&made_up(1))).starts_with("200"));
}

#[test]
fn reports_are_named_and_forwarded_also_after_a_failure_and_a_restart() {
    let (home, kept, program) = (scratch(), scratch(), till(Target::HOST));
    fs::write(home.path().join("till.log"), "rang up").unwrap();
    crash(&program, home.path(), "1.0", "null");
    let first = Collector::start(barewalk(), kept.path(), &[]);
    send_command(&first.dsn(), &home.path().join("reports")).arg("--minidump").finish().succeeded();
    drop(first);

    let (mock, symbols) =
        (Mock::new(&["500 Oops"]), program.twin.parent().unwrap().to_str().unwrap());
    let _second =
        Collector::start(barewalk(), kept.path(), &["--forward", &mock.dsn, "--symbols", symbols]);
    let request = wait_until("the second try", || mock.requests().into_iter().nth(1));
    let triage = barewalk()
        .args(["triage", "--json", "--symbols", symbols])
        .arg(kept.path())
        .finish()
        .json_report()
        .json;
    assert_eq!((&triage["reports"], &triage["unreadable"]), (&json!(1), &json!([])));
    assert_eq!(json_item(&request, None)["fingerprint"], json!([triage["groups"][0]["id"]]));
    assert_eq!(item(&request, Some("1.till.log")).unwrap(), b"rang up");
    assert!(item(&request, Some(envelope::MINIDUMP)).is_some());
}

#[test]
fn the_manuals_nginx_adds_tls() {
    let (folder, reports, kept, port) = (scratch(), scratch(), scratch(), free_port());
    let collector = Collector::start(barewalk(), kept.path(), &[]);
    let certify = "req -x509 -newkey rsa:2048 -nodes -subj /CN=test -keyout crashes.key -out crashes.pem \
        -addext subjectAltName=IP:127.0.0.1 -addext basicConstraints=CA:FALSE";
    output_of(Command::new("openssl").args(certify.split_whitespace()).current_dir(&folder));
    let manual = fs::read_to_string(workspace().join("docs/delivery.md")).unwrap();
    let site = manual.split("```nginx").nth(1).unwrap().split("```").next().unwrap();
    let site = site.replace("443", &format!("127.0.0.1:{port}")).replace("/etc/ssl/", "");
    let site = site.replace(":8700", &format!(":{}", collector.port));
    let folders = ["client_body", "proxy", "fastcgi", "uwsgi", "scgi"]
        .map(|it| format!("{it}_temp_path .;"))
        .concat();
    let main = "daemon off; master_process off; pid pid; events {}";
    fs::write(
        folder.path().join("conf"),
        format!("{main} http {{ access_log off; {folders} {site} }}"),
    )
    .unwrap();
    let _nginx = Command::new(installed_tool("nginx"))
        .args(["-e", "stderr", "-c", "conf", "-p"])
        .arg(folder.path())
        .start();
    wait_until("nginx", || TcpStream::connect(("127.0.0.1", port)).ok());

    save(reports.path(), 1, &made_up(1));
    let mut send = send_command(&format!("https://k@127.0.0.1:{port}/1"), reports.path());
    let distrusted = send.finish();
    assert!(distrusted.stderr.contains("certificate"), "{distrusted:?}");
    send.env("SSL_CERT_FILE", folder.path().join("crashes.pem")).finish().succeeded();
    assert_eq!(Report::only_in_folder(kept.path()).json, made_up(1));
}
