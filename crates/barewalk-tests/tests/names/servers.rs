//! Symbol stores and debuginfod, on loopback.

use std::{
    fs,
    io::{BufRead, BufReader, Read, Write},
    net::{TcpListener, TcpStream},
    path::{Path, PathBuf},
    process::Command,
    sync::{Arc, Mutex},
    thread,
};

use barewalk_tests::{Launch, Outcome, Target, product, wait_until};

use crate::{common::*, oracle::Binary};

/// Nothing listens here, so only a proxy can answer for it.
const PROXIED: &str = "http://127.0.0.1:1";

#[derive(Clone, Copy)]
enum Answer {
    Whole,
    Redirect,
    Status(u16),
    Silence,
    StallHalfWay,
    CutHalfWay,
    CutWithoutLength,
    WebPage,
    Huge,
}

/// Serves a folder. Requests for files that exist get the scripted answers first.
struct Store {
    url: String,
    requests: Arc<Mutex<Vec<String>>>,
}

impl Store {
    fn serve(root: PathBuf, script: &[Answer]) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let store = Self {
            url: format!("http://{}", listener.local_addr().unwrap()),
            requests: Arc::default(),
        };
        let (requests, mut script) = (store.requests.clone(), Vec::from(script).into_iter());
        thread::spawn(move || {
            for stream in listener.incoming().flatten() {
                let lines = BufReader::new(&stream).lines().map_while(Result::ok);
                let head: Vec<_> = lines.take_while(|line| !line.is_empty()).collect();
                // As a proxy, it serves the same folder for one host.
                let path = head[0].split(' ').nth(1).unwrap().replace(PROXIED, "");
                requests.lock().unwrap().push(head.join("\n"));
                let body = fs::read(root.join(
                    path.trim_start_matches("/moved").trim_start_matches('/').replace("%20", " "),
                ));
                let answer = if body.is_ok() {
                    script.next().unwrap_or(Answer::Whole)
                } else {
                    Answer::Status(404)
                };
                thread::spawn(move || respond(stream, answer, &path, &body.unwrap_or_default()));
            }
        });
        store
    }

    fn request_count(&self) -> usize {
        self.requests.lock().unwrap().len()
    }
}

fn respond(mut stream: TcpStream, answer: Answer, path: &str, body: &[u8]) -> std::io::Result<()> {
    let (whole, half) =
        (format!("200 OK\r\nContent-Length: {}", body.len()), &body[..body.len() / 2]);
    let (head, body) = match answer {
        Answer::Whole => (whole, body),
        Answer::StallHalfWay | Answer::CutHalfWay => (whole, half),
        Answer::CutWithoutLength => ("200 OK".into(), half),
        Answer::WebPage => ("200 OK".into(), &b"<html>Please log in</html>"[..]),
        Answer::Huge => (format!("200 OK\r\nContent-Length: {}", 33u64 << 30), body),
        Answer::Redirect => {
            (format!("302 Found\r\nLocation: /moved{path}\r\nContent-Length: 0"), &[][..])
        }
        Answer::Status(code) => (format!("{code} No\r\nContent-Length: 0"), &[][..]),
        Answer::Silence => return stream.read(&mut [0]).map(drop),
    };
    stream.write_all(
        &[format!("HTTP/1.1 {head}\r\nConnection: close\r\n\r\n").as_bytes(), body].concat(),
    )?;
    if let Answer::StallHalfWay = answer { stream.read(&mut [0]).map(drop) } else { Ok(()) }
}

/// A report, and its PDB in `store/`. Returns the PDB's path within the store.
fn stock(desk: &Desk) -> String {
    let add = shop_with_pdb(desk, "build", "x86_64", &["-g"]);
    let mut binary = Binary::of(&desk.path("build/shop.exe"));
    binary.module["debug_file"] = r"C:\build\my shop.pdb".into();
    desk.write("report.json", binary.report(&[add]).to_string());
    let key = format!("my shop.pdb/{}/my shop.pdb", binary.module["debug_id"].as_str().unwrap());
    desk.copy(&desk.path("build/shop.pdb"), &format!("store/{key}"));
    key
}

