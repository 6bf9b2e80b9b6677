//! Captures inside a process.

use std::process::Command;

use crate::{
    Bench,
    measure::{Figures, command, figures, in_turns, median, medians, output},
};

const DEPTHS: [usize; 3] = [8, 32, 256];
const PEERS: [&str; 4] = ["libunwind", "framehop", "backtrace", "glibc"];
/// The C runtime's start, `main`, and the timing code.
const FRAMES_AROUND_WORKLOAD: usize = 6;

pub(crate) fn run(bench: &Bench) {
    repeated_stack(bench);
    different_stacks(bench);
    compiler(bench);
    first_capture(bench);
    hard_frames(bench);
}

fn repeated_stack(bench: &Bench) {
    println!("Warm capture of one repeated stack");
    let [tables, bare] = [("tables", true), ("bare", false)]
        .map(|(name, has)| bench.workload(name, has, &["-lcontenders"]));
    for depth in DEPTHS {
        let levels = (depth - FRAMES_AROUND_WORKLOAD).to_string();
        let mut without_tables = command(&bare, &["repeat", &levels]);
        without_tables.env("WITHOUT_TABLES", "1");
        // The machine's speed comes and goes, so only times of the same moment are divided.
        let runs = in_turns(15, figures, [command(&tables, &["repeat", &levels]), without_tables]);
        assert!(runs.iter().all(|[with, without]| with["frames"] == without["frames"]));
        let time = median(runs.iter().map(|[with, _]| with["barewalk"]));
        let ratio = |peer: &str| median(runs.iter().map(|[with, _]| with[peer] / with["barewalk"]));
        let cost =
            median(runs.iter().map(|[with, without]| without["barewalk"] / with["barewalk"]));
        println!("  {depth:3} frames: {}; without tables {cost:.2} of the time", row(time, ratio));
    }
}

fn different_stacks(bench: &Bench) {
    println!("Warm capture of different stacks, drawn from 32 functions");
    let program = bench.workload("varied", true, &[]);
    at_each_malloc(bench, &[32], || command(&program, &["varied", "32"]));
}

fn compiler(bench: &Bench) {
    println!("Warm capture at each malloc of GCC's C++ compiler");
    let compiler = output(&mut command("g++", &["-print-prog-name=cc1plus"]));
    at_each_malloc(bench, &DEPTHS, || {
        let flags = ["-quiet", "-fsyntax-only", "-D_GNU_SOURCE", "-imultiarch", "x86_64-linux-gnu"];
        let mut compile = command(compiler.trim(), &flags);
        compile.arg(concat!(env!("CARGO_MANIFEST_DIR"), "/programs/templates.cpp"));
        compile.args(["-o", "/dev/null"]);
        compile
    });
}

fn at_each_malloc(bench: &Bench, depths: &[usize], program: impl Fn() -> Command) {
    let tracked = |depth: usize| {
        let mut program = program();
        program.env("TRACK_MALLOC", depth.to_string());
        program.env("LD_PRELOAD", bench.own.join("libcontenders.so"));
        program
    };
    println!("  all agree on {} different stacks", figures(&mut tracked(0))["stacks"]);
    for &depth in depths {
        // Each contender begins equally often, so that all meet the same stacks.
        let turns = (0..=PEERS.len()).map(|turn| turn.to_string());
        let runs =
            Vec::from_iter(turns.map(|turn| figures(tracked(depth).env("FIRST_TURN", turn))));
        let sum = |name: &str| runs.iter().map(|run| run[name]).sum::<f64>();
        let mean = |name: &str| (name.to_owned(), sum(name) / sum(&format!("{name}-count")));
        let means: Figures = PEERS.into_iter().chain(["barewalk"]).map(mean).collect();
        println!(
            "  {depth:3} frames: {}; at least {} different stacks",
            row(means["barewalk"], |peer| means[peer] / means["barewalk"]),
            runs[0]["stacks"]
        );
    }
}

fn first_capture(bench: &Bench) {
    let first = |library: &str| {
        command(bench.workload(library, true, &[&format!("-l{library}")]), &["first", "27"])
    };
    let [ours, theirs] = medians(101, figures, [first("barewalk"), first("unwind")]);
    assert_eq!(ours["frames"], theirs["frames"]);
    let (frames, time) = (ours["frames"], ours["microseconds"]);
    println!(
        "First capture, {frames} frames: {time:.0} us, {:.2}x libunwind",
        theirs["microseconds"] / time
    );
}

fn hard_frames(bench: &Bench) {
    println!("Capture through a hard frame");
    let [linked, plugin] = ["liblinked.so", "libplugin.so"].map(|name| {
        let library = bench.scratch().join(name).display().to_string();
        let source = concat!(env!("CARGO_MANIFEST_DIR"), "/programs/library.c");
        output(&mut command(
            "cc",
            &["-O2", "-shared", "-fPIC", "-Wl,--build-id", source, "-o", &library],
        ));
        library
    });
    let program = bench.workload("hard", true, &["-lbarewalk", &linked, "-Wl,-z,lazy"]);
    // With so many levels, each capture has about 32 frames.
    for (kind, levels, description) in [
        ("unprovable", "30", "a frame that cannot be proved"),
        ("lazy", "23", "lazy binding"),
        ("signal", "23", "a signal frame"),
        ("plugin", "25", "a library that may be unloaded"),
        ("coroutine", "31", "a coroutine's stack"),
    ] {
        let [times] =
            medians(11, figures, [command(&program, &["hard", levels, "0", kind, &plugin])]);
        let (frames, first, repeated) = (times["frames"], times["first"], times["repeated"]);
        println!(
            "  {description}, {frames} frames: first {first:.0} us, repeated {repeated:.2} us"
        );
    }
}

fn row(nanoseconds: f64, ratio: impl Fn(&str) -> f64) -> String {
    let ratios = PEERS.map(|peer| format!("{:.1}x {peer}", ratio(peer)));
    format!("{nanoseconds:.0} ns, {}", ratios.join(", "))
}
