//! Consoles, windows, exceptions and the habits of `cmd.exe`.

use std::{fs, path::Path, process::Command, sync::LazyLock};

use barewalk_tests::{
    Launch, Program, Report, Target, Value, is_wine_8, product, product::output_of, scratch,
};

use crate::support::{Mode, finish_with_reports, is_64_bit, source, target};

const VERSION: &str = "1 VERSIONINFO FILEVERSION 1,2,300,65535 BEGIN END\n";
const DELAYED: &str = "LIBRARY spellcheck.dll\nEXPORTS\nlate\n";

/// Without barewalk, and with it.
static PROGRAMS: LazyLock<[Program; 2]> = LazyLock::new(|| {
    let folder = product::target_dir().join(format!("programs/desktop-{}", target().triple));
    fs::create_dir_all(&folder).unwrap();
    fs::write(folder.join("version.rc"), VERSION).unwrap();
    fs::write(folder.join("late.def"), DELAYED).unwrap();
    // Microsoft's linker delays an ordinary import library. MinGW's helper then stands in for its own.
    let imports = if target().is_msvc() { "-l" } else { "-y" };
    let dlltool =
        if target().is_msvc() { "llvm-dlltool-19".into() } else { target().tool("dlltool") };
    let machine = if is_64_bit() { "i386:x86-64" } else { "i386" };
    for (tool, words) in [
        (target().tool("windres"), "version.rc version.obj".to_owned()),
        (dlltool, format!("-m {machine} -d late.def {imports} late.lib")),
    ] {
        output_of(Command::new(tool).current_dir(&folder).args(words.split(' ')));
    }
    let c = if is_64_bit() { "" } else { "_" };
    let delay = format!(
        "/delayload:spellcheck.dll mingwex.lib /alternatename:__image_base__={c}__ImageBase"
    );
    let parts = ["version.obj", "late.lib"].map(|name| folder.join(name).display().to_string());
    [Mode::Run, Mode::Linked].map(|mode| {
        let build = source("desktop.cpp").link(mode.link()).flags(parts.clone());
        build.linker_flag("-lmingwex", &delay).build()
    })
});

fn program(mode: Mode) -> &'static Program {
    &PROGRAMS[usize::from(mode == Mode::Linked)]
}

#[track_caller]
fn report(mode: Mode, arguments: &[&str]) -> Report {
    let (outcome, mut reports) =
        finish_with_reports(mode.direct_command(program(mode)).args(arguments));
    assert_eq!(reports.len(), 1, "{outcome:?}");
    reports.remove(0)
}

/// The command's JSON for these words, run in `folder`.
fn json_of(folder: &Path, words: &[&str]) -> Vec<Report> {
    Report::all_in(
        &product::cli(target()).current_dir(folder).args(words).finish().succeeded().stdout,
    )
}

#[test]
fn a_report_never_lands_in_a_file_that_got_the_number_of_standard_error() {
    for case in
        ["frees-console", "borrows-console", "closes-stderr", "reopens-stderr", "sets-stderr"]
    {
        let is_logged = matches!(case, "reopens-stderr" | "sets-stderr");
        let folder = scratch();
        let mut command = program(Mode::Linked).command();
        command.current_dir(folder.path()).env("SPARE", target().path(folder.path()));
        let outcome = command.arg(case).finish();
        let read = |name: &str| fs::read_to_string(folder.path().join(name));
        for letter in 'a'..='p' {
            assert_eq!(read(&format!("{letter}.txt")).unwrap(), "", "{outcome:?}");
        }
        assert_eq!(
            read("log").is_ok_and(|log| log.contains("Callstack")),
            is_logged,
            "{outcome:?}"
        );
        let spare = folder.path().join("barewalk/desktop");
        assert_eq!(spare.exists(), !is_logged, "{outcome:?}");
        assert!(is_logged || Report::all_in_folder(&spare).len() == 1);
    }
}

#[test]
fn a_report_that_is_asked_for_is_saved_when_standard_error_has_gone() {
    let (folder, mut command) = (scratch(), program(Mode::Linked).command());
    command
        .env("SPARE", target().path(folder.path()))
        .arg("asks-without-stderr")
        .finish()
        .succeeded();
    let report = Report::only_in_folder(&folder.path().join("barewalk/desktop"));
    assert_eq!(report.json["cause"]["kind"], "requested");
}

#[test]
fn the_reason_is_the_message() {
    for mode in [Mode::Linked, Mode::Run] {
        for (case, ending) in [
            ("throws", "uncaught app::Full: disk is full"),
            ("promises", "uncaught app::Full: disk is full"),
            ("asserts", ": Assertion 'zero > 0' failed."),
            ("delay-loads", "spellcheck.dll could not be loaded"),
        ] {
            let crash = &report(mode, &[case]).json["crash"];
            let message = crash["message"].as_str().unwrap_or_default();
            assert!(message.ends_with(ending), "{case}, {mode:?}: {crash}");
            assert!(case != "asserts" || message.contains("desktop.cpp:"), "{message}");
        }
    }
    assert_eq!(report(Mode::Run, &["raises"]).json["crash"]["message"], "raise(SIGSEGV)");
}

