use std::{collections::BTreeSet, fs, thread, time::Duration};

use barewalk_send::{Consent, Outcome, Sender, envelope};
use barewalk_tests::{
    Build, Launch, Report, Target, TempDir, product, scratch, servers::free_port, wait_until,
    workspace,
};
use serde_json::json;

use crate::support::*;

fn folder_of(count: u32) -> TempDir {
    let folder = scratch();
    (1..=count).for_each(|number| save(folder.path(), number, &made_up(number)));
    folder
}

#[test]
fn a_report_goes_once_with_its_files_and_without_the_home_folder() {
    let (home, mock) = (scratch(), Mock::new(&[]));
    let (reports, path) = (home.path().join("reports"), home.path().to_str().unwrap());
    fs::write(home.path().join("till.log"), path).unwrap();
    crash(&till(Target::HOST), home.path(), "1.0", "null");
    let saved = Report::only_in_folder(&reports).json;
    let send = |options: &[&str]| {
        send_command(&mock.dsn, &reports).args(options).env("HOME", path).finish().succeeded()
    };
    let printed = send(&["--print"]).stdout;
    assert!(mock.requests().is_empty() && !printed.contains(path), "{printed}");
    send(&[]);
    send(&[]);
    let [request] = &mock.requests()[..] else { panic!("{:?}", mock.requests()) };
    assert!(
        request.head.starts_with("post /api/7/envelope/ ")
            && request.head.contains("sentry_key=key")
    );
    let (event, report) = (json_item(request, None), json_item(request, Some(envelope::REPORT)));
    assert_eq!(report.to_string(), saved.to_string().replace(path, "~"));
    assert!(printed.starts_with(&format!("{event}\n{report}\n")), "{printed}");
    assert_eq!((&event["event_id"], &event["user"]["id"]), (&saved["id"], &saved["installation"]));
    assert_eq!(
        event["tags"],
        json!({"cause": "null-dereference", "shop_name": "acme ltd", "home": "~"})
    );
    assert!(event["fingerprint"].is_null() && event["release"] == "1.0", "{event}");
    assert_eq!(item(request, Some("1.till.log")).unwrap(), path.as_bytes());
    assert_eq!(item(request, Some(envelope::MINIDUMP)), None);
    assert_eq!(
        barewalk().args(["triage", "--json"]).arg(&reports).finish().json_report().json["unreadable"],
        json!([])
    );

    crash(&till(Target::HOST), home.path(), "1.0", "null");
    send(&["--minidump"]);
    assert!(item(&mock.requests()[1], Some(envelope::MINIDUMP)).unwrap().starts_with(b"MDMP"));
}

#[test]
fn a_report_names_no_file_but_its_own_and_shows_its_guesses() {
    let (folder, mock, mut report) = (scratch(), Mock::new(&[]), made_up(1));
    let secret = folder.path().join("secret.attached");
    fs::write(&secret, "hunter2").unwrap();
    report["attachments"] = json!([secret, "secret.attached", "../secret"]);
    report["threads"][0]["frames"][0]["guess"] = true.into();
    save(folder.path(), 1, &report);
    send(&mock.dsn, folder.path()).succeeded();
    let request = &mock.requests()[0];
    assert_eq!(envelope::read(&request.body).unwrap().len(), 2);
    let exception = &json_item(request, None)["exception"]["values"][0];
    assert_eq!(exception["stacktrace"]["frames"][0]["function"], "(guess) f");
    assert_eq!(exception["value"], "Frames that are guesses: 1");
}

#[test]
fn only_acceptance_counts_as_sent() {
    for answer in [
        CUT,
        "500 Oops",
        "408 Slow",
        "403 Who",
        "302 Found\r\nLocation: /login",
        "200 OK\r\nContent-Type: text/html|<h1>Log in</h1>",
    ] {
        let (folder, mock) = (folder_of(1), Mock::new(&[answer]));
        let offline = send(&format!("http://key@127.0.0.1:{}/7", free_port()), folder.path());
        for outcome in [offline, send(&mock.dsn, folder.path())] {
            assert!(
                outcome.status.code() == Some(1) && outcome.stderr.contains("is not sent: "),
                "{outcome:?}"
            );
        }
        (0..2).for_each(|_| drop(send(&mock.dsn, folder.path()).succeeded()));
        let [first, second] = &mock.requests()[..] else {
            panic!("{answer}: {:?}", mock.requests())
        };
        assert_eq!(first.body, second.body);
    }
}

