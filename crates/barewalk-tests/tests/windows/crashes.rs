//! Every kind of crash, linked in and under `run`, with and without tables.
//!
//! Each must give exactly one report with the true frames, and the same output and exit code as
//! without barewalk.

use std::{
    collections::BTreeMap,
    fs,
    process::Command,
    sync::{Arc, LazyLock, Mutex, OnceLock},
    thread,
};

use barewalk_tests::{
    Build, Launch, Link, Outcome, Program, Report, Target, TextReport, hex, product,
};

use crate::support::{
    FROM_MAIN, Mode, exit_code, finish_with_reports, is_64_bit, source, stack_error, target,
};

const ACCESS_VIOLATION: u64 = 0xc000_0005;
const ABORT: u64 = 0x4000_0015;
const STACK_OVERFLOW: u64 = 0xc000_00fd;

pub(crate) static PLUGIN: LazyLock<Program> =
    LazyLock::new(|| source("plugin.c").library().build());
static RUNTIME: LazyLock<Program> = LazyLock::new(|| source("ucrtbased.c").library().build());

pub(crate) fn recipe(mode: Mode, tables: bool) -> Build {
    // Room for well over 100,000 frames.
    source("crashes.c")
        .link(mode.link())
        .tables(tables)
        .linker_flag("--stack,8388608", "/stack:8388608")
}

pub(crate) fn crashes(mode: Mode, tables: bool) -> &'static Program {
    static BUILT: [[OnceLock<Program>; 2]; 2] = [const { [const { OnceLock::new() }; 2] }; 2];
    BUILT[usize::from(mode.link() == Link::None)][usize::from(tables)].get_or_init(|| {
        let program = recipe(mode, tables).build();
        for library in [&PLUGIN, &RUNTIME] {
            fs::copy(&library.path, program.path.with_file_name(library.name())).unwrap();
        }
        program
    })
}

/// `arguments` are those of `crashes.c`.
pub(crate) fn command(mode: Mode, program: &Program, arguments: &str) -> Command {
    // Of an overflow, the whole exit code is compared. With a ruined stack Wine itself dies of a
    // signal or gives up, so only another Windows program sees an exit code.
    let needs_launcher =
        arguments.contains("overflow") || matches!(arguments, "garbage_sp" | "smash");
    let mut command =
        if needs_launcher { mode.command(program) } else { mode.direct_command(program) };
    command.args(arguments.split(' '));
    command
}

fn ends_alike(one: &Outcome, other: &Outcome) -> bool {
    (one.status, &one.stdout) == (other.status, &other.stdout)
}

#[derive(Clone, Copy)]
struct Case {
    arguments: &'static str,
    code: u64,
    /// A pattern in which `MAIN` stands for the frames from `main` down.
    stack: &'static str,
    modes: &'static [Mode],
    /// Where Wine alone does not end as Windows would.
    exit_code: Option<u64>,
    also: fn(&Report, &Outcome) -> bool,
}

fn case(arguments: &'static str, code: u64, stack: &'static str) -> Case {
    Case {
        arguments,
        code,
        stack,
        modes: &[Mode::Linked, Mode::Run],
        exit_code: None,
        also: |_, _| true,
    }
}

impl Case {
    fn only(self, modes: &'static [Mode]) -> Self {
        Self { modes, ..self }
    }

    fn also(self, also: fn(&Report, &Outcome) -> bool) -> Self {
        Self { also, ..self }
    }

    fn error(&self, mode: Mode, tables: bool, plain: Option<&Outcome>) -> Option<String> {
        let program = crashes(mode, tables);
        let (outcome, reports) = finish_with_reports(&mut command(mode, program, self.arguments));
        let texts = TextReport::all_in(&outcome.stderr);
        let wanted_texts = usize::from(!self.arguments.contains("_stderr") || mode == Mode::Run);
        let ([report], true) = (&reports[..], texts.len() == wanted_texts) else {
            return Some(format!("{} files and {} texts: {outcome:?}", reports.len(), texts.len()));
        };
        let same_ending = match plain {
            Some(plain) => ends_alike(plain, &outcome),
            None => Some(exit_code(&outcome)) == self.exit_code,
        };
        if !same_ending
            || hex(report.json["crash"]["code"].as_str().unwrap()) != self.code
            || !(self.also)(report, &outcome)
        {
            return Some(format!("{outcome:?}\nwithout barewalk: {plain:?}"));
        }
        let stack = self.stack.replace("MAIN", FROM_MAIN);
        (!stack.is_empty()).then(|| stack_error(report, 0, &[program, &PLUGIN], &stack))?
    }
}

