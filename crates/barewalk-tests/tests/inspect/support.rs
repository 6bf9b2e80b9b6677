use std::{
    ffi::OsStr,
    fs,
    path::{Path, PathBuf},
    process::Command,
};

use barewalk_tests::{
    Build, Launch, Outcome, Program, Report, Running, Target, hex, product, wait_until,
};

pub(crate) const NATIVE: [Target; 2] = [Target::LINUX_64, Target::LINUX_32];
pub(crate) const CRASHED: [&str; 3] = ["inner", "outer", "main"];
pub(crate) const PARKED: [&str; 2] = ["parked", "worker"];

pub(crate) fn barewalk(subcommand: &str) -> Command {
    let mut command = product::cli(Target::HOST);
    command.arg(subcommand);
    command
}

pub(crate) fn recipe(name: &str, target: Target) -> Build {
    let flags = if target.is_windows() { ["-ldbghelp"] } else { ["-pthread"] };
    Build::new(format!("inspect/{name}.c")).target(target).flags(flags)
}

pub(crate) fn program(name: &str) -> Program {
    recipe(name, Target::HOST).build()
}

pub(crate) fn dump_command(file: &Path, folders: &[&Path]) -> Command {
    let mut command = barewalk("dump");
    for folder in folders {
        command.arg("--binaries").arg(folder);
    }
    command.arg("--json").arg(file);
    command
}

pub(crate) fn dump(file: &Path, folders: &[&Path]) -> Report {
    dump_command(file, folders).finish().succeeded().json_report()
}

/// Asserts that a thread's stack is whole and proved, and has `functions` in this order.
#[track_caller]
pub(crate) fn assert_whole(report: &Report, thread: usize, program: &Program, functions: &[&str]) {
    let stack = report.stack(thread, &[program]);
    let known: Vec<_> = stack.iter().filter(|name| functions.contains(&name.as_str())).collect();
    assert_eq!(known, functions, "{stack:?} in {report:?}");
    assert_eq!(report.threads()[thread]["end"], "root", "{stack:?} in {report:?}");
    assert!(report.frames(thread).iter().all(|frame| !frame.guess), "{report:?}");
}

/// For `parked.c`.
#[track_caller]
pub(crate) fn assert_parked(report: &Report, program: &Program) {
    assert_eq!(report.threads().len(), 4, "{report:?}");
    assert_whole(report, 0, program, &CRASHED);
    (1..4).for_each(|thread| assert_whole(report, thread, program, &PARKED));
}

pub(crate) fn pcs(report: &Report, thread: usize) -> Vec<u64> {
    report.frames(thread).iter().map(|frame| frame.pc).collect()
}

/// Each thread's id and addresses, by id.
pub(crate) fn stacks(report: &Report) -> Vec<(u64, Vec<u64>)> {
    let threads = report.threads().iter().enumerate();
    let mut stacks: Vec<_> = threads
        .map(|(index, thread)| (thread["id"].as_u64().unwrap(), pcs(report, index)))
        .collect();
    stacks.sort();
    stacks
}

/// The same, as elfutils sees them.
pub(crate) fn eu_stack<S: AsRef<OsStr>>(arguments: &[S]) -> Vec<(u64, Vec<u64>)> {
    let mut command = Command::new("eu-stack");
    let outcome = command.env_remove("DEBUGINFOD_URLS").arg("-q").args(arguments).finish();
    let mut stacks = Vec::<(u64, Vec<u64>)>::new();
    for line in outcome.stdout.lines() {
        match line.split_whitespace().collect::<Vec<_>>()[..] {
            ["TID", id] => stacks.push((id.trim_end_matches(':').parse().unwrap(), Vec::new())),
            [number, pc] if number.starts_with('#') => stacks.last_mut().unwrap().1.push(hex(pc)),
            _ => {}
        }
    }
    assert!(!stacks.is_empty(), "{outcome:?}");
    stacks.sort();
    stacks
}

pub(crate) fn gdb(commands: &[&str]) -> Command {
    let mut command = Command::new("gdb");
    command.env_remove("DEBUGINFOD_URLS").args(["-nx", "-batch"]);
    // Separate debug files take long to read, and change no real frame.
    command.args(["-iex", "set debug-file-directory /nonexistent"]);
    command.args(commands.iter().flat_map(|line| ["-ex", line]));
    command
}

/// Runs `inner` from a shell, after `preparation`.
pub(crate) fn after(preparation: &str, inner: &Command) -> Command {
    let mut shell = Command::new("sh");
    shell.arg("-c").arg(format!("{preparation} && exec \"$@\"")).arg("sh");
    shell.arg(inner.get_program()).args(inner.get_args());
    shell
}

