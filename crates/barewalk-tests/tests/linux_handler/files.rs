//! Report files and minidumps.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::os::unix::process::ExitStatusExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use barewalk_tests::{Launch, Report, Running, Target, product};

use crate::api::API;
use crate::matrix::PROGRAMS;
use crate::scene::{Mode, Scene, files_in, other_thread};

fn files(folder: &Path, extension: &str) -> Vec<PathBuf> {
    Vec::from_iter(
        files_in(folder).into_iter().filter(|file| file.extension().unwrap() == extension),
    )
}

#[test]
fn files_are_private_capped_and_listed() {
    let scene = Scene::new();
    let run =
        |case| API.command().arg(case).env("SECRET", "hunter2").current_dir(&scene.folder).finish();
    assert_eq!(run("list").succeeded().stdout, "");
    let folder = scene.folder.path().join("deep/er földer");
    run("with_options");
    let foreign = [folder.join("barewalk-0.txt"), folder.join("barewalk-1999.dmp")];
    foreign.iter().for_each(|file| fs::write(file, "not ours").unwrap());
    let saved: Vec<_> = (0..5).map(|_| run("with_options")).collect();

    let reports = files(&folder, "json");
    assert_eq!((reports.len(), files(&folder, "dmp").len(), files_in(&folder).len()), (3, 4, 8));
    assert!(foreign.iter().all(|file| file.exists()));
    for (report, outcome) in reports.iter().zip(&saved[2..]) {
        assert!(
            outcome.stderr.contains(report.file_name().unwrap().to_str().unwrap()),
            "{outcome:?}"
        );
        assert!(!outcome.stderr.contains('\x1b'));
    }
    let listed: String = reports.iter().map(|report| format!("> {}\n", report.display())).collect();
    assert_eq!(run("list").stdout, listed);

    let mode = |path: &Path| path.metadata().unwrap().permissions().mode() & 0o777;
    assert_eq!(
        [&folder, &reports[0], &reports[0].with_extension("dmp")].map(|path| mode(path)),
        [0o700, 0o600, 0o600]
    );
    let text = fs::read_to_string(&reports[0]).unwrap();
    assert!(!text.contains("hunter2"));
    let json = Report::parse(&text).json;
    assert_eq!(json["version"], "1.2 \"β\"");
    assert_eq!(json["notes"], serde_json::json!({"kept": "second\n\x1b[2J"}));
    assert!(json["time"].is_string() && json["threads"][0]["registers"].is_object(), "{text}");
}

#[test]
fn crashes_at_the_same_time_keep_their_own_files() {
    let scene = Scene::new();
    let start = |_| scene.command(Mode::Direct, &PROGRAMS[0].linked.path).arg("bad_write").start();
    let running: Vec<_> = (0..8).map(start).collect();
    running.into_iter().for_each(|program| drop(program.finish()));
    assert_eq!(Report::all_in_folder(&scene.reports()).len(), 8);
}

#[test]
fn crashes_at_the_same_time_all_finish_their_files_under_a_cap_of_one() {
    let scene = Scene::new();
    let start = |_| {
        let mut command = scene.command(Mode::Direct, &PROGRAMS[0].linked.path);
        command
            .arg("bad_write")
            .envs([("BAREWALK_MAX_REPORTS", "1"), ("BAREWALK_MINIDUMP", "1")])
            .start()
    };
    for outcome in Vec::from_iter((0..12).map(start)).into_iter().map(Running::finish) {
        assert!(!outcome.stderr.contains("cannot save"), "{outcome:?}");
    }
    assert_eq!(Report::all_in_folder(&scene.reports()).len(), 1);
}

