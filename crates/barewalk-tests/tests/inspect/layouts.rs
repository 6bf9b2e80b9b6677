//! Modules that lie in memory in odd ways. Every source must see them alike.

use std::{fs, path::Path, process::Command};

use barewalk_tests::{
    Build, Launch, Program, Report, Target, product, product::output_of, scratch, wait_until,
};

use crate::support::*;

fn chain(target: Target, flags: &[&str]) -> Program {
    let own = ["-nostdlib", "-Wl,--build-id,-e,outer,-Bsymbolic"];
    Build::new("layouts/chain.c").target(target).library().flags(own).flags(flags.to_vec()).build()
}

fn layouts(target: Target, flags: &[&str]) -> Program {
    Build::new("layouts/layouts.c").target(target).flags(flags.to_vec()).build()
}

/// The program, each caller's offset, and the path and identity of each frame's module.
fn summary(report: &Report) -> Vec<String> {
    assert_eq!(report.threads()[0]["end"], "root", "{report:?}");
    let modules = report.json["modules"].as_array().unwrap();
    let frames = report.frames(0).into_iter().enumerate().map(|(depth, frame)| {
        let named =
            |module: &&barewalk_tests::Value| module["name"].as_str() == frame.module.as_deref();
        let [module] = Vec::from_iter(modules.iter().filter(named))[..] else {
            panic!("{report:?}")
        };
        assert!(!frame.guess && module["code_id"].is_string(), "{report:?}");
        format!(
            "{} {} {:x?}",
            module["path"],
            module["code_id"],
            frame.offset.filter(|_| depth > 0)
        )
    });
    [report.json["program"].to_string()].into_iter().chain(frames).collect()
}

/// `words` run the program, but for its last argument. Returns the handler's report.
#[track_caller]
fn assert_sources_agree(target: Target, words: &[&Path], library: &Program) -> Report {
    let folder = scratch();
    let command = |last: &str| {
        let mut command = Command::new(words[0]);
        command.args(&words[1..]).arg(last);
        command
    };
    let (own, traced) = (folder.path().join("own"), folder.path().join("traced"));
    let mut preloaded = command("crash");
    target.preload(&mut preloaded, &product::preload_library(target));
    preloaded.env("BAREWALK_REPORT_DIR", &own).env("BAREWALK_MINIDUMP", "1").finish();
    let handler = Report::only_in_folder(&own);
    let offsets = handler.frames(0).into_iter().take(2).map(|frame| frame.offset.unwrap());
    let functions = offsets.map(|offset| library.symbols().function_at(offset - 1));
    assert!(functions.eq([Some("leaf"), Some("outer")]), "{words:?}: {handler:?}");

    let mut run = barewalk("run");
    run.arg("--minidump")
        .arg("--report-dir")
        .arg(&traced)
        .arg("--")
        .args(words)
        .arg("crash")
        .finish();
    let running = started(&mut command("wait"));
    let live = wait_until("the loop", || {
        let report = barewalk("pid")
            .arg("--json")
            .arg(running.child.id().to_string())
            .finish()
            .json_report();
        let top = &report.frames(0)[..];
        (top.len() == handler.frames(0).len() && top[0].module == handler.frames(0)[0].module)
            .then_some(report)
    });
    // By default the kernel saves a header only from the start of a file.
    let filter = if words.contains(&Path::new("bundled")) { "0x37" } else { "0x33" };
    let core = core_by(command("crash"), target, folder.path(), filter);
    let of_dumps = |path: &Path| dump(path, &[library.path.parent().unwrap()]);
    for (source, report) in [
        ("run", Report::only_in_folder(&traced)),
        ("pid", live),
        ("the handler's minidump", of_dumps(&own)),
        ("run's minidump", of_dumps(&traced)),
        ("a core", of_dumps(&core)),
    ] {
        assert_eq!(summary(&report), summary(&handler), "{words:?} by {source}");
    }
    handler
}

#[test]
fn a_library_is_found_however_it_was_mapped() {
    for target in NATIVE {
        let (program, library, folder) = (layouts(target, &[]), chain(target, &[]), scratch());
        for way in ["plain", "twice", "moved", "namespace", "damaged"] {
            assert_sources_agree(target, &[&program.path, way.as_ref(), &library.path], &library);
        }
        let bundle = folder.path().join("bundle");
        fs::write(&bundle, [vec![0; 0x4000], fs::read(&library.path).unwrap()].concat()).unwrap();
        assert_sources_agree(target, &[&program.path, "bundled".as_ref(), &bundle], &library);
    }
}

#[test]
fn a_module_is_found_however_it_was_linked() {
    let target = Target::HOST;
    for (of_program, of_library, way) in [
        ("-Wl,-z,noseparate-code", "-Wl,-z,noseparate-code", "moved"),
        ("-no-pie", "-Wl,-Ttext-segment=0x3000000", "twice"),
        ("-Wl,-z,max-page-size=0x10000", "-Wl,-z,max-page-size=0x10000", "twice"),
    ] {
        let (program, library) = (layouts(target, &[of_program]), chain(target, &[of_library]));
        assert_sources_agree(target, &[&program.path, way.as_ref(), &library.path], &library);
    }
}

#[test]
fn a_program_that_was_started_through_its_loader_has_its_own_name() {
    let (target, loader) = (Target::HOST, Path::new("/lib64/ld-linux-x86-64.so.2"));
    for flags in ["-pie", "-no-pie"] {
        let (program, library) = (layouts(target, &[flags]), chain(target, &[]));
        let words = [loader, &program.path, "plain".as_ref(), &library.path];
        let report = assert_sources_agree(target, &words, &library);
        assert_eq!(report.json["program"], program.path.to_str().unwrap());
    }
}

#[test]
fn a_program_that_was_rewritten_after_linking_keeps_its_identity() {
    let (target, folder) = (Target::HOST, scratch());
    let (program, library) = (layouts(target, &["-Wl,--emit-relocs"]), chain(target, &[]));
    let [bolted, patched, noteless] =
        ["bolted", "patched", "noteless"].map(|name| folder.path().join(name));
    output_of(Command::new("llvm-bolt-19").arg(&program.twin).arg("-o").arg(&bolted));
    output_of(
        Command::new("patchelf")
            .args(["--set-rpath", &"/long".repeat(1000), "--output"])
            .args([&patched, &program.path]),
    );
    // As Go links programs: no `PT_NOTE` covers the build id.
    let mut bytes = fs::read(&program.path).unwrap();
    for kind in (0..usize::from(bytes[56])).map(|index| 64 + 56 * index) {
        if bytes[kind..kind + 4] == [4, 0, 0, 0] {
            bytes[kind] = 0;
        }
    }
    fs::write(folder.path().join("bytes"), bytes).unwrap();
    output_of(Command::new("install").arg(folder.path().join("bytes")).arg(&noteless));
    for file in [bolted, patched, noteless] {
        assert_sources_agree(target, &[&file, "plain".as_ref(), &library.path], &library);
    }
}
