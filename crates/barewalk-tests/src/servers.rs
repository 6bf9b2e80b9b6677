//! Real servers for reports, on loopback.

use std::{
    io::{BufRead, BufReader, Read, Write},
    net::{TcpListener, TcpStream},
    path::Path,
    process::Command,
};

use crate::{Launch, Running, TempDir, Value, installed_tool, scratch, wait_until, workspace};

/// A port on which nothing listened a moment ago.
pub fn free_port() -> u16 {
    TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port()
}

/// A request or a response.
#[derive(Clone, Debug)]
pub struct Message {
    /// The first line and the headers, in lower case.
    pub head: String,
    /// As long as its `Content-Length` says.
    pub body: Vec<u8>,
}

impl Message {
    /// `None` if the stream ends first.
    pub fn read(stream: &TcpStream) -> Option<Self> {
        let (mut reader, mut head) = (BufReader::new(stream), String::new());
        while !head.ends_with("\r\n\r\n") {
            reader.read_line(&mut head).ok().filter(|&count| count > 0)?;
        }
        head.make_ascii_lowercase();
        let length = head.lines().find_map(|line| line.strip_prefix("content-length: "));
        let mut body = vec![0; length?.parse().ok()?];
        reader.read_exact(&mut body).ok().map(|()| Self { head, body })
    }

    /// Sends one request, whose `head` lacks only its length.
    pub fn exchange(port: u16, head: &str, body: &[u8]) -> Option<Self> {
        let mut stream = TcpStream::connect(("127.0.0.1", port)).ok()?;
        let head =
            format!("{head}\r\nHost: 127.0.0.1:{port}\r\nContent-Length: {}\r\n\r\n", body.len());
        stream.write_all(&[head.as_bytes(), body].concat()).ok()?;
        Self::read(&stream)
    }

    /// A response's status and body.
    pub fn summary(&self) -> String {
        format!("{} {}", &self.head[9..12], String::from_utf8_lossy(&self.body).trim())
    }
}

/// `barewalk collect`, with the key `k`.
pub struct Collector {
    /// Its process.
    pub running: Running,
    /// Where it listens.
    pub port: u16,
}

impl Collector {
    /// The head of a request that it takes.
    pub const POST: &str = "POST /api/1/envelope/?sentry_key=k HTTP/1.1";

    /// `command` is barewalk's.
    pub fn start(mut command: Command, folder: &Path, options: &[&str]) -> Self {
        command
            .args(["collect", "--key", "k", "--listen", "127.0.0.1:0"])
            .args(options)
            .arg(folder);
        let running = command.start();
        let port = wait_until("collect", || {
            running.stderr().split_once("127.0.0.1:")?.1.split_once('/')?.0.parse().ok()
        });
        Self { running, port }
    }

    /// For its senders.
    pub fn dsn(&self) -> String {
        format!("http://k@127.0.0.1:{}/1", self.port)
    }
}

/// A Bugsink with one project.
pub struct Bugsink {
    /// For its senders.
    pub dsn: String,
    /// Where it listens.
    pub port: u16,
    token: String,
    _running: Running,
    _folder: TempDir,
}

impl Bugsink {
    /// Returns once it answers.
    pub fn start() -> Self {
        let (folder, port) = (scratch(), free_port());
        let script = workspace().join("crates/barewalk-tests/programs/delivery/start-bugsink");
        let mut command = Command::new(script);
        command.arg(installed_tool("../sentry/bin")).arg(port.to_string());
        let running = command.current_dir(&folder).start();
        let (dsn, token) = (running.wait_for_line("dsn "), running.wait_for_line("token "));
        wait_until("Bugsink", || Message::exchange(port, "GET /health/ready HTTP/1.1", b""));
        Self { dsn, port, token, _running: running, _folder: folder }
    }

    /// What its API says, if it finds that.
    pub fn get(&self, path: &str) -> Option<Value> {
        let head =
            format!("GET /api/canonical/0/{path} HTTP/1.1\r\nAuthorization: Bearer {}", self.token);
        let answer = Message::exchange(self.port, &head, b"")?;
        answer.summary().starts_with("200").then(|| serde_json::from_slice(&answer.body).unwrap())
    }
}