/// How the program ends without barewalk. Only x64 Windows goes by tables in handling a crash.
fn plain_outcome(arguments: &'static str, tables: bool) -> Arc<Outcome> {
    type Known = BTreeMap<(&'static str, bool), Arc<OnceLock<Arc<Outcome>>>>;
    static KNOWN: Mutex<Known> = Mutex::new(BTreeMap::new());
    let tables = tables || !is_64_bit();
    let known = KNOWN.lock().unwrap().entry((arguments, tables)).or_default().clone();
    let run = || command(Mode::Without, crashes(Mode::Without, tables), arguments).finish();
    known.get_or_init(|| run().into()).clone()
}

/// Both builds run side by side, since much of a Wine process's time is spent waiting.
#[track_caller]
fn check(cases: &[Case]) {
    let errors_with = |tables| {
        let mut errors = String::new();
        for case in cases {
            let plain = case.exit_code.is_none().then(|| plain_outcome(case.arguments, tables));
            for &mode in case.modes {
                if let Some(error) = case.error(mode, tables, plain.as_deref()) {
                    errors += &format!("\n{} ({mode:?}, tables {tables}): {error}", case.arguments);
                }
            }
        }
        errors
    };
    let errors = thread::scope(|scope| {
        // Microsoft's x86 code never has any.
        let with_tables = (target() != Target::MSVC_32).then(|| scope.spawn(|| errors_with(true)));
        errors_with(false) + &with_tables.map(|it| it.join().unwrap()).unwrap_or_default()
    });
    assert!(errors.is_empty(), "{errors}");
}

fn accessed(report: &Report, address: &str) -> bool {
    report.json["crash"]["fault_address"] == address
}

#[test]
fn faults() {
    check(&[
        case("divide", 0xc000_0094, "divide MAIN"),
        case("illegal", 0xc000_001d, "illegal MAIN"),
        case("bad_read", ACCESS_VIOLATION, "bad_read MAIN")
            .also(|report, _| accessed(report, "0x20")),
        case("bad_write", ACCESS_VIOLATION, "fault bad_write MAIN")
            .also(|report, _| accessed(report, "0x10")),
        case("bad_jump", ACCESS_VIOLATION, "? bad_jump MAIN"),
        case("null_call", ACCESS_VIOLATION, "? null_call MAIN"),
        case("breakpoint", 0x8000_0003, "breakpoint MAIN"),
        case("raised", 0xe000_1234, "kernelbase.dll raised MAIN"),
        case("fail_fast", 0xc000_0409, "fail_fast MAIN").only(&[Mode::Run, Mode::LinkedAndRun]),
    ]);
}

#[test]
fn aborts_in_each_c_runtime() {
    check(&[
        case("aborts", ABORT, "CRT+ aborts MAIN"),
        case("asserts", ABORT, "CRT+ asserts MAIN"),
        case("raises", ABORT, "CRT+ raises MAIN"),
        case("aborts_in_ucrt", ABORT, "ucrtbase.dll+ aborts_in_ucrt MAIN"),
        case("asserts_in_ucrt", ABORT, "ucrtbase.dll+ asserts_in_ucrt MAIN"),
        case("aborts_in_msvcr120 load_msvcr120", ABORT, "msvcr120.dll+ aborts_in_msvcr120 MAIN"),
        case("aborts handle_abort", ABORT, "CRT+ aborts MAIN")
            .also(|_, outcome| outcome.stdout.contains("earlier SIGABRT handler")),
    ]);
}

#[test]
fn an_abort_that_ends_in_a_fail_fast_still_does() {
    let arguments = "aborts_with_fail_fast load_ucrtbased";
    let stack = "ucrtbased.dll+ aborts_with_fail_fast MAIN";
    check(&[
        case(arguments, ABORT, stack).only(&[Mode::LinkedAndRun]),
        case(arguments, 0xc000_0409, stack).only(&[Mode::Run]),
    ]);
}

#[test]
fn stack_overflows() {
    fn is_deep(report: &Report, outcome: &Outcome) -> bool {
        let omitted: u64 = report.frames(0).iter().map(|frame| frame.omitted).sum();
        omitted > 100_000 && outcome.text_report().rows.len() < 50
    }
    let overflow = |arguments, stack| Case {
        exit_code: Some(STACK_OVERFLOW),
        ..case(arguments, STACK_OVERFLOW, stack)
    };
    check(&[
        overflow("overflow", "recurse+ overflow MAIN").also(is_deep),
        overflow("thread_overflow", "recurse+ overflow overflowing_thread THREAD").also(is_deep),
        overflow("probe_overflow", "PROBE recurse_widely+ probe_overflow MAIN"),
        overflow("overflow set_passing", "recurse+ overflow MAIN")
            .only(&[Mode::Linked])
            .also(|_, outcome| outcome.stdout.contains("passing_filter")),
    ]);
}

#[test]
fn a_ruined_stack_gives_a_short_honest_report() {
    fn is_honest(report: &Report, true_frames: &[&str], program: &Program) -> bool {
        let frames = report.frames(0);
        let proved = frames.iter().filter(|frame| !frame.guess).map(|frame| frame.name(&[program]));
        proved.eq(true_frames.iter().copied()) && report.threads()[0]["end"] != "root"
    }
    for (mode, tables) in
        [Mode::Linked, Mode::Run].into_iter().flat_map(|mode| [(mode, true), (mode, false)])
    {
        let program = crashes(mode, tables);
        let mut cases = vec![("smash", &["fault", "overrun"][..])];
        // No handler can be called without a stack.
        cases.extend((mode == Mode::Run).then_some(("garbage_sp", &["garbage_sp"][..])));
        for (arguments, true_frames) in cases {
            let plain = plain_outcome(arguments, tables);
            let (outcome, reports) = finish_with_reports(&mut command(mode, program, arguments));
            let is_right =
                matches!(&reports[..], [report] if is_honest(report, true_frames, program));
            assert!(is_right && ends_alike(&outcome, &plain), "{outcome:?}\n{plain:?}");
        }
    }
}

#[test]
fn foreign_code() {
    check(&[
        case("callback", ACCESS_VIOLATION, "fault compare CRT+ callback MAIN"),
        case("jit", ACCESS_VIOLATION, "fault ? jit MAIN"),
        case("late_library", ACCESS_VIOLATION, "fault plugin_crash late_library MAIN"),
        case(
            "inside_handler",
            ACCESS_VIOLATION,
            "fault faulting_handler ntdll.dll+ divide inside_handler MAIN",
        ),
        case(
            "inside_handler_of_odd_code",
            ACCESS_VIOLATION,
            "fault faulting_handler ntdll.dll+ kernelbase.dll inside_handler_of_odd_code MAIN",
        )
        .only(&[Mode::Run]),
        case(
            "inside_signal_handler",
            ACCESS_VIOLATION,
            "fault faulting_signal_handler CRT+ inside_signal_handler MAIN",
        ),
    ]);
}

/// A report that allocated, or called the loader, would hang in the cases of another thread's lock.
#[test]
fn locks_and_heaps() {
    let in_dll_main = "CRT+ DllMain DLL_START ntdll.dll+ kernelbase.dll+ own_loader_lock MAIN";
    check(&[
        case("own_heap_lock", ACCESS_VIOLATION, "fault own_heap_lock MAIN"),
        // Wine's own last words need the heap and the loader, so a filter ends these.
        case("other_heap_lock set_ending", ACCESS_VIOLATION, "fault other_heap_lock MAIN"),
        case("other_loader_lock set_ending", ACCESS_VIOLATION, "fault other_loader_lock MAIN"),
        case("own_loader_lock", ABORT, in_dll_main),
        case("corrupt_heap", ACCESS_VIOLATION, "ntdll.dll+ corrupt_heap MAIN"),
        case("heap_corruption", 0xc000_0374, "kernelbase.dll heap_corruption MAIN"),
    ]);
}

#[test]
fn bad_moments() {
    check(&[
        case("eight_threads", ACCESS_VIOLATION, "fault racer THREAD")
            .also(|report, _| report.threads().len() >= 9),
        case("closed_stderr", ACCESS_VIOLATION, "fault closed_stderr MAIN"),
        case("unread_stderr set_ending", ACCESS_VIOLATION, "fault unread_stderr MAIN"),
        case("during_exit", ABORT, "CRT+ DllMain DLL_START ntdll.dll+ kernel32.dll CRT+ START"),
    ]);
}

#[test]
fn earlier_filters() {
    let ran = |arguments| {
        case(arguments, ACCESS_VIOLATION, "fault bad_write MAIN")
            .also(|_, outcome| outcome.stdout.contains("_filter"))
    };
    check(&[
        ran("bad_write set_passing").only(&[Mode::Linked, Mode::Run, Mode::LinkedAndRun]),
        ran("bad_write set_ending"),
        ran("bad_write set_exiting"),
        ran("bad_write set_aborting"),
        case("touch_locked_page set_mending", ACCESS_VIOLATION, "touch_locked_page MAIN")
            .also(|_, outcome| outcome.stdout.contains("went on")),
        case("aborts", ABORT, "CRT+ aborts MAIN").only(&[Mode::LinkedAndRun]),
    ]);
}

#[test]
fn later_filters() {
    check(&[
        case("replaced", ACCESS_VIOLATION, "fault replaced MAIN"),
        case("replaced_by_none set_exiting", ACCESS_VIOLATION, "fault replaced_by_none MAIN"),
        case(
            "replaced_and_chained set_ending",
            ACCESS_VIOLATION,
            "fault replaced_and_chained MAIN",
        ),
        case(
            "replaced_and_restored set_ending",
            ACCESS_VIOLATION,
            "fault replaced_and_restored MAIN",
        ),
        case("replaced_repeatedly set_ending", ACCESS_VIOLATION, "fault replaced_repeatedly MAIN"),
    ]);
}

#[test]
fn what_a_program_survives_is_no_crash() {
    for arguments in [
        "vectored_recovery",
        "frame_recovery",
        "system_recovery",
        "survived_signal",
        "debugger_bait",
        "main_thread_exits",
    ] {
        let plain = plain_outcome(arguments, true);
        assert!(plain.stdout.contains("went on") || plain.status.code() == Some(7), "{plain:?}");
        for mode in [Mode::Linked, Mode::Run] {
            let (outcome, reports) =
                finish_with_reports(&mut command(mode, crashes(mode, true), arguments));
            assert!(reports.is_empty() && outcome.stderr.is_empty(), "{outcome:?}");
            assert!(ends_alike(&outcome, &plain), "{outcome:?}\n{plain:?}");
        }
    }
}

#[test]
fn the_size_keeps_to_its_budget() {
    let bytes = |build: Build| build.build().path.metadata().unwrap().len();
    // Microsoft's linkers fold equal functions by default, which the other tests turn off.
    let c = source("crashes.c").linker_flag("--no-gc-sections", "/opt:icf");
    let in_c = bytes(c.clone().link(Link::Static)) - bytes(c);
    let library = product::small_rust_library(target());
    let dependencies = format!("-Ldependency={}", library.parent().unwrap().display());
    let rust = Build::new("linux/tiny.rs").flags((!target().is_msvc()).then_some("-Clto"));
    let linked = rust.clone().library_file(library).flags([&dependencies, "--cfg=with_barewalk"]);
    let in_rust = bytes(linked) - bytes(rust);
    println!("bytes added to a stripped program: {in_c} in C, {in_rust} in Rust");
    assert!([in_c, in_rust].iter().all(|it| (100_000..600_000).contains(it)), "{in_c} {in_rust}");
}

mod mingw_only {
    use super::*;

    #[test]
    fn the_static_library_has_stubs_only_for_what_it_calls() {
        let mut nm = Command::new(target().tool("nm"));
        let archive = product::static_library(target());
        let names = product::output_of(nm.args(["--defined-only", "--extern-only"]).arg(archive));
        assert!(names.contains("VirtualAlloc") && !names.contains("CommitTransaction"));
        assert!(names.lines().filter(|line| line.contains(" T ")).count() < 300, "{names}");
    }
}
