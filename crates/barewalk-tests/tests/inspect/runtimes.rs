//! Stacks that a language's runtime has made: fibers, goroutines and generated code.

use std::{
    collections::BTreeMap,
    fs::File,
    os::unix::fs::FileExt,
    path::{Path, PathBuf},
    process::Command,
};

use barewalk_tests::{
    Build, Frame, Launch, Link, Report, Running, Target, hex, product::output_of, scratch,
    wait_until,
};

use crate::support::*;

const DEPTH: usize = 40;

fn source(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("programs/runtimes").join(name)
}

fn crash_of(program: &Path) -> Report {
    let mut run = barewalk("run");
    run.args(["--json", "--"]).arg(program).env("GOTRACEBACK", "crash");
    run.finish().json_report()
}

/// Stops the whole process meanwhile, since a thread may have frames on two stacks.
fn sample(running: &Running) -> Report {
    let pid = running.child.id();
    send(running, libc::SIGSTOP);
    await_state(pid, 'T');
    let outcome = barewalk("pid").arg("--json").arg(pid.to_string()).finish();
    send(running, libc::SIGCONT);
    outcome.succeeded().json_report()
}

#[test]
fn a_boost_fiber_ends_at_its_root_in_reports_and_captures() {
    let build = Build::new("runtimes/boost.cpp").target(Target::HOST).flags(["-lboost_context"]);
    for (link, has_tables) in
        [Link::None, Link::Shared].into_iter().flat_map(|link| [(link, true), (link, false)])
    {
        let (program, folder) = (build.clone().link(link).build(), scratch());
        let file = folder.path().join(program.name());
        // The compiler makes tables for any code that exceptions may pass through.
        let removal = ["--remove-section=.eh_frame*"].into_iter().filter(|_| !has_tables);
        output_of(Command::new("objcopy").args(removal).arg(&program.path).arg(&file));
        let report = if link == Link::None {
            crash_of(&file)
        } else {
            let outcome = Command::new(file).env("BAREWALK_REPORT_DIR", folder.path()).finish();
            let report = Report::only_in_folder(folder.path());
            let captured = outcome.stdout.lines().last().unwrap().split(' ').skip(2).map(hex);
            assert_eq!(captured.collect::<Vec<_>>(), pcs(&report, 0)[1..], "{outcome:?}");
            report
        };
        assert_whole(&report, 0, &program, &["inner", "outer"]);
        let [_, _, _, root] = &report.frames(0)[..] else { panic!("{report:?}") };
        assert!(root.name(&[]).starts_with("libboost_context"), "{report:?}");
        assert_eq!(root.method == "table", has_tables, "{report:?}");
    }
}

/// A Go program with its tables, and the same without them.
struct GoProgram {
    files: [PathBuf; 2],
    /// By address. Their dots are part of Go's names.
    functions: BTreeMap<u64, String>,
}

impl GoProgram {
    fn build(sources: &[&str], folder: &Path) -> Self {
        let files = ["whole", "stripped"].map(|name| folder.join(name));
        let mut go = Command::new("go");
        go.envs([("GOTOOLCHAIN", "local"), ("GOPROXY", "off"), ("GOTELEMETRY", "off")]);
        go.envs([("CGO_ENABLED", "1"), ("CC", "gcc")]).args(["build", "-o"]).arg(&files[0]);
        output_of(go.args(sources.iter().map(|name| source(name))));
        // Unlike a second link with `-s -w`, this moves no code.
        output_of(Command::new("strip").arg(&files[0]).arg("-o").arg(&files[1]));
        let listing = output_of(Command::new("nm").arg(&files[0]));
        let function = |line: &str| {
            let (address, name) = line.split_once(" T ").or(line.split_once(" t "))?;
            Some((hex(address), name.trim_end_matches(".abi0").into()))
        };
        Self { functions: listing.lines().filter_map(function).collect(), files }
    }

