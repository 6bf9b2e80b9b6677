//! What barewalk costs a program, and how that grows.

use std::{fs, path::Path};

use crate::{
    Bench,
    commands::Parked,
    measure::{Figures, command, figures, in_turns, median, medians, output, timed},
};

const MAX_MODULES: usize = 1000;

pub(crate) fn run(bench: &Bench) {
    let linked = bench.workload("linked", false, &["-lbarewalk"]);
    let [install] = medians(101, figures, [command(&linked, &["install", "1"])]);
    println!("install: {:.0} us, {} KB resident", install["microseconds"], install["kilobytes"]);

    let libraries = bench.scratch();
    let first = libraries.join("0.so");
    output(command("cc", &["-shared", "-xc", "/dev/null", "-o"]).arg(&first));
    (1..MAX_MODULES)
        .for_each(|index| _ = fs::copy(&first, libraries.join(format!("{index}.so"))).unwrap());
    let crash = |frames: usize, modules: usize| {
        let mut crash = command(&linked, &["crash", &frames.to_string(), &modules.to_string()]);
        crash.arg(&libraries);
        crash
    };
    let [report] = medians(41, figures, [crash(64, 0)]);
    println!(
        "fault to finished report, 64 frames without tables: {:.1} ms",
        report["microseconds"] / 1e3
    );

    let plain = bench.workload("plain", true, &[]);
    let embedded = bench.workload(
        "embedded",
        true,
        &["-Wl,-u,barewalk_install,-u,barewalk_capture", "-l:slim/libbarewalk.a"],
    );
    let size = |program: &Path| program.metadata().unwrap().len() / 1000;
    println!("added to a stripped C program: {} KB", size(&embedded) - size(&plain));

    context(bench);
    thread_starts(bench, &plain);
    growth(
        "frames (1,000 to 10,000), handler",
        medians(21, figures, [crash(1000, 0), crash(10_000, 0)]),
    );
    growth(
        "modules (100 to 1,000), handler",
        medians(11, figures, [crash(64, 100), crash(64, MAX_MODULES)]),
    );
    let processes = [200, 2000].map(|threads| Parked::new(&plain, threads));
    growth(
        "threads (200 to 2,000), pid",
        medians(11, timed, processes.each_ref().map(|parked| parked.walk(bench, "--raw"))),
    );
}

fn context(bench: &Bench) {
    let program = bench.program("context", "context", true, &["-lbarewalk"]);
    let [calls] = medians(5, figures, [command(&program, &[])]);
    println!(
        "a breadcrumb: {:.0} ns; a heartbeat: {:.0} ns",
        calls["breadcrumb"], calls["heartbeat"]
    );
    let mut sampled =
        command("sh", &["-c", r#""$0" busy & "$1" pid --raw --sample 60 $! >/dev/null; wait"#]);
    sampled.arg(&program).arg(bench.barewalk().get_program());
    let pairs = in_turns(31, figures, [command(&program, &["busy"]), sampled]);
    let cost = median(pairs.iter().map(|[alone, sampled]| sampled["work"] / alone["work"]));
    println!("a busy program under pid --sample: {cost:.3} of its own time");
}

fn thread_starts(bench: &Bench, workload: &Path) {
    let alone = |sleepers| command(workload, &["threads", "1", sleepers]);
    for (sleepers, figure, what) in
        [("0", "microseconds", "ends at once"), ("2000", "sleeper", "stays")]
    {
        let mut preloaded = alone(sleepers);
        preloaded.env("LD_PRELOAD", bench.product.join("libbarewalk_preload.so"));
        let pairs = in_turns(31, figures, [alone(sleepers), preloaded]);
        let cost = median(pairs.iter().map(|[alone, preloaded]| preloaded[figure] / alone[figure]));
        println!("preloaded, starting a thread that {what}: {cost:.2} times as long");
    }
    let watched = ["100", "1000", "10000"].map(|sleepers| {
        let mut run = bench.barewalk();
        run.args(["run", "--"]).arg(workload).args(["threads", "1", sleepers]);
        run
    });
    let [few, more, many] = medians(7, figures, watched).map(|figures| figures["microseconds"]);
    println!(
        "run, a thread's life beside 100, 1,000 and 10,000 others: {few:.0}, {more:.0} and {many:.0} us"
    );
}

fn growth(what: &str, [usual, tenfold]: [Figures; 2]) {
    let [time, memory] = ["microseconds", "kilobytes"].map(|name| tenfold[name] / usual[name]);
    println!("ten times the {what}: {time:.1} times the time, {memory:.1} times the peak memory");
}