#[track_caller]
fn assert_pdb_named(outcome: &Outcome) {
    assert!(top(outcome, 1).pop().unwrap().starts_with("shop::Cart::add /"), "{outcome:?}");
}

fn files_in(desk: &Desk, folder: &str) -> Vec<String> {
    fs::create_dir_all(desk.path(folder)).unwrap();
    desk.tool("find", [folder, "-type", "f", "-printf", "%P\n"]).lines().map(String::from).collect()
}

#[test]
fn a_download_is_cached_and_survives_passing_trouble() {
    use Answer::*;
    let desk = Desk::new();
    let key = stock(&desk);
    let empty = Store::serve(desk.path("empty"), &[]);
    for script in [
        &[Redirect][..],
        &[CutHalfWay, Status(503)],
        &[CutWithoutLength],
        &[StallHalfWay],
        &[Silence],
    ] {
        let _ = fs::remove_dir_all(desk.path("cache"));
        let store = Store::serve(desk.path("store"), script);
        let mut command = desk.cli(&format!(
            "symbolize --json report.json --symbols {} --symbols {}/",
            empty.url, store.url
        ));
        let outcome = command.env("BAREWALK_TIMEOUT", "3").finish().succeeded();
        assert_pdb_named(&outcome);
        assert!(outcome.stderr.contains("downloaded http://"), "{outcome:?}");
        assert_eq!(files_in(&desk, "cache"), [&*key]);
        assert_pdb_named(&command.finish());
        assert_eq!(store.request_count(), script.len() + 1);
    }
}

#[test]
fn https_needs_a_certificate_that_the_system_trusts() {
    let desk = Desk::new();
    let key = stock(&desk);
    // This server does not decode paths.
    desk.copy(&desk.path(&format!("store/{key}")), &key.replace(' ', "%20"));
    let request = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -noenc -subj /CN=store \
        -addext subjectAltName=IP:127.0.0.1 -addext basicConstraints=CA:false -keyout key.pem -out own.pem";
    desk.tool("openssl", request.split_whitespace());
    let mut server = desk.prepare(Command::new("openssl"));
    let server = server
        .args("s_server -WWW -accept 127.0.0.1:0 -key key.pem -cert own.pem".split(' '))
        .start();
    let address = server.wait_for_line("ACCEPT");
    let mut command =
        desk.cli(&format!("symbolize --json report.json --symbols https://{address}"));

    let refused = command.finish().succeeded();
    assert_unnamed(&refused);
    assert!(refused.stderr.contains("certificate"), "{refused:?}");
    assert_pdb_named(&command.env("SSL_CERT_FILE", "own.pem").finish().succeeded());
}

#[test]
fn lasting_trouble_is_named_and_leaves_the_cache_empty() {
    use Answer::*;
    let desk = Desk::new();
    let key = stock(&desk);
    shop_with_pdb(&desk, "other", "x86_64", &["-g", "-DPRICE=5"]);
    desk.copy(&desk.path("other/shop.pdb"), &format!("wrong/{key}"));
    for (folder, answer, seconds, reason) in [
        ("store", CutHalfWay, "60", "the connection was cut"),
        ("store", StallHalfWay, "1", "stalled"),
        ("store", Status(403), "60", "HTTP status 403"),
        ("store", WebPage, "60", "it is no ELF, PE, PDB or Breakpad file"),
        ("store", Huge, "60", "larger than any symbol file"),
        ("store", Redirect, "60", "too many redirects"),
        ("wrong", Whole, "60", "does not match"),
    ] {
        let url = Store::serve(desk.path(folder), &[answer; 20]).url.replace("//", "//me:secret@");
        let mut command = desk.cli("symbolize --json report.json --symbols");
        let outcome = command.arg(url).env("BAREWALK_TIMEOUT", seconds).finish().succeeded();
        assert_unnamed(&outcome);
        assert!(
            outcome.stderr.contains(reason) && !outcome.stderr.contains("secret"),
            "{reason}: {}",
            outcome.stderr
        );
        assert_eq!(files_in(&desk, "cache"), [""; 0]);
    }
}

