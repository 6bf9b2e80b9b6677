//! Microsoft's C++ exceptions and C runtime, in programs from `clang-cl` that their PDBs name.

use std::{fs, path::Path};

use barewalk_tests::{Launch, Link, Program, Report, Target, installed_tool, product, scratch};

use crate::support::{exit_code, finish_with_reports, is_64_bit, launcher, source, target};

fn program(link: Link) -> Program {
    source("msvc.cpp").link(link).build()
}

/// Asserts that the PDB names the program's frames, which are proved.
#[track_caller]
fn assert_named(report: &Report, program: &Program) {
    let folder = scratch();
    fs::write(folder.path().join("r.json"), report.json.to_string()).unwrap();
    let mut symbolize = product::cli(Target::HOST);
    symbolize
        .args(["symbolize", "--json", "--symbols"])
        .args([&program.twin.with_extension("pdb"), &folder.path().join("r.json")]);
    let named = symbolize.finish().json_report();
    let frames = named.threads()[0]["frames"].as_array().unwrap().iter();
    let own = frames.filter(|it| {
        it["guess"] == false && it["file"].as_str().is_some_and(|it| it.ends_with("msvc.cpp"))
    });
    assert_eq!(
        Vec::from_iter(own.map(|it| it["function"].as_str().unwrap())),
        ["fails", "main"],
        "{named:?}"
    );
    assert_eq!(named.threads()[0]["end"], "root");
}

#[test]
fn both_libraries_report_with_the_reason() {
    for (case, code, message) in [
        ("divide", "0xc0000094", None),
        ("abort", "0x40000015", None),
        ("assert", "0x40000015", Some("disk.cpp:12: Assertion 'größe > 0' failed.")),
        ("throw", "0xe06d7363", Some("uncaught app::Full: disk is full")),
        ("throw-own", "0xe06d7363", Some("uncaught app::Own: its own words")),
        ("throw-fickle", "0xe06d7363", Some("uncaught app::Fickle")),
        ("throw-int", "0xe06d7363", Some("uncaught int")),
    ] {
        for program in [Link::Shared, Link::Static].map(program) {
            let (outcome, reports) = finish_with_reports(program.command().arg(case));
            let [report] = &reports[..] else { panic!("{outcome:?}") };
            let crash = &report.json["crash"];
            assert_eq!(
                (crash["code"].as_str(), crash["message"].as_str()),
                (Some(code), message),
                "{outcome:?}"
            );
            assert_named(report, &program);
        }
    }
}

/// conda-forge has Microsoft's runtime only for x64. For x86, `crashes.rs` has a stand-in.
#[test]
fn an_abort_and_an_invalid_parameter_end_as_the_runtime_wants() {
    const FAIL_FAST: u64 = 0xc000_0409;
    let (folder, program) = (scratch(), program(Link::Static));
    let real = is_64_bit().then(|| installed_tool("ucrtbase.dll"));
    for file in [&program.path].into_iter().chain(&real) {
        fs::copy(file, folder.path().join(file.file_name().unwrap())).unwrap();
    }
    let path = |file: &Path| target().path(file);
    let run = [path(&product::cli_path(target())), "run".into(), "--".into()];
    let (abort_status, invalid_code) =
        if real.is_some() { (FAIL_FAST, FAIL_FAST) } else { (3, 0xc000_0417) };
    for (before, case, code, status) in [
        (&[][..], "abort", 0x4000_0015, abort_status),
        (&run[..], "invalid-parameter", invalid_code, invalid_code),
    ] {
        let mut command = launcher();
        command.env("WINEDLLOVERRIDES", "winedbg.exe=d;ucrtbase=n,b").args(before);
        let (outcome, reports) =
            finish_with_reports(command.args([&path(&folder.path().join(program.name())), case]));
        let [report] = &reports[..] else { panic!("{outcome:?}") };
        assert_eq!(report.json["crash"]["code"], format!("{code:#x}"), "{outcome:?}");
        assert_eq!(exit_code(&outcome), status, "{outcome:?}");
        let beside = format!("{}\\ucrtbase.dll", path(folder.path()));
        let modules = report.json["modules"].as_array().unwrap();
        assert_eq!(modules.iter().any(|it| it["path"] == *beside), real.is_some(), "{outcome:?}");
        assert_named(report, &program);
    }
}