    fn stack(&self, report: &Report, thread: usize) -> Vec<String> {
        let name = |frame: &Frame| {
            let is_own = matches!(frame.module.as_deref(), Some("whole" | "stripped"));
            let inside = frame.pc - u64::from(frame.method != "context");
            let function = self.functions.range(..=inside).next_back().filter(|_| is_own);
            function.map_or(frame.name(&[]), |(_, name)| name.clone())
        };
        report.frames(thread).iter().map(name).collect()
    }

    /// The functions of each thread, after asserting that it ends where a thread of Go can.
    #[track_caller]
    fn whole_stacks(&self, report: &Report) -> Vec<Vec<String>> {
        const ROOTS: [&str; 5] =
            ["runtime.goexit", "runtime.mcall", "runtime.morestack", "runtime.clone", "libc.so.6"];
        let whole_stack = |thread| {
            let stack = self.stack(report, thread);
            assert_eq!(report.threads()[thread]["end"], "root", "{stack:?} in {report:?}");
            assert!(ROOTS.contains(&stack.last().unwrap().as_str()), "{stack:?} in {report:?}");
            stack
        };
        (0..report.threads().len()).map(whole_stack).collect()
    }
}

fn ends_with(stack: &[String], functions: &[&str]) -> bool {
    stack.len() >= functions.len() && stack[stack.len() - functions.len()..] == *functions
}

#[test]
fn every_thread_of_a_go_program_ends_at_its_root() {
    const WAITING_MAIN: [&str; 4] =
        ["main.awaitEndOfInput", "main.main", "runtime.main", "runtime.goexit"];
    const PARKED: [&str; 3] = ["runtime.schedule", "runtime.park_m", "runtime.mcall"];
    for sources in [&["threads.go"][..], &["threads.go", "with_cgo.go"]] {
        let folder = scratch();
        let program = GoProgram::build(sources, folder.path());
        for file in &program.files {
            let running = started(&mut Command::new(file));
            let report = wait_until("every thread to be in a system call", || {
                let report = sample(&running);
                let waits = |thread| {
                    let innermost = &program.stack(&report, thread)[0];
                    ["futex", "epollwait", "Syscall6"].iter().any(|end| innermost.ends_with(end))
                };
                let has = |wanted| {
                    (0..report.threads().len())
                        .any(|at| ends_with(&program.stack(&report, at), wanted))
                };
                let is_settled = has(&WAITING_MAIN) && has(&PARKED);
                (is_settled && (0..report.threads().len()).all(waits)).then_some(report)
            });
            let stacks = program.whole_stacks(&report);
            let starts_thread = |stack: &Vec<_>| stack.contains(&"runtime.mstart".to_owned());
            assert!(stacks.iter().any(starts_thread), "{stacks:?}");
        }
    }
}

/// The stack of a Go program that gdb has run to `function`, and dumped there.
fn go_stack_at(program: &GoProgram, file: &Path, function: &str) -> Vec<String> {
    let core = file.with_extension("core");
    let (stop, save) = (format!("break '{function}'"), format!("gcore {}", core.display()));
    let symbols = format!("symbol-file {}", program.files[0].display());
    let commands = [&symbols, "handle SIGURG nostop noprint", &stop, "run", &save, "kill"];
    gdb(&commands).arg(file).finish().succeeded();
    let report = dump(&core, &[]);
    let has_stopped = |&thread: &usize| program.stack(&report, thread)[0] == function;
    let thread = (0..report.threads().len()).find(has_stopped).expect(function);
    assert_eq!(report.threads()[thread]["end"], "root", "{report:?}");
    program.stack(&report, thread)
}