#[test]
fn a_server_that_forbids_every_file_is_named_once() {
    let desk = Desk::new();
    let key = stock(&desk);
    desk.write(&format!("store/{}_", &key[..key.len() - 1]), "");
    let store = Store::serve(desk.path("store"), &[Answer::Status(403); 2]);
    let outcome = desk.symbolize(&format!("--symbols {}", store.url));
    assert!(store.request_count() >= 2);
    assert_eq!(outcome.stderr.matches("HTTP status 403").count(), 1, "{outcome:?}");
}

#[test]
fn a_miss_is_remembered_for_a_while() {
    let desk = Desk::new();
    let key = stock(&desk);
    let store = Store::serve(desk.path("late"), &[]);
    let symbolize = || desk.symbolize(&format!("--symbols {}", store.url));
    assert_unnamed(&symbolize());
    let asked = store.request_count();
    desk.copy(&desk.path("build/shop.pdb"), &format!("late/{key}"));
    assert_unnamed(&symbolize());
    assert_eq!(store.request_count(), asked);
    desk.tool("find", ["cache", "-exec", "touch", "-d", "11 minutes ago", "{}", "+"]);
    assert_pdb_named(&symbolize());
}

#[test]
fn a_store_may_have_two_tiers_or_be_in_lower_case() {
    let desk = Desk::new();
    let key = stock(&desk);
    desk.write("tiers/index2.txt", "");
    for (folder, path) in [("tiers", format!("my/{key}")), ("lower", key.to_lowercase())] {
        desk.copy(&desk.path("build/shop.pdb"), &format!("{folder}/{path}"));
        for store in [folder, &Store::serve(desk.path(folder), &[]).url] {
            let _ = fs::remove_dir_all(desk.path("cache"));
            assert_pdb_named(&desk.symbolize(&format!("--symbols srv*{store}")));
        }
    }
}

#[test]
fn an_http_url_goes_to_the_http_proxy_as_a_plain_request() {
    let desk = Desk::new();
    stock(&desk);
    let [plain, secure] = [(); 2].map(|()| Store::serve(desk.path("store"), &[]));
    let mut command = desk.cli(&format!("symbolize --json report.json --symbols {PROXIED}"));
    for name in ["NO_PROXY", "no_proxy", "ALL_PROXY", "all_proxy", "HTTP_PROXY", "http_proxy"] {
        command.env_remove(name);
    }
    assert_unnamed(&command.env("HTTPS_PROXY", &secure.url).finish());
    assert_pdb_named(&command.env("HTTP_PROXY", &plain.url).finish());
    assert!(plain.requests.lock().unwrap()[0].starts_with(&format!("GET {PROXIED}/")));
    assert_eq!(secure.request_count(), 0);
}

#[test]
fn only_debuginfod_gets_the_headers_of_its_file() {
    let desk = Desk::new();
    desk.crash(&shop(&[]).path);
    desk.write("headers", "X-Token: open sesame\r\n");
    let [debuginfod, other] = [(); 2].map(|()| Store::serve(desk.path("empty"), &[]));
    let mut command = desk.cli(&format!("symbolize report.json --symbols {}", other.url));
    command
        .envs([("DEBUGINFOD_URLS", &*debuginfod.url), ("DEBUGINFOD_HEADERS_FILE", "headers")])
        .finish();
    let has_token =
        |store: Store| store.requests.lock().unwrap()[0].contains("x-token: open sesame");
    assert_eq!([debuginfod, other].map(has_token), [true, false]);
}

