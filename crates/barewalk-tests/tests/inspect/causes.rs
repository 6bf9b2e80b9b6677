//! Each kind of cause, in a stripped and optimised program, from every source.

use std::{fs, path::Path, process::Command};

use barewalk_tests::{Build, Launch, Link, Program, Report, Target, Value, hex, product, scratch};

use crate::support::*;

fn causes(target: Target) -> Build {
    let flags = ["-D_GLIBCXX_ASSERTIONS", "-fstack-protector-explicit", "-D_WIN32_WINNT=0x602"];
    let runtime = if target.is_windows() { "-static" } else { "-pthread" };
    Build::new("causes/causes.cpp").target(target).flags(flags).flags([runtime])
}

/// A program with barewalk, and the same without.
struct Pair(Program, Program);

impl Pair {
    fn of(build: &Build) -> Self {
        Self(build.clone().link(Link::Static).build(), build.build())
    }

    /// Each source's name, its program and its report. The handler's is first.
    fn reports(&self, scene: &str) -> Vec<(&'static str, &Program, Report)> {
        let (Self(linked, plain), folder) = (self, scratch());
        let target = plain.target;
        let (own, traced) = (folder.path().join("own"), folder.path().join("traced"));
        let of_dump = |path: &Path, program: &Program| {
            let system = match target {
                _ if target.is_windows() => wine_libraries(target).into(),
                _ => target.system_libraries(),
            };
            dump(path, &[program.path.parent().unwrap(), &system])
        };
        let crashed =
            linked.command().arg(scene).env("BAREWALK_REPORT_DIR", target.path(&own)).finish();
        assert!(crashed.stderr.contains("barewalk: saved"), "{crashed:?}");
        let mut reports = vec![
            ("the handler", linked, Report::only_in_folder(&own)),
            ("the handler's minidump", linked, of_dump(&own, linked)),
        ];
        if !target.is_emulated() {
            let mut run = product::cli(if target.is_windows() { target } else { Target::HOST });
            run.args(["run", "--raw", "--minidump", "--report-dir", &target.path(&traced), "--"]);
            run.args([&target.path(&plain.path), scene]).finish();
            reports.push(("run", plain, Report::only_in_folder(&traced)));
            reports.push(("run's minidump", plain, of_dump(&traced, plain)));
        }
        if NATIVE.contains(&target) {
            let mut crash = plain.command();
            crash.arg(scene);
            let core = core_by(crash, target, folder.path(), "0x33");
            reports.push(("a core", plain, of_dump(&core, plain)));
        }
        reports
    }
}

/// The function that holds an address of the program.
fn function_at<'a>(report: &Report, program: &'a Program, address: &Value) -> Option<&'a str> {
    let modules = report.json["modules"].as_array().unwrap();
    let own = modules.iter().find(|module| module["name"] == program.name()).unwrap();
    let offset = hex(address.as_str()?) - hex(own["base"].as_str().unwrap());
    program.symbols().function_at(offset)
}

fn summary(report: &Report, program: &Program) -> String {
    let cause = &report.json["cause"];
    let small = |address: &&str| hex(address) < 0x1000 || address.ends_with("bad0000");
    let words = [
        cause["kind"].as_str(),
        cause["access"].as_str(),
        cause["address"].as_str().filter(small),
        cause["origin"]["kind"].as_str(),
        function_at(report, program, &cause["origin"]["pc"]),
    ];
    Vec::from_iter(words.into_iter().flatten()).join(" ")
}

fn assert_causes(target: Target) {
    let (is_linux, is_x86) = (!target.is_windows(), !target.is_emulated());
    let is_64_bit = target.arch.ends_with("64");
    let (pair, mut wrong) = (Pair::of(&causes(target)), Vec::new());
    for (scene, exists, wanted) in [
        ("returned", true, "null-dereference read 0x24 returned returned"),
        ("argument", true, "null-dereference write 0x24 argument main"),
        ("loaded", true, "null-dereference read 0x24 loaded loaded"),
        ("spilled", true, "null-dereference read 0x24 returned spilled"),
        ("either", true, "null-dereference read 0x24"),
        ("wild", true, "bad-access write 0xbad0000 argument main"),
        ("non-canonical", is_64_bit, "bad-access write argument main"),
        ("below-stack", is_linux, "bad-access write argument"),
        ("read-only", true, "read-only-write write argument main"),
        ("misaligned", true, "misaligned-access read argument main"),
        ("truncated", is_linux, "truncated-file write argument main"),
        ("null-call", true, "null-call execute 0x0"),
        ("bad-call", true, "bad-call execute 0xbad0000"),
        ("illegal", true, "illegal-instruction"),
        ("trap", true, "trap"),
        ("overflow", true, "stack-overflow"),
        ("overrun", true, "stack-smashed"),
        ("cookie", is_linux, "stack-smashed"),
        ("double-free", is_linux, "heap-corruption"),
        ("bad-alloc", is_linux, "out-of-memory"),
        ("by-zero", target.arch != "aarch64", "divide-by-zero"),
        ("least", is_x86, "integer-overflow"),
        ("assert", is_linux, "assertion"),
        ("throw", is_linux, "uncaught-exception"),
        ("pure", is_linux, "pure-virtual-call"),
        ("abort", true, "abort"),
        ("sent", is_linux, "sent"),
    ] {
        for (source, program, report) in if exists { pair.reports(scene) } else { Vec::new() } {
            let found = summary(&report, program);
            // The caller is a lambda there.
            if found != wanted && !(scene == "below-stack" && found.starts_with(wanted)) {
                wrong.push(format!(
                    "{scene} by {source}: {found}; {}",
                    report.json["cause"]["text"]
                ));
            }
        }
    }
    assert!(wrong.is_empty(), "{wrong:#?}");
}

