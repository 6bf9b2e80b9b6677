//! Sampling seldom meets the stacks that crashes have, so each is stepped to its fatal signal.

use crate::judge::{is_full, program, stepping};
use barewalk_tests::{Build, Target};
use nix::sys::signal::Signal::{self, SIGABRT, SIGILL, SIGSEGV};

const C_ENDINGS: [(&str, Signal); 7] = [
    ("abort", SIGABRT),
    ("assert", SIGABRT),
    ("null", SIGSEGV),
    ("trap", SIGILL),
    ("longjmp", SIGABRT),
    ("loop", SIGSEGV),
    ("jit", SIGABRT),
];
const CPP_ENDINGS: [(&str, Signal); 2] = [("throw", SIGABRT), ("cleanup", SIGABRT)];

fn dies_with_exact_stacks(target: Target, build: Build, endings: &[(&str, Signal)]) {
    let program = build.target(target).build();
    for &(ending, signal) in endings {
        let score = stepping::judge(target, &program, &[ending], stepping::Stacks::Last);
        let summary = format!("{} {ending}: {score}", program.twin.display());
        assert_eq!(score.fatal_signal, Some(signal as i32), "{summary}");
        assert!(score.frames > 0 && score.misses() == 0, "{summary}");
        if let Some(doubt) = score.last_doubt {
            panic!("{summary}\nunproved beyond {doubt}");
        }
    }
}

fn levels() -> &'static [&'static str] {
    if is_full() { &["-O0", "-O1", "-O2", "-O3", "-Os"] } else { &["-O2"] }
}

#[test]
fn with_glibc() {
    let endings = [&C_ENDINGS[..], &CPP_ENDINGS].concat();
    for level in levels() {
        let build = || program("endings.cpp").flags([*level]);
        dies_with_exact_stacks(Target::LINUX_64, build(), &endings);
        dies_with_exact_stacks(Target::LINUX_32, build(), &endings);
        dies_with_exact_stacks(Target::LINUX_64, build().compiler("clang++-19"), &endings);
    }
}

#[test]
fn with_static_musl() {
    for level in levels() {
        let build =
            program("endings.c").compiler("musl-gcc").tables(false).flags([*level, "-static"]);
        dies_with_exact_stacks(Target::LINUX_64, build, &C_ENDINGS);
    }
}

#[test]
fn by_a_rust_panic() {
    for target in [Target::LINUX_64, Target::LINUX_32] {
        dies_with_exact_stacks(target, program("traits.rs").tables(false), &[("panic", SIGABRT)]);
    }
}
