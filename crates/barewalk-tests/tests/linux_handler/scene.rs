//! Runs a program in one of the ways that barewalk can watch it, and checks what it reported.

use std::os::unix::process::ExitStatusExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use barewalk_tests::{Launch, Outcome, Program, Report, Target, TempDir, product, scratch};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Mode {
    /// The program as it is, with whatever it links.
    Direct,
    Preloaded,
    Run,
}

impl Mode {
    /// Those for a program that does not link barewalk. QEMU has no ptrace.
    pub(crate) fn from_outside() -> &'static [Self] {
        if Target::chosen().is_emulated() {
            &[Self::Preloaded]
        } else {
            &[Self::Preloaded, Self::Run]
        }
    }
}

/// A working folder, with a report folder in it.
pub(crate) struct Scene {
    pub(crate) folder: TempDir,
}

impl Scene {
    pub(crate) fn new() -> Self {
        Self { folder: scratch() }
    }

    pub(crate) fn reports(&self) -> PathBuf {
        self.folder.path().join("re pörts")
    }

    pub(crate) fn command(&self, mode: Mode, program: &Path) -> Command {
        let target = Target::chosen();
        let mut command = target.command(program);
        match mode {
            Mode::Direct => {}
            Mode::Preloaded => target.preload(&mut command, &product::preload_library(target)),
            Mode::Run => {
                command = product::cli(if target.is_musl() { target } else { Target::HOST });
                command
                    .args(["run", "--raw", "--report-dir"])
                    .arg(self.reports())
                    .arg("--")
                    .arg(program);
            }
        }
        if mode != Mode::Run {
            command.env("BAREWALK_REPORT_DIR", self.reports());
        }
        command.current_dir(&self.folder);
        command
    }

    pub(crate) fn run(&self, program: &Program, case: &str) -> Outcome {
        self.command(Mode::Direct, &program.path).arg(case).finish()
    }

    /// The only report, which must be both in a file and, whole, on standard error.
    #[track_caller]
    pub(crate) fn report(&self, outcome: &Outcome) -> Report {
        let text = outcome.text_report();
        assert_eq!(outcome.stderr.matches("End of barewalk report").count(), 1, "{outcome:?}");
        let mut reports = Report::all_in_folder(&self.reports());
        assert_eq!(reports.len(), 1, "{outcome:?}");
        let report = reports.remove(0);
        let frames = report.frames(0);
        let ends = [text.rows.first(), text.rows.last()].map(|row| row.map(|row| row.address));
        assert_eq!(
            ends,
            [frames.first(), frames.last()].map(|frame| frame.map(|f| f.pc)),
            "{outcome:?}"
        );
        report
    }

    #[track_caller]
    pub(crate) fn assert_silent(&self, outcome: &Outcome) {
        assert!(
            !outcome.stderr.contains("Signal:") && files_in(&self.reports()).is_empty(),
            "{outcome:?}"
        );
    }
}

/// In the order of their names, and without the folders.
pub(crate) fn files_in(folder: &Path) -> Vec<PathBuf> {
    let entries = folder.read_dir().into_iter().flatten().map(|entry| entry.unwrap().path());
    let mut files =
        Vec::from_iter(entries.filter(|path| path.is_file() && !path.ends_with(".installation")));
    files.sort();
    files
}

/// The exit code or the signal, without whether a core was dumped.
pub(crate) fn ending(outcome: &Outcome) -> (Option<i32>, Option<i32>) {
    (outcome.status.code(), outcome.status.signal())
}

/// A thread's functions by the twins' symbols. `system` stands for any run of frames in the
/// system's libraries, which have no twin, `recurse` for any depth of it, and `~` marks a guess.
pub(crate) fn outline(report: &Report, thread: usize, programs: &[&Program]) -> String {
    const SYSTEM: [&str; 7] =
        ["libc.so", "ld-", "libstdc++", "libgcc_s", "[vdso]", "linux-vdso", "linux-gate"];
    let frames = report.frames(thread);
    let mut names: Vec<String> = Vec::new();
    for (index, frame) in frames.iter().enumerate() {
        let mut name = frame.name(programs);
        // QEMU returns from signals through a page of its own.
        let ends_signal = frames.get(index + 1).is_some_and(|next| next.method == "signal");
        if SYSTEM.iter().any(|library| name.starts_with(library)) || (ends_signal && name == "?") {
            name = "system".into();
        }
        name += if frame.guess { "~" } else { "" };
        if !(names.last() == Some(&name) && ["system", "recurse"].contains(&&*name)) {
            names.push(name);
        }
    }
    if report.threads()[thread]["end"] != "root" {
        names.push("...".into());
    }
    names.join(" ")
}

/// The index of the one thread that did not crash. QEMU has another of its own, with no frames.
#[track_caller]
pub(crate) fn other_thread(report: &Report) -> usize {
    let mut walked = (1..report.threads().len()).filter(|&at| !report.frames(at).is_empty());
    walked.next().filter(|_| walked.next().is_none()).unwrap_or_else(|| panic!("{report:?}"))
}

/// `wanted`, with what lies beyond `main`.
pub(crate) fn whole(wanted: &str) -> String {
    // musl's entry point for AArch64 goes on by a jump, and so leaves no frame.
    let first = if Target::chosen() == Target::MUSL_ARM_64 { "" } else { " _start" };
    if wanted.ends_with(" main") { format!("{wanted} system{first}") } else { wanted.into() }
}