#[test]
fn every_source_gives_the_cause_on_linux_x86_64() {
    assert_causes(Target::LINUX_64);
}

#[test]
fn every_source_gives_the_cause_on_linux_x86() {
    assert_causes(Target::LINUX_32);
}

#[test]
fn every_source_gives_the_cause_on_linux_aarch64() {
    assert_causes(Target::LINUX_ARM_64);
}

#[test]
fn every_source_gives_the_cause_on_linux_arm() {
    assert_causes(Target::LINUX_ARM_32);
}

#[test]
fn every_source_gives_the_cause_on_windows_x86_64() {
    assert_causes(Target::WINDOWS_64);
}

#[test]
fn every_source_gives_the_cause_on_windows_x86() {
    assert_causes(Target::WINDOWS_32);
}

#[test]
fn every_source_gives_the_message() {
    let mut wrong = Vec::new();
    for (target, runtime) in [
        (Target::LINUX_64, "-shared-libgcc"),
        (Target::LINUX_64, "-static-libstdc++"),
        (Target::LINUX_32, "-shared-libgcc"),
        (Target::LINUX_ARM_64, "-static-libstdc++"),
        (Target::LINUX_ARM_32, "-shared-libgcc"),
        (Target::LINUX_ARM_32, "-static-libstdc++"),
    ] {
        let pair = Pair::of(&causes(target).flags([runtime, "-Wl,-u,__cxa_pure_virtual"]));
        for (scene, ending) in [
            ("assert", "Assertion `zero == 42' failed."),
            ("double-free", "free(): double free detected in tcache 2"),
            ("throw", "uncaught std::runtime_error: disk full"),
            ("own-terminate", "uncaught std::runtime_error: disk full"),
            ("literal", "uncaught Literal: a literal"),
            ("number", "uncaught int"),
            ("pure", "pure virtual method called"),
            ("index", "Assertion '__n < this->size()' failed."),
            ("handled", "none"),
        ] {
            for (source, _, report) in pair.reports(scene) {
                let message = report.json["crash"]["message"].as_str().unwrap_or("none");
                if !message.ends_with(ending) {
                    wrong.push(format!("{} {runtime} {scene} by {source}: {message}", target.arch));
                }
            }
        }
    }
    assert!(wrong.is_empty(), "{wrong:#?}");
}

#[test]
fn a_panic_is_its_own_kind() {
    let folder = scratch();
    let source = folder.path().join("panics.rs");
    let install = "barewalk::install().unwrap()";
    fs::write(&source, format!("fn main() {{ {install}; panic!(\"no luck\") }}")).unwrap();
    let program = Build::new(&source).link(Link::Static).flags(["-Cpanic=abort"]).build();
    program.command().env("BAREWALK_REPORT_DIR", folder.path()).finish();
    assert_eq!(Report::only_in_folder(folder.path()).json["cause"]["kind"], "panic");
}

fn symbolize(program: &Program, report: &Path, options: &[&str]) -> Command {
    let mut command = barewalk("symbolize");
    command.args(options).arg("--symbols").arg(program.twin.parent().unwrap()).arg(report);
    command
}

#[test]
fn the_origin_is_named_and_the_reading_layout_leads_with_the_programs_line() {
    let (program, folder) = (causes(Target::HOST).build(), scratch());
    let saved = folder.path().join("saved.txt");
    for (scene, wanted) in [
        ("returned", "rax was returned by find(), called at causes.cpp:"),
        ("returned", "Cause: null pointer read at 0x24 by mov eax, [rax+0x24]; "),
        ("throw", "(runtime, from __cxa_throw)"),
        ("throw", "KEPT void fail() { throw"),
    ] {
        let outcome = barewalk("run").args(["--raw", "--"]).arg(&program.path).arg(scene).finish();
        fs::write(&saved, &outcome.stderr).unwrap();
        let named = |options| symbolize(&program, &saved, options).finish().succeeded();
        let (layout, json) = (named(&["--readable"]).stdout, named(&["--json"]).json_report());
        assert!(layout.contains(wanted) && !layout.contains("Callstack"), "{wanted}: {layout}");
        assert!(layout.find("\nIn ").unwrap() < layout.find("#0").unwrap(), "{layout}");
        assert!(named(&[]).stdout.contains("Callstack:"));

        fs::write(&saved, &layout).unwrap();
        let again = named(&["--json"]).json_report();
        assert_eq!(pcs(&again, 0), pcs(&json, 0), "{layout}");
        assert_eq!(again.json["cause"], json.json["cause"], "{layout}");
    }
}
