//! The manual's examples, run as they are written wherever that can be done.

use std::{
    env, fs,
    io::{BufRead, BufReader, Write},
    net::TcpListener,
    path::{Path, PathBuf},
    thread,
};

use barewalk_tests::{Build, Launch, Outcome, Target, TextReport, product::output_of, workspace};

use crate::{crates::PACKAGES, pages, prefix::PREFIX, support::*};

/// Each page, with a part of each of its command lines, in order. The tests below run them, but
/// for the commands that run tests, and three that make what other tests here use.
const COMMAND_LINES: [(&str, &[&str]); 7] = [
    (
        "README.md",
        &[
            "--path",
            "scripts/install",
            "scripts/demo",
            "demo windows",
            "cargo test",
            "scripts/test",
        ],
    ),
    ("docs/install.md", &["--git", "completions", "man-pages", "DESTDIR=", "scripts/release"]),
    ("docs/rust.md", &[]),
    ("docs/c.md", &["export", "barewalk-static", "-rpath", "cmake -B", "LD_PRELOAD="]),
    ("docs/command-line.md", &["barewalk run", "barewalk pid", "barewalk dump"]),
    ("docs/symbols.md", &["mail.txt", "journalctl", "barewalk triage", "cargo bench"]),
    ("docs/report-format.md", &[]),
];

#[test]
fn no_example_lacks_a_test() {
    for (page, tested) in COMMAND_LINES {
        let lines = pages::command_lines(page);
        let are_tested = lines.iter().zip(tested).all(|(line, words)| line.contains(words));
        assert!(are_tested && lines.len() == tested.len(), "{page}: {lines:#?}");

        let mut others: Vec<_> = pages::blocks(page).into_iter().map(|block| block.0).collect();
        // Doctests run the Rust, and linux_handler/docs.rs the C.
        let all_run = [("docs/rust.md", "rust"), ("docs/c.md", "c"), (page, "sh")];
        others.retain(|language| !all_run.contains(&(page, language)));
        let tested: &[&str] = match page {
            "README.md" | "docs/report-format.md" => &["text"],
            "docs/rust.md" => &["toml"],
            "docs/c.md" => &["cmake"],
            _ => &[],
        };
        assert_eq!(others, tested, "{page}");
    }
}

#[test]
fn links_lead_to_files_and_headings() {
    let docs = files_in(&workspace().join("docs")).into_iter().map(|name| format!("docs/{name}"));
    for page in docs.filter(|name| name.ends_with(".md")).chain(["README.md".into()]) {
        let text = read(&page);
        let links = text.split("](").skip(1).map(|rest| rest.split(')').next().unwrap());
        for link in links.filter(|link| !link.contains("://")) {
            let (file, anchor) = link.split_once('#').unwrap_or((link, ""));
            let here = workspace().join(&page);
            let there = if file.is_empty() { here } else { here.parent().unwrap().join(file) };
            assert!(there.exists(), "{page}: {link}");
            let is_wanted = |line: &str| {
                let heading = line.split_once("# ").map_or("", |(_, heading)| heading);
                let plain =
                    heading.replace(|c: char| !c.is_alphanumeric() && !" -_".contains(c), "");
                plain.to_lowercase().replace(' ', "-") == anchor
            };
            assert!(anchor.is_empty() || read(there).lines().any(is_wanted), "{page}: {link}");
        }
    }
}

/// A user's home and working folder, with barewalk installed in `~/.local`.
struct Home {
    page: &'static str,
    folder: PathBuf,
}

impl Home {
    fn new(page: &'static str) -> Self {
        let folder = empty_folder(&page.replace('/', "-"));
        output_of(tool("cp", &folder).arg("-Rs").arg(&*PREFIX).arg(".local"));
        Self { page, folder }
    }

    fn line(&self, words: &str) -> String {
        pages::command_line(self.page, words)
    }

    fn run(&self, script: &str) -> Outcome {
        let path = format!("{}/bin:/usr/bin:{}", PREFIX.display(), env::var("PATH").unwrap());
        let mut shell = shell(script, &self.folder);
        shell.env("HOME", &self.folder).env("PATH", path).env("NO_PROXY", "*");
        shell.env_remove("XDG_CACHE_HOME").finish()
    }

    /// Runs the page's command line that holds `words`.
    fn follow(&self, words: &str) -> Outcome {
        self.run(&self.line(words))
    }

    fn copy(&self, file: &Path, name: &str) {
        output_of(tool("install", &self.folder).arg("-D").arg(file).arg(name));
    }

