//! Servers, which are asked through a Unix socket in their working folder.

use std::{
    fs,
    io::{BufRead, BufReader, Read, Write},
    os::unix::net::UnixStream,
    path::Path,
};

use barewalk_tests::{Running, installed_tool, scratch, wait_until};

use crate::ways::{Case, EACH_WAY, Way, prebuilt};

fn connect(folder: &Path) -> UnixStream {
    // A socket's own path must be short.
    let held = fs::File::open(folder).unwrap();
    let path = format!("/proc/self/fd/{}/socket", std::os::fd::AsRawFd::as_raw_fd(&held));
    wait_until("the server", || UnixStream::connect(&path).ok())
}

/// Each of the `requests` has an answer of one line, unless it ends the server.
fn ask_redis(folder: &Path, requests: &[&str]) -> String {
    let mut socket = BufReader::new(connect(folder));
    let mut answers = String::new();
    for request in requests {
        socket.get_mut().write_all(format!("{request}\r\n").as_bytes()).unwrap();
        _ = socket.read_line(&mut answers);
    }
    answers
}

#[test]
fn redis() {
    let command = |way| {
        let mut command = prebuilt(installed_tool("redis-server"), way);
        command.args(["--port", "0", "--unixsocket", "socket", "--save", "", "--logfile", "log"]);
        command.args(["--enable-debug-command", "yes"]);
        command
    };
    let work =
        ["DEBUG POPULATE 20000", "BLPOP nothing 0.2", "EVAL \"return 6 * 7\" 0", "SAVE", "DBSIZE"];
    let converse = &|_: &Running, folder: &Path| ask_redis(folder, &work);
    let case = Case { converse, last_signal: Some(libc::SIGTERM), ..Case::new(&command) };
    assert!(case.is_unchanged(&EACH_WAY).answers.ends_with(":42\r\n+OK\r\n:20000\r\n"));

    // Its handler tests all memory but the main thread's stack, on which it expects to run.
    let converse = &|_: &Running, folder: &Path| {
        ask_redis(folder, &["DEBUG SEGFAULT"]);
        let log = fs::read_to_string(folder.join("log")).unwrap();
        assert!(log.contains("Fast memory test PASSED") && log.contains("BUG REPORT END"), "{log}");
        String::new()
    };
    Case { converse, ..Case::new(&command) }.crashes_alike(
        &[Way::Preloaded, Way::Run],
        "",
        |seen| {
            let [report] = &seen.reports[..] else { panic!("{:?}", seen.outcome) };
            assert_eq!(report.json["crash"]["subcode_name"], "SEGV_ACCERR", "{:?}", seen.outcome);
        },
    );
}

#[test]
fn nginx() {
    const SETTINGS: &str = "
        daemon off; pid pid; error_log /dev/null; worker_processes 2; events {}
        http {
            access_log off;
            client_body_temp_path work; proxy_temp_path work; fastcgi_temp_path work;
            uwsgi_temp_path work; scgi_temp_path work;
            server { listen unix:socket; location / { return 200 'you asked for $uri'; } }
        }";
    let settings = scratch();
    let file = settings.path().join("nginx.conf");
    fs::write(&file, SETTINGS).unwrap();
    let command = |way| {
        let mut command = prebuilt(installed_tool("nginx"), way);
        command.args(["-e", "/dev/null", "-p", ".", "-c"]).arg(&file);
        command
    };
    let converse = &|_: &Running, folder: &Path| {
        let body = |page| {
            let (mut socket, mut answer) = (connect(folder), String::new());
            socket.write_all(format!("GET /{page} HTTP/1.0\r\n\r\n").as_bytes()).unwrap();
            socket.read_to_string(&mut answer).unwrap();
            answer.split_once("\r\n\r\n").unwrap().1.to_owned()
        };
        String::from_iter((0..200).map(body))
    };
    let case = Case { converse, last_signal: Some(libc::SIGQUIT), ..Case::new(&command) };
    assert!(case.is_unchanged(&EACH_WAY).answers.ends_with("you asked for /199"));
}
