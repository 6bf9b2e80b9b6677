use crate::judge::{
    is_full, program, random,
    stepping::{self, Score, Stacks},
};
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

/// One run of one build.
struct Run {
    name: String,
    target: Target,
    build: Build,
    arguments: &'static [&'static str],
}

impl Run {
    fn new(name: String, target: Target, build: Build) -> Self {
        Self { name, target, build: build.target(target), arguments: &[] }
    }

    fn judge(&self) -> Score {
        stepping::judge(self.target, &self.build.build(), self.arguments, Stacks::All)
    }
}

/// The product's promise for stacks without tables. The limit on guesses keeps a walker from
/// meeting it by marking every frame.
#[test]
fn stacks_without_tables_are_exact_and_no_error_is_unmarked() {
    let runs = [c_by_gcc_and_mingw(), c_by_clang(), hardened_c(), cpp_with_exceptions(), rust()];
    let (mut all, mut broken) = (Score::default(), Vec::new());
    for run in runs.into_iter().flatten() {
        let (score, name) = (run.judge(), format!("{} {}", run.target.triple, run.name));
        println!("{name}: {score}");
        assert!(score.stacks > 30, "{name} hardly ran");
        if score.misses() * 100 > score.stacks {
            broken.push(format!("{name} is under 99% exact"));
        }
        all += score;
    }
    println!("in all: {all}");
    let limits = [
        (all.misses() * 2000 <= all.stacks, "under 99.95% exact in all"),
        (all.unmarked.is_empty(), "an error is not marked"),
        (all.guessed.len() * 100 <= all.stacks, "over 1% of the stacks have a guess"),
    ];
    broken.extend(limits.iter().filter(|(holds, _)| !holds).map(|(_, limit)| limit.to_string()));
    assert!(broken.is_empty(), "{broken:#?}");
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

fn c_by_gcc_and_mingw() -> Vec<Run> {
    let (mut runs, mut random) = (Vec::new(), random());
    for target in X86_TARGETS {
        for level in levels(&mut random, 2) {
            runs.push(Run::new(format!("gcc -O{level}"), target, optimised("shapes.c", level)));
        }
    }
    runs
}

fn c_by_clang() -> Vec<Run> {
    let (mut runs, mut random) = (Vec::new(), random().fork());
    for target in X86_TARGETS {
        for level in levels(&mut random, 2) {
            let build = by_clang(optimised("shapes.c", level), target, "clang-19");
            runs.push(Run::new(format!("clang -O{level}"), target, build));
        }
    }
    runs
}

fn hardened_c() -> Vec<Run> {
    let flags =
        ["-fstack-clash-protection", "-fstack-protector-all", "-fcf-protection", "-fno-plt"];
    let run = |target| Run::new("hardened".into(), target, optimised("shapes.c", "2").flags(flags));
    [Target::LINUX_64, Target::LINUX_32].map(run).into()
}

fn cpp_with_exceptions() -> Vec<Run> {
    let (mut runs, mut random) = (Vec::new(), random());
    let by_gcc = X86_TARGETS.map(|target| (target, false));
    let mut builds = [&by_gcc[..], &[(Target::LINUX_64, true)]].concat();
    // A throw takes a few hundred thousand steps.
    if !is_full() {
        random.shuffle(&mut builds);
        builds.truncate(2);
    }
    for (target, is_clang) in builds {
        for level in levels(&mut random, 1) {
            let build = optimised("objects.cpp", level);
            let (name, build) = match is_clang {
                true => ("clang++", by_clang(build, target, "clang++-19")),
                false => ("g++", build),
            };
            runs.push(Run::new(format!("{name} -O{level}"), target, build));
        }
    }
    runs
}

fn rust() -> Vec<Run> {
    let (mut runs, mut random) = (Vec::new(), random());
    for target in X86_TARGETS {
        for level in levels(&mut random, 1) {
            let build = || program("traits.rs").flags([format!("-Copt-level={level}")]);
            runs.push(Run::new(format!("rustc -O{level}"), target, build()));
            if is_full() {
                let run = Run::new(format!("rustc -O{level} with a panic"), target, build());
                runs.push(Run { arguments: &["panic"], ..run });
            }
        }
    }
    runs
}

#[test]
fn helpers_that_rebuild_their_callers_frame() {
    let score = Run::new("helpers".into(), Target::WINDOWS_32, program("helpers.c")).judge();
    assert!(score.stacks > 40 && score.misses() == 0, "{score}");
}