#[test]
fn a_crash_loop_leaves_the_rare_report_under_either_cap() {
    for (cap, limit) in [("BAREWALK_MAX_REPORTS", None), ("BAREWALK_MAX_BYTES", Some(7))] {
        let scene = Scene::new();
        let crash = |case, limit: u64| {
            let mut command = scene.command(Mode::Direct, &PROGRAMS[0].linked.path);
            command.arg(case).env(cap, limit.to_string()).finish()
        };
        crash("illegal", 1);
        let bytes = files_in(&scene.reports())[0].metadata().unwrap().len();
        (0..5).for_each(|_| drop(crash("bad_write", limit.map_or(3, |halves| halves * bytes / 2))));
        let reports = Report::all_in_folder(&scene.reports());
        let names = Vec::from_iter(reports.iter().map(|report| &report.json["crash"]["name"]));
        assert_eq!(names, ["SIGILL", "SIGSEGV", "SIGSEGV"], "{cap}");
    }
}

#[test]
fn a_folder_that_cannot_be_made_is_named_at_install() {
    let mut command = Scene::new().command(Mode::Direct, &PROGRAMS[0].linked.path);
    command.args(["survive_by_jump", "jumps"]).current_dir("/");
    let outcome = command.env("BAREWALK_REPORT_DIR", "/proc/reports").finish().succeeded();
    assert!(
        outcome.stderr.starts_with("barewalk: cannot make the report folder /proc/reports: "),
        "{outcome:?}"
    );
}

#[test]
fn a_folder_that_cannot_be_written_still_leaves_the_text() {
    let (scene, program) = (Scene::new(), &PROGRAMS[0].linked);
    let mut command = scene.command(Mode::Direct, &program.path);
    let outcome =
        command.arg("bad_write").env("BAREWALK_REPORT_DIR", "/proc/self/reports").finish();
    assert_eq!(outcome.text_report().stack(&[program])[0], "crash");
    assert!(outcome.stderr.contains("cannot save the report in /proc/self/reports"), "{outcome:?}");
}

#[test]
fn a_full_disk_leaves_the_text_and_no_part_of_a_file() {
    let scene = Scene::new();
    let mut command = scene.command(Mode::Direct, &PROGRAMS[0].linked.path);
    // A pipe, which the limit on the size of files does not touch.
    let output = command.args(["bad_write", "files_limited"]).output().unwrap();
    let stderr = String::from_utf8_lossy(&output.stderr);
    assert!(
        stderr.contains("End of barewalk report") && stderr.contains("file too large"),
        "{stderr}"
    );
    assert_eq!(output.status.signal(), Some(libc::SIGSEGV));
    assert_eq!(files_in(&scene.reports()).len(), 0);
}

#[test]
fn without_stderr_the_report_goes_to_the_users_folder() {
    let (scene, program) = (Scene::new(), &PROGRAMS[0].linked);
    let mut command = program.command();
    command.arg("bad_write").env("HOME", scene.folder.path()).env_remove("XDG_STATE_HOME");
    command.start_with(|command| command.stderr(Stdio::null())).finish();
    let report = Report::only_in_folder(&scene.folder.path().join(".local/state/barewalk/crash"));
    assert_eq!(report.stack(0, &[program])[0], "crash");
}

/// Crashes a copy of the program that is then gone.
fn minidump(case: &str, tables: usize) -> (Scene, Report, PathBuf) {
    let (scene, program) = (Scene::new(), &PROGRAMS[tables].linked);
    let copy = scene.folder.path().join(program.name());
    fs::hard_link(&program.path, &copy).unwrap();
    let mut command = scene.command(Mode::Direct, &copy);
    let report =
        scene.report(&command.args([case, "deleted"]).env("BAREWALK_MINIDUMP", "1").finish());
    let dump = files(&scene.reports(), "dmp").remove(0);
    (scene, report, dump)
}

/// Makes the libraries' paths in a dump lead nowhere.
fn hide_libraries(dump: &Path) {
    let utf16 = |text: &str| text.encode_utf16().flat_map(u16::to_le_bytes).collect::<Vec<_>>();
    let (mut bytes, old, new) = (fs::read(dump).unwrap(), utf16("/lib"), utf16("/not"));
    for at in 0..bytes.len() - old.len() {
        if bytes[at..].starts_with(&old) {
            bytes[at..at + new.len()].copy_from_slice(&new);
        }
    }
    fs::write(dump, bytes).unwrap();
}

