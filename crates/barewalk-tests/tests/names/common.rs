use std::{
    ffi::OsStr,
    fs,
    path::{Path, PathBuf},
    process::Command,
};

use barewalk_tests::{
    Build, Launch, Outcome, Program, Target, TempDir, Value, product, scratch, workspace,
};

use crate::oracle::places;

/// A scratch folder in which the command runs, with no symbol source but those that a test gives.
pub(crate) struct Desk(TempDir);

impl Desk {
    pub(crate) fn new() -> Self {
        Self(scratch())
    }

    /// A path on the desk, whose folder then exists.
    pub(crate) fn path(&self, name: &str) -> PathBuf {
        let path = self.0.path().join(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        path
    }

    pub(crate) fn write(&self, name: &str, content: impl AsRef<[u8]>) -> PathBuf {
        fs::write(self.path(name), content).unwrap();
        self.path(name)
    }

    pub(crate) fn copy(&self, file: &Path, name: &str) -> PathBuf {
        // A copy by this process could still be open in a child that another test is starting,
        // and could then not be run.
        self.tool("cp", [file, &self.path(name)]);
        self.path(name)
    }

    pub(crate) fn tool(
        &self,
        name: &str,
        arguments: impl IntoIterator<Item = impl AsRef<OsStr>>,
    ) -> String {
        product::output_of(Command::new(name).args(arguments).current_dir(self.0.path()))
    }

    pub(crate) fn prepare(&self, mut command: Command) -> Command {
        for name in ["DEBUGINFOD_URLS", "_NT_SYMBOL_PATH", "_NT_ALT_SYMBOL_PATH", "NO_COLOR"] {
            command.env_remove(name);
        }
        command.current_dir(self.0.path()).env("BAREWALK_CACHE_DIR", "cache").env("NO_PROXY", "*");
        command
    }

    pub(crate) fn cli(&self, words: &str) -> Command {
        let mut command = self.prepare(product::cli(Target::HOST));
        command.args(words.split_whitespace());
        command
    }

    /// Runs a program that crashes, saves its JSON report as `report.json`, and removes it.
    pub(crate) fn crash(&self, program: &Path) -> Value {
        let copy = self.copy(program, "customer/shop");
        let report = self.cli("run --json --").arg(&copy).finish().json_report().json;
        fs::remove_file(copy).unwrap();
        self.write("report.json", report.to_string());
        report
    }

    /// Runs a program that crashes under gdb, and saves its core.
    pub(crate) fn write_core(&self, program: &Path, name: &str) {
        let mut gdb = self.prepare(Command::new("gdb"));
        gdb.args(["-q", "-nx", "-batch", "-ex", "run", "-ex", &format!("gcore {name}")]);
        gdb.arg(program).finish().succeeded();
    }

    /// `symbolize --json report.json` with more arguments.
    pub(crate) fn symbolize(&self, words: &str) -> Outcome {
        self.cli(&format!("symbolize --json report.json {words}")).finish().succeeded()
    }
}

pub(crate) fn shop(flags: &[&str]) -> Program {
    Build::new("names/shop.cpp").target(Target::HOST).flags(flags.iter().copied()).build()
}

pub(crate) fn shop_source() -> PathBuf {
    workspace().join("crates/barewalk-tests/programs/names/shop.cpp")
}

/// The number of the line of `shop.cpp` that ends in `// WORD`.
pub(crate) fn line_of(word: &str) -> usize {
    let source = fs::read_to_string(shop_source()).unwrap();
    source.lines().position(|line| line.ends_with(&format!("// {word}"))).unwrap() + 1
}

/// The places of the first `frames` frames, innermost first.
pub(crate) fn top(outcome: &Outcome, frames: usize) -> Vec<String> {
    outcome.json_report().threads()[0]["frames"]
        .as_array()
        .unwrap()
        .iter()
        .take(frames)
        .flat_map(places)
        .collect()
}

/// Asserts that a crash of `shop.cpp` has all its names and lines.
#[track_caller]
pub(crate) fn assert_shop_named(outcome: &Outcome) {
    let wanted = [
        ("shop::Cart::peek() const", "fault"),
        ("shop::Cart::add(int)", "inlined"),
        ("checkout", "call"),
    ];
    let wanted = wanted.map(|(function, word)| {
        format!("{function} {}:{}", shop_source().display(), line_of(word))
    });
    assert_eq!(top(outcome, 2), wanted, "{}", outcome.stderr);
}

#[track_caller]
pub(crate) fn assert_unnamed(outcome: &Outcome) {
    assert_eq!(top(outcome, 1), [" :0"], "{}", outcome.stderr);
}

/// Builds `shop.cpp` as MSVC would, as `DIR/shop.exe` and `DIR/shop.pdb`. Returns the offset of
/// `shop::Cart::add`.
pub(crate) fn shop_with_pdb(desk: &Desk, folder: &str, cpu: &str, flags: &[&str]) -> u64 {
    let [object, exe, map] = ["obj", "exe", "map"]
        .map(|end| desk.path(&format!("{folder}/shop.{end}")).display().to_string());
    let (target, source) =
        (format!("--target={cpu}-pc-windows-msvc"), shop_source().display().to_string());
    desk.tool("clang++-19", [&*target, "-O2", "-c", &source, "-o", &object].iter().chain(flags));
    let link = [
        &*object,
        "/debug",
        "/nodefaultlib",
        "/entry:main",
        "/subsystem:console",
        "/base:0x400000",
    ];
    desk.tool(
        "lld-link-19",
        link.into_iter().chain([&*format!("/out:{exe}"), &format!("/map:{map}")]),
    );
    let map = fs::read_to_string(map).unwrap();
    let line = map.lines().find(|line| line.contains("?add@Cart")).unwrap();
    barewalk_tests::hex(line.split_whitespace().nth(2).unwrap()) - 0x40_0000
}