#[test]
fn go_s_system_stack_ends_at_its_root_or_leads_back_to_the_goroutine() {
    let folder = scratch();
    let program = GoProgram::build(&["threads.go"], folder.path());
    for file in &program.files {
        let stack = go_stack_at(&program, file, "runtime.schedinit");
        assert_eq!(stack.last().unwrap(), "runtime.rt0_go", "{stack:?}");
        let stack = go_stack_at(&program, file, "runtime.copystack");
        assert_eq!(stack.last().unwrap(), "runtime.morestack", "{stack:?}");
        let stack = go_stack_at(&program, file, "runtime.main.func1");
        let callers = ["runtime.systemstack", "runtime.main", "runtime.goexit"];
        assert_eq!(stack[1..], callers, "{stack:?}");
    }
}

#[test]
fn a_crash_in_c_reaches_its_go_callers() {
    const CALLERS: [&str; 7] = [
        "runtime.asmcgocall",
        "runtime.cgocall",
        "main._Cfunc_outer",
        "main.callC",
        "main.main",
        "runtime.main",
        "runtime.goexit",
    ];
    let folder = scratch();
    let program = GoProgram::build(&["cgo.go"], folder.path());
    for file in &program.files {
        let report = crash_of(file);
        let stack = program.stack(&report, 0);
        assert!(ends_with(&stack, &CALLERS), "{stack:?} in {report:?}");
        assert_eq!(report.threads()[0]["end"], "root", "{report:?}");
    }
}

/// Asserts that the thread with the most frames reaches its root without a scan, and that it has
/// the return addresses of the frame chain, from the recursion to the end of the generated code.
#[track_caller]
fn assert_follows_chain(command: &mut Command) {
    let running = started(command);
    // At some instructions of V8's interpreter, the way out of the innermost frame is a guess.
    let (report, frames) = wait_until("a stack without a guess", || {
        let report = sample(&running);
        let thread = (0..report.threads().len()).max_by_key(|&at| report.frames(at).len())?;
        let frames = report.frames(thread);
        assert_eq!(report.threads()[thread]["end"], "root", "{report:?}");
        assert!(frames.iter().all(|frame| frame.method != "scan"), "{report:?}");
        frames.iter().all(|frame| !frame.guess).then_some((report, frames))
    });
    // Frames this far out stay as they are while the program spins.
    let (first, callers) = frames[frames.len() - DEPTH..].split_first().unwrap();
    let recursive = frames.iter().filter(|frame| frame.pc == first.pc);
    assert!(recursive.count() >= DEPTH, "{report:?}");

    let memory = File::open(format!("/proc/{}/mem", running.child.id())).unwrap();
    let word = |address| {
        let mut bytes = [0; 8];
        memory.read_exact_at(&mut bytes, address).unwrap();
        u64::from_le_bytes(bytes)
    };
    let records = std::iter::successors(first.frame, |&record| Some(word(record)));
    let generated = callers.iter().take_while(|frame| frame.method != "table");
    let walked: Vec<_> = generated.map(|frame| frame.pc).collect();
    let chained: Vec<_> = records.take(walked.len()).map(|record| word(record + 8)).collect();
    assert_eq!(walked, chained, "{report:?}");
}

#[test]
fn javascript_is_followed_in_each_of_v8_s_tiers() {
    for tier in [&["--no-opt", "--no-sparkplug"][..], &["--no-opt"], &["--no-turbo-inlining"]] {
        let mut node = Command::new("node");
        assert_follows_chain(node.args(tier).arg(source("deep.js")).arg(DEPTH.to_string()));
    }
}

#[test]
fn java_is_followed_interpreted_and_compiled() {
    let folder = scratch();
    output_of(Command::new("javac").arg("-d").arg(folder.path()).arg(source("Deep.java")));
    for tier in ["-Xint", "-XX:TieredStopAtLevel=1", "-XX:-TieredCompilation"] {
        let mut java = Command::new("java");
        java.args([
            tier,
            "-Xbatch",
            "-XX:+PreserveFramePointer",
            "-XX:-Inline",
            "-XX:-UsePerfData",
        ]);
        assert_follows_chain(java.arg("-cp").arg(folder.path()).arg("Deep").arg(DEPTH.to_string()));
    }
}
