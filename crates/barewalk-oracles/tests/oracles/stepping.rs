use crate::judge::{is_full, program, random, stepping};
use barewalk_tests::{Build, Target};

const X86_TARGETS: [Target; 4] =
    [Target::LINUX_64, Target::LINUX_32, Target::WINDOWS_64, Target::WINDOWS_32];

/// Every optimisation level at length; otherwise `count` seeded ones for each call.
fn levels(random: &mut fastrand::Rng, count: usize) -> Vec<&'static str> {
    let mut levels = vec!["0", "1", "2", "3", "s"];
    if !is_full() {
        random.shuffle(&mut levels);
        levels.truncate(count);
    }
    levels
}

/// Judges each build, and holds all of them together to the product's promise.
fn all_exact(runs: impl IntoIterator<Item = (String, Target, Build, &'static [&'static str])>) {
    let (mut stacks, mut frames, mut misses, mut unflagged, mut log) = (0, 0, 0, 0, String::new());
    for (name, target, build, arguments) in runs {
        let score = stepping::judge(
            target,
            &build.target(target).build(),
            arguments,
            stepping::Stacks::All,
        );
        log += &format!("{} {name}: {score}\n", target.triple);
        assert!(
            score.stacks > 30 && score.misses.len() * 50 <= score.stacks,
            "under 98% exact:\n{log}"
        );
        stacks += score.stacks;
        frames += score.frames;
        misses += score.misses.len();
        unflagged += score.unflagged;
    }
    println!(
        "{log}in all: {stacks} stacks, {misses} not exact; {frames} frames, {unflagged} unflagged wrong"
    );
    assert!(misses * 200 <= stacks, "under 99.5% exact");
    assert!(unflagged * 5000 <= frames, "over 0.02% unflagged wrong frames");
}

fn optimised(source: &str, level: &str) -> Build {
    program(source).flags([format!("-O{level}"), "-foptimize-sibling-calls".into()])
}

fn by_clang(build: Build, target: Target, driver: &str) -> Build {
    let triple = target.tool("").trim_end_matches('-').to_owned();
    let runtime = format!("-L/usr/lib/gcc/{triple}/12-win32");
    build
        .compiler(driver)
        .flags([format!("--target={triple}")])
        .flags(target.is_windows().then_some(runtime))
}

#[test]
fn c_by_gcc_and_mingw() {
    let mut random = random();
    all_exact(X86_TARGETS.into_iter().flat_map(|target| {
        levels(&mut random, 2).into_iter().map(move |level| {
            (format!("gcc -O{level}"), target, optimised("shapes.c", level), &[][..])
        })
    }));
}

#[test]
fn c_by_clang() {
    let mut random = random().fork();
    all_exact(X86_TARGETS.into_iter().flat_map(|target| {
        levels(&mut random, 2).into_iter().map(move |level| {
            let build = by_clang(optimised("shapes.c", level), target, "clang-19");
            (format!("clang -O{level}"), target, build, &[][..])
        })
    }));
}

#[test]
fn hardened_c() {
    let flags =
        ["-fstack-clash-protection", "-fstack-protector-all", "-fcf-protection", "-fno-plt"];
    let build = || optimised("shapes.c", "2").flags(flags);
    all_exact(
        [Target::LINUX_64, Target::LINUX_32]
            .map(|target| ("hardened".into(), target, build(), &[][..])),
    );
}

#[test]
fn cpp_with_exceptions() {
    let mut random = random();
    let by_gcc = X86_TARGETS.map(|target| (target, false));
    let mut builds = [&by_gcc[..], &[(Target::LINUX_64, true)]].concat();
    // A throw takes a few hundred thousand steps.
    if !is_full() {
        random.shuffle(&mut builds);
        builds.truncate(2);
    }
    all_exact(builds.into_iter().flat_map(|(target, is_clang)| {
        levels(&mut random, 1).into_iter().map(move |level| {
            let build = optimised("objects.cpp", level);
            let (name, build) = if is_clang {
                ("clang++", by_clang(build, target, "clang++-19"))
            } else {
                ("g++", build)
            };
            (format!("{name} -O{level}"), target, build, &[][..])
        })
    }));
}

#[test]
fn rust() {
    let mut random = random();
    all_exact(X86_TARGETS.into_iter().flat_map(|target| {
        levels(&mut random, 1).into_iter().flat_map(move |level| {
            let build = || program("traits.rs").flags([format!("-Copt-level={level}")]);
            let run = |arguments: &'static [&'static str]| {
                (format!("rustc -O{level} {arguments:?}"), target, build(), arguments)
            };
            [run(&[]), run(&["panic"])].into_iter().take(if is_full() { 2 } else { 1 })
        })
    }));
}

#[test]
fn helpers_that_rebuild_their_callers_frame() {
    let target = Target::WINDOWS_32;
    let score = stepping::judge(
        target,
        &program("helpers.c").target(target).build(),
        &[],
        stepping::Stacks::All,
    );
    assert!(score.stacks > 40 && score.misses.is_empty(), "{score}");
}