    /// Crashes a stripped `server`, which is then gone, and puts its twin in `symbols`.
    fn crash_and_save_in(&self, reports: &str) -> Outcome {
        let program = divide(Target::HOST);
        self.copy(&program.path, "server");
        self.copy(&program.twin, "symbols/server.debug");
        let crash = self.run(&format!("barewalk run --report-dir {reports} --minidump ./server"));
        fs::remove_file(self.folder.join("server")).unwrap();
        crash
    }
}

#[track_caller]
fn assert_prints(outcome: Outcome, wanted: &str, times: usize) {
    assert_eq!(outcome.stdout.matches(wanted).count(), times, "{outcome:?}");
    outcome.succeeded();
}

#[test]
fn the_readme_installs_the_command() {
    let root = empty_folder("readme");
    let cargo =
        pages::command_line("README.md", "--path") + " --debug --offline --root \"$0\"/cargo";
    let script = pages::command_line("README.md", "scripts/install")
        .replace(" ~/", " --command-profile dev \"$0\"/");
    for (line, prefix) in [(cargo, "cargo"), (script, ".local")] {
        output_of(share_dependencies(shell(&line, workspace()).arg(&root), &root.join("target")));
        assert_command_works(Target::HOST, &root.join(prefix).join("bin/barewalk"));
    }
}

#[test]
fn the_demos_show_a_report_like_the_readmes() {
    let demo = |words, target| {
        // Built here, where no time limit applies.
        barewalk_tests::product::cli(target);
        shell(&pages::command_line("README.md", words), workspace()).finish().succeeded()
    };
    let modules = |report: &TextReport| -> Vec<String> {
        let paths = report.rows.iter().map(|row| &row.place.as_ref().unwrap().0);
        paths.map(|path| path.rsplit(['/', '\\']).next().unwrap().into()).take(4).collect()
    };
    let sample = &TextReport::all_in(&pages::block("README.md", "text"))[0];
    let linux = demo("scripts/demo", Target::HOST).text_report();
    assert_eq!((&linux.headline, modules(&linux)), (&sample.headline, modules(sample)));

    let windows = demo("demo windows", Target::WINDOWS_32).text_report();
    assert_eq!(windows.headline, "Exception code: [c0000094] integer divide by zero");
    assert_eq!(modules(&windows)[..3], ["divide.exe"; 3]);
}

#[test]
fn the_demo_of_the_loop_ends_with_a_named_bug() {
    let outcome = shell("scripts/demo loop", workspace()).finish().succeeded();
    assert!(
        outcome.stdout.contains("3 reports (100.0%) from 2 installations  SIGFPE in "),
        "{outcome:?}"
    );
    assert!(outcome.stdout.contains("divide.c:"), "{outcome:?}");
}

#[test]
fn the_sending_program_builds_and_runs() {
    let home = Home::new("docs/delivery.md");
    let source = pages::block(home.page, "c").replace("crashes.example.org", "127.0.0.1:1");
    fs::write(home.folder.join("app.c"), source).unwrap();
    let places =
        "export PKG_CONFIG_PATH=\"$0/lib/pkgconfig\" LD_LIBRARY_PATH=\"$0/lib\"; mkdir -p symbols";
    let [build, strip] = ["cc ", "strip "].map(|words| pages::command_line(home.page, words));
    shell(&format!("{places} && {build} && {strip} && ./app"), &home.folder)
        .arg(&*PREFIX)
        .finish()
        .succeeded();
    assert!(home.folder.join("crashes").is_dir());
}

#[test]
fn the_command_writes_its_own_help() {
    let home = Home::new("docs/install.md");
    fs::remove_dir_all(home.folder.join(".local")).unwrap();
    for (words, file) in [
        ("completions", "share/bash-completion/completions/barewalk"),
        ("man-pages", "share/man/man1/barewalk-run.1"),
    ] {
        home.follow(words).succeeded();
        assert_eq!(read(home.folder.join(".local").join(file)), read(PREFIX.join(file)));
    }
}