#[test]
fn parameters_and_file_versions_are_in_every_form_of_a_report() {
    for mode in [Mode::Linked, Mode::Run] {
        let folder = scratch();
        let mut command = mode.direct_command(program(mode));
        command.env("BAREWALK_REPORT_DIR", target().path(folder.path()));
        let outcome = command.env("BAREWALK_MINIDUMP", "1").arg("parameters").finish();
        fs::write(folder.path().join("log.txt"), &outcome.stderr).unwrap();
        let mut forms = Report::all_in_folder(folder.path());
        // Wine passes wildcards on, as `cmd.exe` does.
        forms.extend(json_of(folder.path(), &["dump", "--json", "*.dmp"]));
        forms.extend(json_of(folder.path(), &["symbolize", "--json", "lo?.txt"]));
        assert_eq!(forms.len(), 3, "{outcome:?}");
        for Report { json, .. } in forms {
            assert_eq!(json["crash"]["parameters"], Value::from(["0x1", "0x8007000e", "0x3"]));
            let own =
                json["modules"].as_array().unwrap().iter().find(|it| it["name"] == "desktop.exe");
            assert_eq!(own.unwrap()["version"], "1.2.300.65535");
        }
    }
}

#[test]
fn a_library_that_was_unloaded_is_named() {
    let library = source("leaver.c").library().build();
    let place = format!("leaver.dll+{:#x}", library.symbols().offset_of("leave"));
    for mode in [Mode::Linked, Mode::Run] {
        let warnings =
            &report(mode, &["calls-unloaded", &target().path(&library.path)]).json["warnings"];
        let says = |words: &str| warnings.to_string().contains(words);
        assert!(says(&place) && says("has been unloaded"), "{mode:?}: {warnings}");
        // There the runtime's DLL is unloaded from the same addresses, and so is named too.
        assert!(says(&format!("{place}, which")) || target() == Target::MSVC_32, "{warnings}");
    }
}

#[test]
fn the_walk_goes_on_beyond_the_kernels_calls() {
    for mode in [Mode::Linked, Mode::Run] {
        // Wine 8 keeps a callback's caller to itself, which then is a guess. Other systems may not.
        for (case, caller, is_proved) in [("apc", "main", true), ("window", "opens_window", false)]
        {
            let report = report(mode, &[case]);
            let (names, frames) = (report.stack(0, &[program(mode)]), report.frames(0));
            let found = names.iter().position(|name| name == caller).map(|index| &frames[index]);
            assert!(
                found.is_some_and(|frame| frame.guess != is_proved || !(is_proved || is_wine_8())),
                "{case}: {names:?} {frames:?}"
            );
            assert!(report.threads()[0]["end"] == "root" || !is_proved, "{case}: {names:?}");
            // A signature would begin at such a frame.
            assert!(frames.iter().all(|frame| frame.method != "signal"), "{case}: {frames:?}");
        }
    }
}

#[test]
fn cold_code_is_not_named_after_the_function_before_it() {
    let (folder, program) = (scratch(), program(Mode::Run));
    fs::write(folder.path().join("r.json"), report(Mode::Run, &["throws"]).json.to_string())
        .unwrap();
    let symbols = target().path(program.twin.parent().unwrap());
    let named = json_of(folder.path(), &["symbolize", "--json", "--symbols", &symbols, "r.json"]);
    let frames = named[0].threads()[0]["frames"].as_array().unwrap();
    assert_eq!(frames.iter().filter(|frame| frame["function"] == "main").count(), 1, "{frames:?}");
}

#[test]
fn run_starts_a_program_as_cmd_does() {
    let folder = scratch();
    fs::copy(&program(Mode::Run).path, folder.path().join("desktop.exe")).unwrap();
    fs::write(folder.path().join("launch.cmd"), "@echo [%1] [%2]\r\n@exit 7\r\n").unwrap();
    let run = format!("\"{}\" run  \"--raw\" -- ", target().path(&product::cli_path(target())));
    let words = r#" line  DIR="C:\My Files\" /out:"a b" *.cmd"#;
    for (line, ending, status) in
        [(format!("desktop{words}"), words, 0), ("launch \"a b\" c".into(), "[\"a b\"] [c]", 7)]
    {
        for before in ["", &run] {
            fs::write(folder.path().join("go.bat"), format!("@{before}{line}\r\n")).unwrap();
            let outcome = target()
                .command("cmd.exe")
                .current_dir(folder.path())
                .args(["/c", "go.bat"])
                .finish();
            assert!(outcome.stdout.trim_end().ends_with(ending), "{outcome:?}");
            assert_eq!(outcome.status.code(), Some(status), "{outcome:?}");
        }
    }
}

#[test]
fn an_except_block_that_asks_the_system_runs_under_run_too() {
    let (target, build) = if target().is_msvc() {
        (target(), source("saves_work.c"))
    } else {
        // Only for x64 does clang have such blocks with MinGW.
        let target = target().with_arch("x86_64");
        let runtime = output_of(Command::new(target.tool("gcc")).arg("-print-libgcc-file-name"));
        let libraries = format!("-L{}", Path::new(runtime.trim()).parent().unwrap().display());
        let flags = ["--target=x86_64-w64-mingw32", "-fms-extensions", &libraries];
        (target, source("saves_work.c").target(target).compiler("clang-19").flags(flags))
    };
    let program = build.build();
    for filter in [None, Some("filter")] {
        assert_eq!(program.command().args(filter).finish().status.code(), Some(42));
        let mut run = product::cli(target);
        let outcome = run.args(["run", "--", &target.path(&program.path)]).args(filter).finish();
        assert_eq!(outcome.status.code(), Some(42), "{outcome:?}");
    }
}

#[test]
fn pid_turns_on_the_privilege_that_opens_a_service() {
    let line = format!("{} pid 4294967292", target().path(&product::cli_path(target())));
    let outcome = source("guest.c").build().command().args(["privilege", &line]).finish();
    assert_eq!(outcome.stdout, "own 0, child's 1", "{outcome:?}");
}
