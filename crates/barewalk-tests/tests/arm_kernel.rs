//! What needs a real kernel, on Arm: `run`, `pid`, cores, seccomp, signed pointers and scalable vectors.
//!
//! A machine takes seconds to start, so each test runs one script there, and then reads what that left.

use std::{fs, path::PathBuf, process::Command};

use barewalk_tests::{
    Build, Launch, Link, Program, Report, Target, TempDir, product, scratch, workspace,
};

struct Job {
    target: Target,
    folder: TempDir,
    script: String,
}

impl Job {
    fn new(target: Target) -> Self {
        let folder = scratch();
        // The static command serves both C libraries.
        let command = if target.arch == "aarch64" { Target::MUSL_ARM_64 } else { target };
        let script = format!(
            "cd /tmp; out='{}'; barewalk='{}'; export STACK_KB=256\n",
            folder.path().display(),
            product::cli_path(command).display()
        );
        Self { target, folder, script }
    }

    /// Without tables, and on AArch64 with signed return addresses and marked branch targets.
    fn build(&self, source: &str) -> Build {
        let protection = (self.target.arch == "aarch64").then_some("-mbranch-protection=standard");
        Build::new(source).target(self.target).tables(false).flags(protection)
    }

    fn add(&mut self, line: String) {
        self.script += &(line + "\n");
    }

    fn run(&self) {
        fs::write(self.path("script"), &self.script).unwrap();
        let mut machine = Command::new(workspace().join("scripts/lib/arm-kernel"));
        product::output_of(machine.arg(product::target_dir()).arg(self.path("script")));
    }

    fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    fn text(&self, name: &str) -> String {
        fs::read_to_string(self.path(name)).unwrap_or_else(|_| panic!("no {name}: {}", self.script))
    }

    fn dumped(&self, name: &str, program: &Program) -> Report {
        let mut dump = product::cli(Target::HOST);
        dump.args(["dump", "--raw", "--json", "--binaries"]).arg(program.path.parent().unwrap());
        dump.arg("--binaries").arg(self.target.system_libraries()).arg(self.path(name));
        dump.finish().succeeded().json_report()
    }
}

/// The functions among `wanted` of a stack, which must be whole and proved.
#[track_caller]
fn assert_stack(report: &Report, thread: usize, program: &Program, wanted: &str) {
    let wanted = Vec::from_iter(wanted.split(' '));
    let mut stack = report.stack(thread, &[program]);
    stack.retain(|name| wanted.contains(&name.as_str()));
    stack.dedup();
    assert_eq!(stack, wanted, "{report:?}");
    assert_eq!(report.threads()[thread]["end"], "root", "{report:?}");
    assert!(report.frames(thread).iter().all(|frame| !frame.guess), "{report:?}");
}