/// Runs `inner` through a command such as `unshare`.
pub(crate) fn through(outer: &[&str], inner: &Command) -> Command {
    let mut command = Command::new(outer[0]);
    command.args(&outer[1..]).arg(inner.get_program()).args(inner.get_args());
    command
}

/// Crashes `parked.c` in `folder`, and returns the core that the kernel or QEMU wrote.
pub(crate) fn core_of(executable: &Path, target: Target, folder: &Path) -> PathBuf {
    let mut crash = target.command(executable);
    crash.arg("crash");
    core_by(crash, target, folder, "0x33")
}

/// Likewise for any command that crashes. `filter` says which mappings the kernel saves.
pub(crate) fn core_by(crash: Command, target: Target, folder: &Path, filter: &str) -> PathBuf {
    // The filter keeps the kernel's core of QEMU itself small.
    let filter = if target.is_emulated() { "0" } else { filter };
    let limits = "ulimit -c unlimited && export QEMU_STACK_SIZE=256k && ulimit -s 256";
    let preparation = format!("{limits} && echo {filter} >/proc/$$/coredump_filter");
    let place = folder.join("cores");
    fs::create_dir(&place).unwrap();
    let running = after(&preparation, &crash).current_dir(&place).start();
    let pid = running.child.id().to_string();
    running.finish();
    let files = fs::read_dir(&place).unwrap().map(|entry| entry.unwrap().path());
    let is_qemus =
        |file: &PathBuf| file.file_name().unwrap().to_string_lossy().starts_with("qemu_");
    let found = files.into_iter().find(|file| is_qemus(file) == target.is_emulated());
    found.unwrap_or_else(|| core_from_systemd(&pid, &place.join("core")))
}

fn core_from_systemd(pid: &str, to: &Path) -> PathBuf {
    wait_until("a core; kernel.core_pattern must be a plain name, or systemd's handler", || {
        let fetched = Command::new("coredumpctl").args(["dump", pid, "-o"]).arg(to).output();
        let fetched = fetched.expect("kernel.core_pattern sends cores out of reach");
        fetched.status.success().then(|| to.to_owned())
    })
}

/// Crashes `self_dump.c` under Wine, and returns its minidump.
pub(crate) fn minidump_of(program: &Program, contents: &str, folder: &Path) -> PathBuf {
    let file = folder.join("crash.dmp");
    program.command().arg(program.target.path(&file)).arg(contents).finish().succeeded();
    file
}

/// Where Wine's own libraries are.
pub(crate) fn wine_libraries(target: Target) -> &'static Path {
    Path::new(match target {
        Target::WINDOWS_32 => "/usr/lib/i386-linux-gnu/wine/i386-windows",
        _ => "/usr/lib/x86_64-linux-gnu/wine/x86_64-windows",
    })
}

/// Starts a program, and waits until it has said "ready".
pub(crate) fn started(command: &mut Command) -> Running {
    let running = command.start();
    running.wait_for_line("ready");
    running
}

pub(crate) fn status_field(tid: u32, name: &str) -> String {
    let status = fs::read_to_string(format!("/proc/{tid}/status")).unwrap_or_default();
    let value = status.lines().find_map(|line| line.strip_prefix(name)?.strip_prefix(":\t"));
    value.unwrap_or_default().to_owned()
}

/// Waits until every thread's state has this letter.
pub(crate) fn await_state(pid: u32, letter: char) {
    wait_until(&format!("state {letter} of process {pid}"), || {
        let tasks = fs::read_dir(format!("/proc/{pid}/task")).unwrap();
        let mut tids =
            tasks.map(|task| task.unwrap().file_name().to_str().unwrap().parse().unwrap());
        tids.all(|tid| status_field(tid, "State").starts_with(letter)).then_some(())
    });
}

pub(crate) fn send(running: &Running, signal: i32) {
    // SAFETY: the child has not been waited for, so the id is still its own.
    assert_eq!(unsafe { libc::kill(running.child.id() as i32, signal) }, 0);
}

#[track_caller]
pub(crate) fn assert_fails(outcome: &Outcome, status: i32, cause: &str) {
    assert_eq!(outcome.status.code(), Some(status), "{outcome:?}");
    assert!(outcome.stderr.contains(cause), "no {cause:?} in {outcome:?}");
}

pub(crate) fn warnings(report: &Report) -> String {
    report.json["warnings"].to_string()
}
