//! Each hard crash, linked, preloaded and under `run`, with and without unwind tables. There must
//! be exactly one report, with the true frames, and the same ending as without barewalk.

use std::fs;
use std::sync::LazyLock;

use barewalk_tests::{Build, Launch, Link, Outcome, Program, Report, Target};

use crate::scene::{Mode, Scene, ending, other_thread, outline, whole};

pub(crate) struct Programs {
    pub(crate) plain: Program,
    pub(crate) linked: Program,
    pub(crate) plugin: Program,
}

pub(crate) fn build(source: &str) -> Build {
    Build::new(source).flags(["-fstack-clash-protection", "-fno-stack-protector"])
}

/// With tables, and then without.
pub(crate) static PROGRAMS: LazyLock<Vec<Programs>> = LazyLock::new(|| {
    let programs = |&tables| Programs {
        plain: build("linux/crash.c").tables(tables).build(),
        linked: build("linux/crash.c").tables(tables).link(Link::Shared).build(),
        plugin: build("linux/plugin.c").tables(tables).library().build(),
    };
    [true, false].iter().map(programs).collect()
});

pub(crate) struct Watched<'a> {
    mode: Mode,
    scene: Scene,
    pub(crate) outcome: Outcome,
    programs: [&'a Program; 2],
}

impl Watched<'_> {
    #[track_caller]
    fn assert_stack(&self, report: &Report, wanted: &str) {
        assert_eq!(outline(report, 0, &self.programs), whole(wanted), "{:?}", self.outcome);
    }

    #[track_caller]
    pub(crate) fn expect(&self, signal: &str, stack: &str) -> Report {
        let report = self.scene.report(&self.outcome);
        assert_eq!(report.json["crash"]["name"], signal, "{:?}", self.outcome);
        self.assert_stack(&report, stack);
        report
    }
}

