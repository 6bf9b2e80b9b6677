//! Programs in C, which are really linked with barewalk.

use std::process::Command;

use barewalk_tests::{Build, Link, Target, product::output_of};

use crate::ways::{Case, EACH_WAY, Way, source};

fn built(build: Build, way: Way) -> Command {
    let Way::Linked(link) = way else { return build.build().command() };
    build
        .link(link)
        .flags([source("installer.c").to_str().unwrap(), "-Wl,--undefined=barewalk_install"])
        .build()
        .command()
}

#[test]
fn every_kind_of_blocking_call_under_ignored_signals() {
    for target in [Target::LINUX_64, Target::LINUX_32] {
        let command = |way| built(Build::new(source("blocking.c")).target(target), way);
        let alone = Case { target, ..Case::new(&command) }.is_unchanged(&EACH_WAY).outcome;
        assert_eq!(alone.stdout.matches(": 1000000\n").count(), 9, "{alone:?}");
    }
}

/// Healthy, and then with a fault, of which the sanitizer must give its account.
fn sanitizer(compiler: &str, name: &str, ways: &[Way]) {
    let healthy = |way| {
        let build = Build::new(source("sanitized.c")).target(Target::HOST).compiler(compiler);
        let mut command = built(build.flags([format!("-fsanitize={name}")]), way);
        if (compiler, name, way) == ("gcc", "address", Way::Preloaded) {
            let runtime = output_of(Command::new(compiler).arg("-print-file-name=libasan.so"));
            command.env("LD_PRELOAD", runtime.trim());
        }
        if way == Way::Run {
            command.env("ASAN_OPTIONS", "detect_leaks=0");
        }
        command
    };
    Case::new(&healthy).is_unchanged(ways);
    let faulty = |way| {
        let mut command = healthy(way);
        command.arg("fault");
        command
    };
    let account = if name == "undefined" {
        "runtime error: store to null"
    } else {
        "SEGV on unknown address"
    };
    Case::new(&faulty).crashes_alike(ways, account, |_| {});
}

#[test]
fn address_sanitizer() {
    for compiler in ["gcc", "clang-19"] {
        sanitizer(compiler, "address", &EACH_WAY);
    }
}

#[test]
fn thread_sanitizer() {
    for compiler in ["gcc", "clang-19"] {
        sanitizer(compiler, "thread", &EACH_WAY);
    }
}

#[test]
fn undefined_behaviour_sanitizer() {
    for compiler in ["gcc", "clang-19"] {
        sanitizer(compiler, "undefined", &EACH_WAY);
    }
}

#[test]
fn memory_sanitizer() {
    sanitizer("clang-19", "memory", &EACH_WAY);
}

/// It traces the program itself, and so cannot work under `run`.
#[test]
fn leak_sanitizer() {
    let ways = [Way::Preloaded, Way::Linked(Link::Shared), Way::Linked(Link::Static), Way::Sampled];
    for compiler in ["gcc", "clang-19"] {
        sanitizer(compiler, "leak", &ways);
    }
}