fn crashes_end_as_they_do_alone_with_one_exact_report(target: Target) {
    const CASES: [(&str, &str, &str); 12] = [
        ("bad_write", "SIGSEGV", "crash bad_write main"),
        ("null_call", "SIGSEGV", "null_call main"),
        ("asserting", "SIGABRT", "asserting main"),
        ("illegal", "SIGILL", "illegal main"),
        ("breakpoint", "SIGTRAP", "breakpoint main"),
        ("misaligned", "SIGBUS", "misaligned main"),
        ("forbidden_call", "SIGSYS", "forbidden_call main"),
        ("in_signal_handler", "SIGSEGV", "crash on_user_signal in_signal_handler main"),
        ("overflow_in_thread", "SIGSEGV", "recurse overflowing"),
        ("loader_held_by_other", "SIGSEGV", "crash loader_held_by_other main"),
        ("bad_write sandboxed", "SIGSEGV", "crash bad_write main"),
        ("bad_write gives_up", "SIGSEGV", "crash bad_write main"),
    ];
    let mut job = Job::new(target);
    let recipe = job.build("linux/crash.c");
    let (plain, linked) = (recipe.build(), recipe.link(Link::Shared).build());
    let preload = format!("LD_PRELOAD='{}'", product::preload_library(target).display());
    let ways = [
        ("alone", "", &plain),
        ("linked", "", &linked),
        ("preloaded", &preload, &plain),
        ("run", r#""$barewalk" run --raw --report-dir "$place" --"#, &plain),
    ];
    for (index, (case, ..)) in CASES.iter().enumerate() {
        for (way, before, program) in ways {
            job.add(format!(
                r#"place="$out/{way}{index}"; BAREWALK_REPORT_DIR="$place" {before} '{}' {case} 2>"$place.log"; echo $? >"$place.status""#,
                program.path.display()
            ));
        }
    }
    job.run();
    for (index, (case, signal, stack)) in CASES.into_iter().enumerate() {
        for (way, _, program) in &ways[1..] {
            let [status, log] = ["status", "log"].map(|it| job.text(&format!("{way}{index}.{it}")));
            assert_eq!(status, job.text(&format!("alone{index}.status")), "{way} {case}: {log}");
            assert_eq!(log.matches("End of barewalk report").count(), 1, "{way} {case}: {log}");
            let report = Report::only_in_folder(&job.path(&format!("{way}{index}")));
            assert_eq!(report.json["crash"]["name"], signal, "{way} {case}: {log}");
            assert_stack(&report, 0, program, stack);
        }
    }
}

fn live_processes_and_cores_show_every_thread(target: Target) {
    let mut job = Job::new(target);
    let (parked, wide) =
        (job.build("inspect/parked.c").build(), product::cli_path(Target::MUSL_ARM_64));
    let (path, wide) = (parked.path.display(), wide.display());
    job.add(format!(
        r#"mkfifo input; '{path}' <input >said & pid=$!; exec 3>input
        until grep -q ready said; do sleep 0.1; done
        "$barewalk" pid --raw --json $pid >"$out/own.json"; '{wide}' pid --raw --json $pid >"$out/wide.json"
        exec 3>&-; wait $pid; echo $? >"$out/status"
        ulimit -c unlimited; '{path}' crash; cp core* "$out/core""#
    ));
    job.run();
    assert_eq!(job.text("status"), "0\n");
    let core = job.dumped("core", &parked);
    assert_eq!(core.json["cause"]["kind"], "null-dereference", "{core:?}");
    for report in
        [Report::parse(&job.text("own.json")), Report::parse(&job.text("wide.json")), core]
    {
        assert_eq!((&report.json["arch"], report.threads().len()), (&target.arch.into(), 4));
        assert_stack(&report, 0, &parked, "inner outer main");
        (1..4).for_each(|thread| assert_stack(&report, thread, &parked, "parked worker"));
    }
}

macro_rules! on_each {
    ($($name:ident: $target:ident,)*) => {$(
        mod $name {
            #[test]
            fn crashes() {
                super::crashes_end_as_they_do_alone_with_one_exact_report(super::Target::$target);
            }

            #[test]
            fn processes_and_cores() {
                super::live_processes_and_cores_show_every_thread(super::Target::$target);
            }
        }
    )*};
}

on_each! {
    aarch64: LINUX_ARM_64,
    arm: LINUX_ARM_32,
    aarch64_musl: MUSL_ARM_64,
}

#[test]
fn return_addresses_are_really_signed_and_reported_without_it() {
    let mut job = Job::new(Target::LINUX_ARM_64);
    let program = job.build("linux/signed.c").link(Link::Shared).build();
    job.add(format!(
        r#"BAREWALK_REPORT_DIR="$out" '{}' >"$out/said"; true"#,
        program.path.display()
    ));
    job.run();
    let report = Report::only_in_folder(job.folder.path());
    assert_stack(&report, 0, &program, "crash inner outer main");
    let callers = Vec::from_iter(report.frames(0)[2..].iter().map(|it| format!(" {:#x}", it.pc)));
    assert_eq!(job.text("said"), format!("signed{}\n", callers.concat()));
}

#[test]
fn frames_of_scalable_vectors_are_exact_at_each_length() {
    const LENGTHS: [u32; 3] = [16, 32, 64];
    let mut job = Job::new(Target::LINUX_ARM_64);
    let recipe = job.build("linux/scalable.c").flags(["-march=armv8.2-a+sve"]);
    let programs = [true, false].map(|tables| recipe.clone().tables(tables).build());
    let cases = || LENGTHS.into_iter().flat_map(|bytes| [0, 1].map(|index| (bytes, index)));
    for (bytes, index) in cases() {
        job.add(format!(
            r#"LD_PRELOAD='{}' BAREWALK_REPORT_DIR="$out/{bytes}-{index}" '{}' {bytes}; true"#,
            product::preload_library(job.target).display(),
            programs[index].path.display()
        ));
    }
    job.run();
    for (bytes, index) in cases() {
        let report = Report::only_in_folder(&job.path(&format!("{bytes}-{index}")));
        assert_stack(&report, 0, &programs[index], "crash use scalable main");
    }
}