/// Checks the ending and standard output of each way of running the case, and `check`s the rest.
pub(crate) fn each_way(arguments: &str, check: impl Fn(&Watched<'_>)) {
    for programs in PROGRAMS.iter() {
        let run = |mode, program| {
            let (scene, programs): (_, [&Program; 2]) = (Scene::new(), [program, &programs.plugin]);
            let mut path = program.path.clone();
            if arguments.ends_with("deleted") {
                path = scene.folder.path().join("mÿ 程序 (1)").join(program.name());
                fs::create_dir(path.parent().unwrap()).unwrap();
                fs::hard_link(&program.path, &path).unwrap();
            }
            let mut command = scene.command(mode, &path);
            if mode == Mode::Run || Target::chosen().is_emulated() {
                // A dev build or an emulator takes seconds to walk half a million frames.
                command.env("STACK_KB", "2048").env("QEMU_STACK_SIZE", "2048k");
            }
            let outcome =
                command.args(arguments.split(' ')).env("PLUGIN", &programs[1].path).finish();
            Watched { mode, scene, outcome, programs }
        };
        let alone = run(Mode::Direct, &programs.plain).outcome;
        assert_ne!(alone.status.code(), Some(90), "{alone:?}");
        let outside = Mode::from_outside().iter().map(|&mode| (mode, &programs.plain));
        for (mode, program) in [(Mode::Direct, &programs.linked)].into_iter().chain(outside) {
            let watched = run(mode, program);
            let outcome = &watched.outcome;
            assert_eq!(
                (ending(outcome), &outcome.stdout),
                (ending(&alone), &alone.stdout),
                "{outcome:?}"
            );
            check(&watched);
        }
    }
}

macro_rules! crashes {
    ($($name:ident: $arguments:literal => $signal:ident $stack:literal;)*) => {$(
        #[test]
        fn $name() {
            each_way($arguments, |watched| _ = watched.expect(stringify!($signal), $stack));
        }
    )*};
}

crashes! {
    illegal_instruction: "illegal" => SIGILL "illegal main";
    breakpoint: "breakpoint" => SIGTRAP "breakpoint main";
    bad_write: "bad_write" => SIGSEGV "crash bad_write main";
    bad_jump: "bad_jump" => SIGSEGV "? bad_jump main";
    call_through_null: "null_call" => SIGSEGV "? null_call main";
    truncated_mapping: "truncated_mapping" => SIGBUS "truncated_mapping main";
    abort: "aborting" => SIGABRT "system aborting main";
    sent_signal: "sent" => SIGSYS "system sent main";
    overflow_in_a_stack_probe: "overflow_in_probe" => SIGSEGV "huge_frame overflow_in_probe main";
    loader_lock_held: "loader_held" => SIGSEGV "crash on_module system lock_loader loader_held main";
    eight_threads_at_once: "eight_threads" => SIGSEGV "crash crashing system";
    main_returning_meanwhile: "main_returns" => SIGSEGV "crash crashing system";
    forked_child: "forked" => SIGSEGV "crash forked main";
    in_a_signal_handler: "in_signal_handler" => SIGSEGV "crash on_user_signal system in_signal_handler main";
    in_a_callback: "in_callback" => SIGSEGV "crash compare system in_callback main";
    in_generated_code: "in_generated_code" => SIGSEGV "crash ? in_generated_code main";
    in_a_library_loaded_later: "in_plugin" => SIGSEGV "plugin_crash in_plugin main";
    while_a_library_loads: "while_loading" => SIGSEGV "plugin_crash plugin_loading system while_loading main";
    without_free_descriptors: "bad_write no_descriptors" => SIGSEGV "crash bad_write main";
    earlier_handler_gives_up: "bad_write gives_up" => SIGSEGV "crash bad_write main";
    earlier_handler_restores_its_predecessor: "bad_write steps_back" => SIGSEGV "crash bad_write main";
    earlier_handler_runs_once: "bad_write one_shot" => SIGSEGV "crash bad_write main";
    earlier_handler_raises_again: "bad_write raises_again" => SIGSEGV "crash bad_write main";
    earlier_handler_raises_at_once: "bad_write raises_at_once" => SIGSEGV "crash bad_write main";
    earlier_handler_aborts: "bad_write aborts" => SIGSEGV "crash bad_write main";
    earlier_handler_returns_from_abort: "aborting returns_from_abort" => SIGABRT "system aborting main";
    abort_after_recoveries: "survive_then_abort jumps" => SIGABRT "system survive_then_abort main";
    sent_after_a_restore_by_signal: "sent restored" => SIGSYS "system sent main";
}

#[test]
fn earlier_handler_has_no_stack_to_run_on() {
    // On 32-bit Arm, GCC probes a frame before it moves the stack pointer.
    let (arguments, stack) = match Target::chosen().arch {
        "arm" => ("overflow exits", "recurse overflow main"),
        _ => ("overflow_in_probe exits", "huge_frame overflow_in_probe main"),
    };
    each_way(arguments, |watched| _ = watched.expect("SIGSEGV", stack));
}

#[test]
fn divide_by_zero() {
    // AArch64 gives 0 instead, and 32-bit Arm's helper raises the signal.
    each_way("divide", |watched| match Target::chosen().arch {
        "aarch64" => watched.scene.assert_silent(&watched.outcome),
        "arm" => _ = watched.expect("SIGFPE", "system __aeabi_ldiv0 divide main"),
        _ => _ = watched.expect("SIGFPE", "divide main"),
    });
}

#[test]
fn bad_read_tells_its_cause_and_address() {
    each_way("bad_read", |watched| {
        let report = watched.expect("SIGSEGV", "bad_read main");
        assert_eq!(report.json["crash"]["address"], "0x10");
        let headline = watched.outcome.text_report().headline;
        assert!(headline.ends_with("(SEGV_MAPERR) at 0x10"), "{headline}");
    });
}

#[test]
fn a_handler_saved_by_signal_still_reports_and_invents_no_cause() {
    for how in ["restored", "restored_for_once", "chained", "chained_twice", "chained_for_once"] {
        each_way(&format!("bad_write {how}"), |watched| {
            watched.expect("SIGSEGV", "crash bad_write main");
            let headline = watched.outcome.text_report().headline;
            // Nothing stands in for glibc's `sysv_signal`.
            let is_hidden = watched.mode == Mode::Preloaded
                && (how != "restored_for_once" || Target::chosen().is_musl());
            assert_eq!(
                headline.contains('('),
                is_hidden || watched.mode == Mode::Run,
                "{headline}"
            );
        });
    }
}

#[test]
fn misaligned_access() {
    each_way("misaligned", |watched| {
        let report = watched.expect("SIGBUS", "misaligned main");
        assert_ne!(report.json["crash"]["address"], "0x0");
    });
}

#[test]
fn failed_assertion() {
    each_way("asserting", |watched| {
        let report = watched.expect("SIGABRT", "system asserting main");
        let message = report.json["crash"]["message"].as_str().unwrap_or_default();
        // musl keeps no message. Its parts are read from the code of a function whose start is known.
        let is_unread =
            Target::chosen().is_musl() && report.frames(0).iter().all(|it| it.method != "table");
        assert!(
            message.contains(if is_unread { "assertion failed" } else { "zero == 1" }),
            "{report:?}"
        );
        assert_eq!(report.json["cause"]["kind"], "assertion");
    });
}

fn overflow(case: &str, stack: &str) {
    each_way(case, |watched| {
        let frames = watched.expect("SIGSEGV", stack).frames(0);
        let depth: u64 = frames.iter().map(|frame| 1 + frame.omitted).sum();
        assert!(depth > 100_000 && frames.len() == 1024, "{depth}");
        assert!(watched.outcome.text_report().rows.len() < 20, "{:?}", watched.outcome);
    });
}

#[test]
fn overflow_of_the_main_thread() {
    overflow("overflow", "recurse overflow main");
}

#[test]
fn overflow_of_a_plain_thread() {
    overflow("overflow_in_thread", "recurse overflowing system");
}

mod not_musl {
    use super::*;

    crashes! {
        allocator_lock_held: "allocator_held" => SIGSEGV "crash on_write system lock_allocator allocator_held main";
        // Only glibc lets the program ignore it before a preloaded library starts.
        ignored_signal_from_the_cpu: "breakpoint ignores_trap" => SIGTRAP "breakpoint main";
        corrupt_heap: "corrupt_heap" => SIGABRT "system corrupt_heap main";
    }

    #[test]
    fn allocator_lock_held_by_another_thread() {
        held_by_another_thread("allocator", "on_write");
    }
}

#[test]
fn loader_lock_held_by_another_thread() {
    held_by_another_thread("loader", "on_module");
}

fn held_by_another_thread(lock: &str, callback: &str) {
    each_way(&format!("{lock}_held_by_other"), |watched| {
        let report = watched.expect("SIGSEGV", &format!("crash {lock}_held_by_other main"));
        // It may be stopped anywhere between its `sem_post` and its `pause`.
        let other = outline(&report, other_thread(&report), &watched.programs);
        assert!(other.ends_with(&format!("hold {callback} system lock_{lock} system")), "{other}");
    });
}

#[test]
fn a_damaged_stack_gets_a_short_honest_report() {
    for (case, proved) in [("smashed", "crash smash smashed"), ("garbage_sp", "garbage_sp")] {
        each_way(case, |watched| {
            let found = outline(&watched.scene.report(&watched.outcome), 0, &watched.programs);
            let rest =
                found.strip_prefix(proved).unwrap_or_else(|| panic!("{:?}", watched.outcome));
            // Arm keeps one more return address: in a register, or below the locals.
            let is_honest = |name: &str| {
                name.ends_with(['~', '.']) || (name == "main" && Target::chosen().is_arm())
            };
            assert!(
                rest.split_whitespace().all(is_honest) && !rest.is_empty(),
                "{found}: {:?}",
                watched.outcome
            );
        });
    }
}

#[test]
fn a_useless_stderr_still_leaves_the_file() {
    // QEMU itself hangs on a full pipe, when it announces the signal.
    let full = Some("stderr_full").filter(|_| !Target::chosen().is_emulated());
    for state in ["stderr_closed", "stderr_broken"].into_iter().chain(full) {
        each_way(&format!("bad_write {state}"), |watched| {
            watched.assert_stack(
                &Report::only_in_folder(&watched.scene.reports()),
                "crash bad_write main",
            );
        });
    }
}

#[test]
fn without_proc() {
    each_way("loader_held_by_other no_proc", |watched| {
        let (root, mut reports) = (watched.scene.folder.path(), watched.scene.reports());
        if watched.mode != Mode::Run {
            reports = root.join(reports.strip_prefix("/").unwrap());
        }
        watched.outcome.text_report();
        watched.assert_stack(&Report::only_in_folder(&reports), "crash loader_held_by_other main");
    });
}

#[test]
fn deleted_executable_in_an_unusual_folder() {
    each_way("bad_write deleted", |watched| {
        watched.expect("SIGSEGV", "crash bad_write main");
        let (path, _) = watched.outcome.text_report().rows[0].place.clone().unwrap();
        assert!(path.ends_with("/mÿ 程序 (1)/crash"), "{path}");
    });
}

#[test]
fn a_program_that_recovers_gets_no_report() {
    // QEMU would take the notice for a fault of its own, and has no seccomp.
    let native = [
        "survive_notice ignores_bus",
        "survive_twice unlocks actions_fixed",
        "survive_twice unlocks_on_stack probes_fatal",
    ];
    let native = native.into_iter().filter(|_| !Target::chosen().is_emulated());
    let recoveries = [
        "survive_by_jump jumps",
        "survive_by_unlock unlocks",
        "survive_by_unlock unlocks_and_retires",
        "survive_sent_abort returns_from_abort",
        "survive_sent_trap ignores_trap",
    ];
    for arguments in recoveries.into_iter().chain(native) {
        each_way(arguments, |watched| {
            assert!(watched.outcome.status.success(), "{:?}", watched.outcome);
            watched.scene.assert_silent(&watched.outcome);
        });
    }
}

#[test]
fn several_watchers_make_one_report() {
    let linked = &PROGRAMS[0].linked;
    for &mode in Mode::from_outside() {
        for (case, stack) in
            [("bad_write", "crash bad_write main"), ("aborting", "system aborting main")]
        {
            let scene = Scene::new();
            let outcome = scene.command(mode, &linked.path).arg(case).finish();
            assert_eq!(outline(&scene.report(&outcome), 0, &[linked]), whole(stack), "{outcome:?}");
        }
    }
}

#[test]
fn a_constructor_may_wait_for_the_first_thread_before_install() {
    let (scene, Programs { linked, plugin, .. }) = (Scene::new(), &PROGRAMS[0]);
    let mut command = scene.command(Mode::Direct, &linked.path);
    command.arg("in_plugin").env("PLUGIN", &plugin.path).env("JOIN_WHILE_LOADING", "1");
    assert_eq!(ending(&command.finish()), (None, Some(libc::SIGSEGV)));
}

#[test]
fn static_programs() {
    let program = build("linux/crash.c").link(Link::Static).flags(["-static"]).build();
    let (before_main, before_thread) = match Target::chosen().is_musl() {
        true => ("libc_start_main_stage2", "start"),
        false => ("__libc_start_call_main __libc_start_main", "start_thread"),
    };
    for (case, stack) in [
        ("bad_write", format!("crash bad_write main {before_main}")),
        ("overflow_in_thread", format!("recurse overflowing {before_thread}")),
        ("main_ends_first", format!("crash outliving {before_thread}")),
        ("after_starved_capture", format!("crash after_starved_capture main {before_main}")),
    ] {
        let scene = Scene::new();
        let outcome = scene.run(&program, case);
        let report = scene.report(&outcome);
        // Arm's own table does not hold for the interrupted frame.
        let first = if Target::chosen().arch == "arm" { 2 } else { 1 };
        assert_eq!(report.frames(0)[first].method, "table", "{case}: {outcome:?}");
        let found = outline(&report, 0, &[&program]);
        // The last frame's name differs between CPUs. musl's entry point for AArch64 leaves none.
        let found = found.replace("__libc_start_main_impl", "__libc_start_main");
        let last = found.strip_prefix(&stack).map(str::trim_start);
        assert!(last.is_some_and(|it| !it.contains([' ', '~', '.'])), "{found}: {outcome:?}");
        assert!(last != Some("") || Target::chosen() == Target::MUSL_ARM_64, "{found}");
    }
}

#[test]
fn the_frame_column_is_the_frame_pointer() {
    let flags = ["-O0"];
    let program =
        build("linux/crash.c").link(Link::Shared).frame_pointers(true).flags(flags).build();
    let scene = Scene::new();
    let outcome = scene.run(&program, "truncated_mapping");
    let report = scene.report(&outcome);
    let registers = &report.threads()[0]["registers"];
    let pointer = ["ebp", "rbp", "fp", "sp"].iter().find_map(|name| registers[name].as_str());
    assert_eq!(
        outcome.text_report().rows[0].frame,
        pointer.map(barewalk_tests::hex),
        "{outcome:?}"
    );
}