#[test]
fn the_server_is_left_alone_for_as_long_as_it_asks() {
    for (answer, requests_in_the_end) in [
        ("429 Later\r\nRetry-After: 900", 1),
        ("429 Later", 1),
        ("503 Later\r\nRetry-After: Fri, 01 Jan 2100 00:00:00 GMT", 1),
        ("200 OK\r\nX-Sentry-Rate-Limits: 5:session:key, 900:default;error:project", 1),
        ("200 OK\r\nX-Sentry-Rate-Limits: 900:transaction:key", 2),
        ("429 Later\r\nRetry-After: 900\r\nX-Sentry-Rate-Limits: 0.5::key", 3),
    ] {
        let (folder, mock) = (folder_of(2), Mock::new(&[answer]));
        send(&mock.dsn, folder.path());
        thread::sleep(Duration::from_millis(1100));
        let outcome = send(&mock.dsn, folder.path());
        assert_eq!(mock.requests().len(), requests_in_the_end, "{answer}");
        assert_eq!(
            outcome.stderr.contains("asked to wait until"),
            requests_in_the_end == 1,
            "{outcome:?}"
        );
        send(&Mock::new(&[]).dsn, folder.path()).succeeded();
    }
}

#[test]
fn a_refused_report_is_set_aside_with_the_reason() {
    for (answers, tries) in [(&["400 No|bad \x1b[2Jevent"][..], 1), (&["403 No|bad key"; 3], 3)] {
        let (folder, mock) = (folder_of(1), Mock::new(answers));
        let last =
            (0..tries).map(|_| send(&mock.dsn, folder.path())).reduce(|_, last| last).unwrap();
        assert!(last.stderr.contains("is set aside: the server answered 40"), "{last:?}");
        assert!(!last.status.success() && !last.stderr.contains('\x1b'), "{last:?}");
        send(&mock.dsn, folder.path()).succeeded();
        assert_eq!(mock.requests().len(), tries);
        assert!(fs::read_to_string(&files(folder.path(), "receipt")[0]).unwrap().contains("bad "));
        let other = Mock::new(&[]);
        send(&other.dsn, folder.path()).succeeded();
        assert_eq!(other.requests().len(), 1);
    }
}

#[test]
fn a_short_outage_sets_nothing_aside_for_a_program() {
    let (folder, mock) = (folder_of(1), Mock::new(&["404 Gone"; 5]));
    let tries = (0..6).flat_map(|_| Sender::new(&mock.dsn).unwrap().send_folder(&folder).unwrap());
    assert_eq!(Vec::from_iter(tries)[5].1, Outcome::Sent);
}

#[test]
fn a_report_that_is_too_large_goes_without_its_minidump() {
    let (home, mock) = (scratch(), Mock::new(&["413 Large"]));
    crash(&till(Target::HOST), home.path(), "1.0", "null");
    send_command(&mock.dsn, &home.path().join("reports")).arg("--minidump").finish().succeeded();
    let has_dump =
        mock.requests().into_iter().map(|it| item(&it, Some(envelope::MINIDUMP)).is_some());
    assert!(has_dump.eq([true, false]));
}

#[test]
fn reports_that_keep_failing_block_no_other() {
    let (folder, mock) = (folder_of(4), Mock::new(&["500 Oops"; 3]));
    send(&mock.dsn, folder.path());
    send(&mock.dsn, folder.path()).succeeded();
    assert_eq!(json_item(&mock.requests()[3], None)["event_id"], made_up(4)["id"]);
}

#[test]
fn two_senders_send_each_report_once() {
    let (folder, mock) = (folder_of(60), Mock::new(&[]));
    let senders = [(); 2].map(|()| send_command(&mock.dsn, folder.path()).start());
    senders.into_iter().for_each(|sender| drop(sender.finish().succeeded()));
    let bodies = BTreeSet::from_iter(mock.requests().into_iter().map(|request| request.body));
    assert_eq!((mock.requests().len(), bodies.len()), (60, 60));
}