#[test]
fn the_nt_symbol_path_names_servers_caches_and_stores() {
    let desk = Desk::new();
    let key = stock(&desk);
    let store = Store::serve(desk.path("store"), &[]);
    let with = |path: String| {
        desk.cli("symbolize --json report.json").env("_NT_SYMBOL_PATH", path).finish().succeeded()
    };
    assert_pdb_named(&with(format!("nowhere;SRV*mine*{}", store.url)));
    assert_pdb_named(&with(format!("cache*shared;srv*{}", store.url)));
    assert_eq!([files_in(&desk, "mine"), files_in(&desk, "shared")], [[&*key]; 2]);
    assert_pdb_named(&with("srv*store".into()));

    // A damaged file in a cache is fetched again.
    desk.write(&format!("mine/{key}"), "damaged");
    assert_pdb_named(&with(format!("srv*mine*{}", store.url)));

    let cabinet = desk.path(&format!("packed/{}_", &key[..key.len() - 1]));
    desk.tool("gcab", ["-czn".as_ref(), &*cabinet, Path::new("build/shop.pdb")]);
    assert_pdb_named(&with(format!("srv*unpacked*{}", Store::serve(desk.path("packed"), &[]).url)));
    assert_pdb_named(&desk.symbolize("--symbols packed"));
}

#[test]
fn the_windows_command_downloads_too() {
    let desk = Desk::new();
    let key = stock(&desk);
    let path = format!("srv*mine*{}", Store::serve(desk.path("store"), &[]).url);
    let mut command = desk.prepare(product::cli(Target::WINDOWS_64));
    assert_pdb_named(
        &command.args(["symbolize", "--json", "report.json"]).env("_NT_SYMBOL_PATH", path).finish(),
    );
    assert_eq!(files_in(&desk, "mine"), [key]);
}

#[test]
fn a_crash_report_asks_no_server_unless_told_to() {
    let desk = Desk::new();
    let store = Store::serve(desk.path("empty"), &[]);
    let run = |words| {
        desk.cli(words)
            .arg(&shop(&[]).path)
            .env("DEBUGINFOD_URLS", &store.url)
            .finish()
            .text_report()
    };
    run("run --");
    assert_eq!(store.request_count(), 0);
    run("run --symbols . --");
    assert!(store.requests.lock().unwrap()[0].starts_with("GET /buildid/"));
}

#[test]
fn debuginfod_gives_names_and_the_code_that_a_core_lacks() {
    let (desk, program) = (Desk::new(), shop(&[]));
    let copy = desk.copy(&program.path, "customer/shop");
    desk.write_core(&copy, "core");
    let id = Binary::of(&copy).module["code_id"].as_str().unwrap().to_owned();
    desk.crash(&program.path);
    desk.copy(&program.path, "served/shop");
    desk.tool(
        "objcopy",
        ["--only-keep-debug".as_ref(), &*program.twin, &desk.path("served/shop.debug")],
    );

    // It cannot be told to choose a port, so one is borrowed and given back.
    let address = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap();
    let options = ["-F", "-d", ":memory:", "-c", "1", "-p", &address.port().to_string(), "served"];
    let server = desk.prepare(Command::new("debuginfod")).args(options).start();
    let has = |kind| {
        let mut stream = TcpStream::connect(address).ok()?;
        write!(stream, "GET /buildid/{id}/{kind} HTTP/1.0\r\n\r\n").ok()?;
        BufReader::new(stream).lines().next()?.ok()?.contains(" 200 ").then_some(())
    };
    wait_until(&format!("the scan of {server:?}"), || has("debuginfo").and(has("executable")));
    let url = format!("http://{address}");

    assert_shop_named(
        &desk.cli("symbolize --json report.json").env("DEBUGINFOD_URLS", &url).finish(),
    );
    assert_eq!(files_in(&desk, "cache"), [format!("buildid/{id}/debuginfo")]);
    let without = desk.cli("dump --json core").finish().json_report();
    assert_ne!(
        without.frames(0).get(1).map(|caller| &*caller.method),
        Some("table"),
        "{without:?}"
    );
    let with = desk.cli(&format!("dump --json core --binaries {url} --symbols {url}")).finish();
    assert_eq!(with.json_report().frames(0)[1].method, "table");
    assert_shop_named(&with);
}