#[test]
fn a_minidump_gives_the_same_stacks_with_no_binaries() {
    let cases = [
        "aborting",
        "loader_held_by_other",
        "in_signal_handler",
        "in_generated_code",
        "null_call",
        "overflow_in_probe",
    ];
    for (case, tables) in
        cases.into_iter().flat_map(|case| (0..PROGRAMS.len()).map(move |tables| (case, tables)))
    {
        let (_scene, report, dump) = minidump(case, tables);
        hide_libraries(&dump);
        let again =
            product::cli(Target::HOST).args(["dump", "--json"]).arg(&dump).finish().json_report();
        let stacks = |report: &Report| {
            let places = |thread| {
                report.frames(thread).into_iter().map(|at| (at.pc, at.frame, at.offset, at.guess))
            };
            let stack = |thread| {
                (places(thread).collect::<Vec<_>>(), report.threads()[thread]["end"].clone())
            };
            (0..report.threads().len()).map(stack).collect::<Vec<_>>()
        };
        assert_eq!(stacks(&again), stacks(&report), "{case}: {again:?}");
        for field in ["code", "address", "thread"] {
            assert_eq!(again.json["crash"][field], report.json["crash"][field], "{case}");
        }
    }
}

#[test]
fn rust_minidump_opens_a_minidump() {
    use ::minidump::*;

    let (_scene, report, path) = minidump("loader_held_by_other", 0);
    let dump = Minidump::read_path(path).unwrap();
    let system: MinidumpSystemInfo = dump.get_stream().unwrap();
    let exception: MinidumpException = dump.get_stream().unwrap();
    let reason = exception.get_crash_reason(system.os, system.cpu);
    assert_eq!(reason.to_string(), "SIGSEGV / SEGV_MAPERR");
    let facts: MinidumpMiscInfo = dump.get_stream().unwrap();
    assert_eq!(report.json["pid"], *facts.raw.process_id().unwrap());

    let threads: MinidumpThreadList = dump.get_stream().unwrap();
    let (names, memory) =
        (dump.get_stream::<MinidumpThreadNames>().unwrap(), dump.get_memory().unwrap());
    for index in [0, other_thread(&report)] {
        let (thread, ours) = (&threads.threads[index], &report.threads()[index]);
        let context = thread.context(&system, None).unwrap();
        assert_eq!(
            context.get_instruction_pointer() & !u64::from(system.cpu == system_info::Cpu::Arm),
            report.frames(index)[0].pc
        );
        let stack = thread.stack_memory(&memory).unwrap();
        assert!(stack.get_memory_at_address::<u32>(context.get_stack_pointer()).is_some());
        assert_eq!(ours["name"], *names.get_name(thread.raw.thread_id).unwrap());
    }
    let listed: MinidumpModuleList = dump.get_stream().unwrap();
    let program = listed.main_module().unwrap();
    let modules = report.json["modules"].as_array().unwrap();
    let ours = modules.iter().find(|module| module["name"] == "crash").unwrap();
    assert_eq!(ours["code_id"], program.code_identifier().unwrap().as_str());
    assert_eq!(ours["debug_id"], program.debug_identifier().unwrap().breakpad().to_string());
}

#[test]
fn lldb_opens_a_minidump() {
    let (_scene, _, dump) = minidump("bad_write", 0);
    let mut lldb = Command::new("lldb-19");
    lldb.args(["--batch", "--no-lldbinit", "-o", "bt", "--core"])
        .arg(dump)
        .arg(&PROGRAMS[0].linked.twin);
    let outcome = lldb.env_remove("DEBUGINFOD_URLS").finish().succeeded();
    for wanted in ["SIGSEGV", "crash`crash", "crash`bad_write", "crash`main"] {
        assert!(outcome.stdout.contains(wanted), "{wanted}: {outcome:?}");
    }
}