#[test]
fn a_crash_loop_is_thinned_and_a_rare_crash_is_not() {
    let (folder, mock) = (scratch(), Mock::new(&[]));
    for number in 1..=131 {
        let mut report = made_up(number);
        report["installation"] = made_up(0)["id"].clone();
        report["crash"]["code"] = if number == 99 { "0x6" } else { "0xb" }.into();
        save(folder.path(), number, &report);
        if number % 33 == 32 {
            send(&mock.dsn, folder.path()).succeeded();
        }
    }
    let ids =
        Vec::from_iter(mock.requests().iter().map(|it| json_item(it, None)["event_id"].clone()));
    assert!((52..60).contains(&ids.len()) && ids.contains(&made_up(99)["id"]), "{}", ids.len());
}

#[test]
fn a_report_of_the_first_release_has_one_id_in_both_its_forms() {
    let (folder, mock) = (scratch(), Mock::new(&[]));
    for name in ["format-1.json", "format-1.txt"] {
        let sample = workspace().join("crates/barewalk-report/tests/samples").join(name);
        fs::copy(sample, folder.path().join(name)).unwrap();
    }
    fs::write(folder.path().join("broken.json"), "{").unwrap();
    let outcome = send(&mock.dsn, folder.path());
    assert!(outcome.stderr.contains("broken.json is not sent: "), "{outcome:?}");
    let [request] = &mock.requests()[..] else { panic!("{outcome:?}") };
    assert_eq!(json_item(request, None)["event_id"], "4736c2758b86cd44352f5869e3a6d689");
}

#[test]
fn the_user_allows_postpones_or_refuses_each_report() {
    let (folder, mock) = (folder_of(3), Mock::new(&[]));
    let outcomes = |sender: Sender| {
        Vec::from_iter(sender.send_folder(&folder).unwrap().into_iter().map(|it| it.1))
    };
    let asking = Sender::new(&mock.dsn).unwrap().consent(|pending| {
        assert!(pending.text().contains("SIGSEGV") && pending.path().exists());
        let has_id = |number| pending.json().contains(made_up(number)["id"].as_str().unwrap());
        [Consent::Allow, Consent::Postpone, Consent::Refuse][(1..4).position(has_id).unwrap()]
    });
    let postponed = Outcome::Unsent("it was postponed".into());
    assert_eq!(outcomes(asking), [Outcome::Sent, postponed, Outcome::Declined]);
    assert_eq!(outcomes(Sender::new(&mock.dsn).unwrap()), [Outcome::Sent]);
    assert_eq!((mock.requests().len(), files(folder.path(), "json").len()), (2, 3));
}

#[test]
fn a_c_program_asks_and_sends_and_never_waits_for_the_server() {
    for target in [Target::HOST, Target::WINDOWS_64] {
        let library = product::send_library(target);
        let program = Build::new("delivery/sender.c")
            .target(target)
            .library_file(library)
            .link(barewalk_tests::Link::Shared)
            .build();
        let (folder, mock) = (folder_of(1), Mock::new(&[SILENCE]));
        let command = |dsn: &str, answer: &[&str]| {
            let mut command = program.command();
            command.args([dsn, &target.path(folder.path())]).args(answer).env("NO_PROXY", "*");
            command
        };
        assert_eq!(command("nonsense", &[]).finish().status.code(), Some(libc::EINVAL));
        let asked = command(&mock.dsn, &["0"]).finish();
        assert!(
            asked.stdout.contains("Callstack:") && asked.stdout.contains("{\"format\":1"),
            "{asked:?}"
        );
        assert_eq!((asked.status.code(), mock.requests().len()), (Some(libc::EAGAIN), 0));

        let running = command(&mock.dsn, &[]).start();
        wait_until("the request", || mock.requests().pop());
        running.finish().succeeded();
        (0..2).for_each(|_| drop(command(&mock.dsn, &["1"]).finish().succeeded()));
        assert_eq!(mock.requests().len(), 2);
    }
}

#[test]
fn run_sends_after_the_crash_and_does_not_wait() {
    let plain = Build::new("delivery/till.c").target(Target::HOST).build();
    for program in [plain, till(Target::HOST)] {
        let (state, mock) = (scratch(), Mock::new(&[]));
        let mut run = barewalk();
        run.args(["run", "--dsn", &mock.dsn, "--"]).arg(&program.path).args(["1.0", "null"]);
        let outcome = run.env("XDG_STATE_HOME", state.path()).finish();
        assert_eq!(outcome.status.code(), None, "{outcome:?}");
        let request = wait_until("the request", || mock.requests().pop());
        let saved = Report::only_in_folder(&state.path().join("barewalk/till"));
        assert_eq!(json_item(&request, None)["event_id"], saved.json["id"]);
    }
}