#[test]
fn c_programs_build_and_report() {
    let home = Home::new("docs/c.md");
    fs::write(home.folder.join("app.c"), pages::block(home.page, "c")).unwrap();
    fs::write(home.folder.join("CMakeLists.txt"), pages::block(home.page, "cmake")).unwrap();
    let mut lines = Vec::from(["barewalk-static", "-rpath", "cmake -B"].map(|w| home.line(w)));
    for example in ["crash.c", "uncaught.cpp"] {
        let installed = PREFIX.join("share/doc/barewalk/examples").join(example);
        home.copy(&installed, example);
        let text = read(installed);
        let comment = text.lines().find(|line| line.contains("pkg-config")).unwrap();
        lines.push(comment.trim_start_matches([' ', '*', '/']).into());
    }
    home.copy(&divide(Target::HOST).path, "server");
    lines.push(home.line("LD_PRELOAD="));
    for line in &lines {
        let outcome = home.run(&format!("{}\n{line}", home.line("export")));
        assert!(outcome.text_report().rows.len() >= 3, "{outcome:?}");
    }
    // The C++ example alone has no report folder.
    assert_eq!(
        barewalk_tests::Report::all_in_folder(&home.folder.join("crashes")).len(),
        lines.len() - 1
    );
}

#[test]
fn run_pid_and_dump_show_stacks() {
    let home = Home::new("docs/command-line.md");
    assert!(home.follow("barewalk run").text_report().headline.contains("SIGABRT"));

    let server = Build::new(source("waits.c")).target(Target::HOST).build();
    let running = Target::HOST.command(&server.twin).start();
    fs::write(home.folder.join("server.pid"), running.wait_for_line("pid ")).unwrap();
    assert_prints(home.follow("barewalk pid"), " main at ", 1);

    home.crash_and_save_in("crashes");
    home.copy(&divide(Target::HOST).path, "build/bin/server");
    assert_prints(home.follow("barewalk dump"), "Signal: SIGFPE", 1);
}

/// A debuginfod on the loopback that has one file.
fn serve(build_id: &str, file: Vec<u8>) -> String {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("http://{}", listener.local_addr().unwrap());
    let wanted = format!("GET /buildid/{build_id}/debuginfo ");
    thread::spawn(move || {
        for mut stream in listener.incoming().flatten() {
            let lines = BufReader::new(&stream).lines().map_while(Result::ok);
            let request: String = lines.take_while(|line| !line.is_empty()).collect();
            let (status, body) = match request.starts_with(&wanted) {
                true => ("200 OK", &file[..]),
                false => ("404 Not Found", &[][..]),
            };
            let length = body.len();
            let head = format!(
                "HTTP/1.1 {status}\r\nConnection: close\r\nContent-Length: {length}\r\n\r\n"
            );
            _ = stream.write_all(&[head.as_bytes(), body].concat());
        }
    });
    url
}

#[test]
fn symbolize_and_triage_give_names() {
    let home = Home::new("docs/symbols.md");
    let text = home.crash_and_save_in("reports").stderr;
    fs::write(home.folder.join("mail.txt"), format!("It crashed:\n\n{text}")).unwrap();
    home.run("cp reports/*.json crash.json").succeeded();
    assert_prints(home.follow("mail.txt"), " print_summary", 2);

    let build_id = text.split("/server  code_id=").nth(1).unwrap().split([' ', '\n']).next();
    let url = serve(build_id.unwrap(), fs::read(divide(Target::HOST).twin).unwrap());
    let line = home.line("journalctl");
    let (before, _) = line.split_once("https://").unwrap();
    let journal = "journalctl() { sed 's/^/Jan 31 23:59:59 host app[7]: /' mail.txt; }";
    assert_prints(home.run(&format!("{journal}\n{before}{url}")), " print_summary", 1);

    assert!(home.follow("barewalk triage").succeeded().stdout.contains("print_summary"));
    assert!(read(home.folder.join("crashes.html")).contains("print_summary"));
}

/// It takes minutes, so it is only looked up.
#[test]
fn the_benchmark_of_names_exists() {
    let line = pages::command_line("docs/symbols.md", "cargo bench");
    let after = |option| line.split(' ').skip_while(|word| *word != option).nth(1).unwrap();
    let package = PACKAGES.iter().find(|package| package["name"] == after("-p")).unwrap();
    let mut targets = package["targets"].as_array().unwrap().iter();
    assert!(
        targets.any(|target| target["kind"][0] == "bench" && target["name"] == after("--bench"))
    );
}

#[test]
fn the_text_report_is_what_barewalk_writes() {
    let home = Home::new("docs/report-format.md");
    let sample = pages::block(home.page, "text");
    fs::write(home.folder.join("sample"), &sample).unwrap();
    assert_eq!(home.run("barewalk symbolize --raw sample").succeeded().stdout, sample);
}
