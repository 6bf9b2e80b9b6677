//! Running a program in each mode, and judging its stack.

use std::{process::Command, sync::LazyLock};

use barewalk_tests::{Build, Launch, Link, Outcome, Program, Report, Target, hex, product};

/// The frames from `main` down in a program's first thread.
pub(crate) const FROM_MAIN: &str = "main START";

const RUN: [&str; 3] = ["run", "--raw", "--"];

pub(crate) fn target() -> Target {
    let target = Target::chosen();
    assert!(target.is_windows(), "set BAREWALK_TEST_TARGET to a Windows target");
    target
}

pub(crate) fn is_64_bit() -> bool {
    target().arch == "x86_64"
}

pub(crate) fn source(name: &str) -> Build {
    Build::new(format!("windows/{name}")).target(target())
}

/// How barewalk comes to see a crash.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Mode {
    Without,
    Linked,
    Run,
    LinkedAndRun,
}

impl Mode {
    pub(crate) fn link(self) -> Link {
        if matches!(self, Self::Linked | Self::LinkedAndRun) { Link::Shared } else { Link::None }
    }

    /// Runs `program` with no launcher, which is twice as quick. Wine keeps a byte of its exit code.
    pub(crate) fn direct_command(self, program: &Program) -> Command {
        if matches!(self, Self::Without | Self::Linked) {
            return program.command();
        }
        let mut command = product::cli(target());
        command.args(RUN).arg(target().path(&program.path));
        command
    }

    /// Runs `program` under [`launcher`].
    pub(crate) fn command(self, program: &Program) -> Command {
        let mut command = launcher();
        if matches!(self, Self::Run | Self::LinkedAndRun) {
            command.arg(target().path(&product::cli_path(target()))).args(RUN);
        }
        command.arg(target().path(&program.path));
        command
    }
}

/// Runs its arguments, for [`exit_code`].
pub(crate) fn launcher() -> Command {
    static LAUNCH: LazyLock<Program> = LazyLock::new(|| source("launch.c").build());
    LAUNCH.command()
}

#[track_caller]
pub(crate) fn exit_code(outcome: &Outcome) -> u64 {
    let code = outcome.stdout.lines().find_map(|line| line.strip_prefix("exit code "));
    hex(code.unwrap_or_else(|| panic!("{outcome:?}")))
}

/// Runs the command with a report folder, and returns the reports that it leaves there.
pub(crate) fn finish_with_reports(command: &mut Command) -> (Outcome, Vec<Report>) {
    let folder = barewalk_tests::scratch();
    let outcome = command.env("BAREWALK_REPORT_DIR", target().path(folder.path())).finish();
    (outcome, Report::all_in_folder(folder.path()))
}

/// Replaces `START` and `DLL_START`, the frames below `main` and `DllMain`, `THREAD`, with which Wine
/// starts a thread, `CRT`, the C runtime, and `PROBE`, the function that touches a large frame.
pub(crate) fn spell_out(target: Target, pattern: &str) -> String {
    let is_64_bit = target.arch == "x86_64";
    let [start, dll_start, runtime, probe] = match (target.is_msvc(), is_64_bit) {
        (true, true) => ["mainCRTStartup", "_DllMainCRTStartup", "ucrtbase.dll", "__chkstk"],
        (true, false) => ["mainCRTStartup", "_DllMainCRTStartup", "ucrtbase.dll", "_chkstk"],
        // One or the other of MinGW's two entry points ends in a jump.
        (false, true) => [
            "__tmainCRTStartup mainCRTStartup",
            "__DllMainCRTStartup",
            "msvcrt.dll",
            "___chkstk_ms",
        ],
        (false, false) => [
            "__tmainCRTStartup",
            "__DllMainCRTStartup DllMainCRTStartup",
            "msvcrt.dll",
            "__chkstk_ms",
        ],
    };
    let thread =
        if is_64_bit { "kernel32.dll ntdll.dll" } else { "kernel32.dll ntdll.dll ntdll.dll" };
    let words = pattern.split(' ').map(|word| match word {
        "START" => format!("{start} {thread}"),
        "DLL_START" => dll_start.into(),
        "THREAD" => thread.into(),
        "CRT" | "CRT+" => word.replace("CRT", runtime),
        "PROBE" => probe.into(),
        _ => word.into(),
    });
    Vec::from_iter(words).join(" ")
}

/// Whether `names` are the words of `pattern`.
///
/// Wine's DLLs have no twins, so `name.dll+` stands for one or more frames in one.
pub(crate) fn matches(names: &[String], pattern: &str) -> bool {
    let mut rest = names;
    for word in spell_out(target(), pattern).split(' ') {
        let name = word.trim_end_matches('+');
        let run = rest.iter().take_while(|own| own.eq_ignore_ascii_case(name)).count();
        if run == 0 {
            return false;
        }
        rest = &rest[if name == word { 1 } else { run }..];
    }
    rest.is_empty()
}

/// What is wrong with a thread's stack, which should be whole, proved and as `pattern` says.
pub(crate) fn stack_error(
    report: &Report,
    thread: usize,
    programs: &[&Program],
    pattern: &str,
) -> Option<String> {
    let (names, frames) = (report.stack(thread, programs), report.frames(thread));
    let end = &report.threads()[thread]["end"];
    let is_right =
        matches(&names, pattern) && end == "root" && !frames.iter().any(|frame| frame.guess);
    let shown = names.iter().zip(&frames).map(|(name, frame)| {
        let mark = if frame.guess { "?" } else { "" };
        format!("{name}({:x} {}{mark})", frame.offset.unwrap_or(frame.pc), frame.method)
    });
    let mut shown: Vec<_> = shown.collect();
    shown.dedup();
    (!is_right).then(|| format!("wanted {pattern}\n   got {} and {end}", shown.join(" ")))
}

#[track_caller]
pub(crate) fn assert_stack(report: &Report, thread: usize, programs: &[&Program], pattern: &str) {
    if let Some(error) = stack_error(report, thread, programs, pattern) {
        panic!("{error}");
    }
}
