//! Captures inside a process.

use crate::{
    Bench,
    measure::{Figures, command, figures, medians, output},
};

const DEPTHS: [usize; 3] = [8, 32, 256];
const PEERS: [&str; 4] = ["libunwind", "framehop", "backtrace", "glibc"];
/// The C runtime's start, `main`, and the timing code.
const FRAMES_AROUND_WORKLOAD: usize = 6;

pub(crate) fn run(bench: &Bench) {
    println!("Warm capture of one repeated stack");
    let [tables, bare] = [("tables", true), ("bare", false)]
        .map(|(name, has)| bench.workload(name, has, &["-lcontenders"]));
    for depth in DEPTHS {
        let levels = (depth - FRAMES_AROUND_WORKLOAD).to_string();
        let mut without_tables = command(&bare, &["repeat", &levels]);
        without_tables.env("WITHOUT_TABLES", "1");
        let [with, without] =
            medians(5, figures, [command(&tables, &["repeat", &levels]), without_tables]);
        assert_eq!(with["frames"], without["frames"]);
        let cost = without["barewalk"] / with["barewalk"];
        println!("  {depth:3} frames: {}; without tables {cost:.2} of the time", ratios(&with, ""));
    }

    println!("Warm capture at each malloc of GCC's C++ compiler");
    let compiler = output(&mut command("g++", &["-print-prog-name=cc1plus"]));
    let source = concat!(env!("CARGO_MANIFEST_DIR"), "/programs/templates.cpp");
    let mut compile = command(
        compiler.trim(),
        &[
            "-quiet",
            "-fsyntax-only",
            "-D_GNU_SOURCE",
            "-imultiarch",
            "x86_64-linux-gnu",
            source,
            "-o",
            "/dev/null",
        ],
    );
    let tracked = figures(
        compile.env("LD_PRELOAD", bench.own.join("libcontenders.so")).env("TRACK_MALLOC", "1"),
    );
    for depth in DEPTHS {
        let stacks = tracked[&format!("stacks@{depth}")];
        println!(
            "  {depth:3} frames: {}; {stacks} different stacks",
            ratios(&tracked, &format!("@{depth}"))
        );
    }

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

fn ratios(figures: &Figures, suffix: &str) -> String {
    let time = |name: &str| figures[&format!("{name}{suffix}")];
    let ratios = PEERS.map(|peer| format!("{:.1}x {peer}", time(peer) / time("barewalk")));
    format!("{:.0} ns, {}", time("barewalk"), ratios.join(", "))
}
