use std::{
    collections::VecDeque,
    fs,
    io::Write,
    net::TcpListener,
    path::{Path, PathBuf},
    process::Command,
    sync::{Arc, Mutex},
    thread,
};

use barewalk_send::envelope;
use barewalk_tests::{
    Build, Launch, Link, Outcome, Program, Target, Value, product, servers::Message,
};
use serde_json::json;

pub(crate) fn barewalk() -> Command {
    let mut command = product::cli(Target::HOST);
    command.env("NO_PROXY", "*").env_remove("DEBUGINFOD_URLS");
    command
}

pub(crate) fn send_command(dsn: &str, path: &Path) -> Command {
    let mut command = barewalk();
    command.args(["send", "--dsn", dsn]).arg(path);
    command
}

pub(crate) fn send(dsn: &str, path: &Path) -> Outcome {
    send_command(dsn, path).finish()
}

pub(crate) fn till(target: Target) -> Program {
    Build::new("delivery/till.c")
        .target(target)
        .link(Link::Shared)
        .flags(["-Wl,--build-id"])
        .build()
}

/// The folder is also the program's home and its current one.
pub(crate) fn crash(program: &Program, folder: &Path, version: &str, bug: &str) {
    let reports = program.target.path(&folder.join("reports"));
    fs::create_dir_all(folder).unwrap();
    let mut command = program.command();
    if !program.target.is_windows() {
        command.env("HOME", folder);
    }
    command.args([version, bug]).env("BAREWALK_REPORT_DIR", reports).current_dir(folder).finish();
}

/// Reports with different numbers have different ids and installations.
pub(crate) fn made_up(number: u32) -> Value {
    let id = format!("{number:08x}").repeat(4);
    let frame = json!({"pc": "0x10", "function": "f", "file": "f.c", "line": 1, "inlined": []});
    let thread = json!({"id": 1, "frames": [frame]});
    json!({
        "format": 1, "id": id, "installation": id, "os": "linux", "arch": "x86",
        "time": "2026-01-01T00:00:00Z", "crash": {"code": "0xb", "thread": 1}, "threads": [thread],
    })
}

pub(crate) fn save(folder: &Path, number: u32, report: &Value) {
    let name = format!("barewalk-20260101T000000.000000Z-{number}.json");
    fs::write(folder.join(name), format!("{report}\n")).unwrap();
}

pub(crate) fn files(folder: &Path, extension: &str) -> Vec<PathBuf> {
    let paths = fs::read_dir(folder).into_iter().flatten().map(|entry| entry.unwrap().path());
    let mut files =
        Vec::from_iter(paths.filter(|it| it.extension().is_some_and(|it| it == extension)));
    files.sort();
    files
}

/// The event has no name.
pub(crate) fn item(request: &Message, name: Option<&str>) -> Option<Vec<u8>> {
    let items = envelope::read(&request.body).unwrap();
    items.iter().find(|item| item.file_name.as_deref() == name).map(|item| item.payload.into())
}

pub(crate) fn json_item(request: &Message, name: Option<&str>) -> Value {
    serde_json::from_slice(&item(request, name).unwrap()).unwrap()
}

/// Gives the answers that it is told to, and then 200.
pub(crate) struct Mock {
    pub(crate) dsn: String,
    requests: Arc<Mutex<Vec<Message>>>,
}

pub(crate) const CUT: &str = "cut";
pub(crate) const SILENCE: &str = "silence";

impl Mock {
    /// An answer is a status with any headers, and perhaps `|` and a body.
    pub(crate) fn new(answers: &[&'static str]) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let dsn = format!("http://key@{}/7", listener.local_addr().unwrap());
        let (requests, mut answers) =
            (Arc::<Mutex<Vec<_>>>::default(), VecDeque::from(answers.to_vec()));
        let (seen, mut held) = (Arc::clone(&requests), Vec::new());
        thread::spawn(move || {
            for mut stream in listener.incoming().flatten() {
                let Some(request) = Message::read(&stream) else { continue };
                seen.lock().unwrap().push(request);
                match answers.pop_front().unwrap_or("200 OK") {
                    CUT => {}
                    SILENCE => held.push(stream),
                    answer => {
                        let (head, body) = answer.split_once('|').unwrap_or((answer, ""));
                        let end = format!("Connection: close\r\nContent-Length: {}", body.len());
                        _ = write!(stream, "HTTP/1.1 {head}\r\n{end}\r\n\r\n{body}");
                    }
                }
            }
        });
        Self { dsn, requests }
    }

    pub(crate) fn requests(&self) -> Vec<Message> {
        self.requests.lock().unwrap().clone()
    }
}
