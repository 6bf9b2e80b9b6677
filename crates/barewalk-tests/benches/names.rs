//! `cargo bench --profile dev -p barewalk-tests --bench names [-- BINARY...]`
//!
//! Compares `symbolize` with llvm-symbolizer on the binaries given, or on the tests' programs and then
//! measures `triage` on 100,000 reports.

#[path = "../tests/names/oracle.rs"]
mod oracle;

use std::{
    env, fs,
    path::{Path, PathBuf},
    process::{Command, Stdio},
    time::Instant,
};

use barewalk_tests::{Build, Launch, Link, Report, Target, Value, product, scratch};
use oracle::Binary;

const ADDRESSES: usize = 10_000;
const REPORTS: usize = 100_000;
const RUNS: usize = 5;

struct Cost {
    cpu_seconds: f64,
    wall_seconds: f64,
    peak_megabytes: f64,
}

/// Runs a command through GNU time. A child of this process would inherit its peak of memory.
fn measure(command: &Command, input: Option<&Path>, output: &Path) -> Cost {
    let cpu_seconds = || {
        // SAFETY: the structure is plain numbers, and `getrusage` only writes to it.
        let usage = unsafe {
            let mut usage = std::mem::zeroed();
            libc::getrusage(libc::RUSAGE_CHILDREN, &mut usage);
            usage
        };
        [usage.ru_utime, usage.ru_stime]
            .iter()
            .map(|time| time.tv_sec as f64 + time.tv_usec as f64 / 1e6)
            .sum::<f64>()
    };
    let mut timed = Command::new("time");
    timed
        .args(["-f", "%M"])
        .arg(command.get_program())
        .args(command.get_args())
        .env_remove("DEBUGINFOD_URLS");
    timed.stdin(input.map_or(Stdio::null(), |input| fs::File::open(input).unwrap().into()));
    let (cpu_before, start) = (cpu_seconds(), Instant::now());
    let ended = timed.stdout(fs::File::create(output).unwrap()).output().unwrap();
    let said = String::from_utf8_lossy(&ended.stderr);
    assert!(ended.status.success(), "{said}");
    Cost {
        cpu_seconds: cpu_seconds() - cpu_before,
        wall_seconds: start.elapsed().as_secs_f64(),
        peak_megabytes: said.lines().last().unwrap().parse::<f64>().unwrap() * 1024.0 / 1e6,
    }
}

fn compare(barewalk: &Path, label: &str, file: &Path) {
    let (folder, binary) = (scratch(), Binary::of(file));
    let [report, addresses, named, other] =
        ["report", "addresses", "named", "other"].map(|name| folder.path().join(name));
    let offsets = binary.sample(ADDRESSES);
    fs::write(&report, binary.report(&offsets).to_string()).unwrap();
    fs::write(&addresses, binary.addresses(&offsets).join("\n") + "\n").unwrap();
    let mut ours = Command::new(barewalk);
    ours.args(["symbolize", "--json", "--symbols"]).args([file, &report]);
    // Its plain style is its fastest.
    let mut theirs = binary.symbolizer(file);
    theirs.arg("--output-style=LLVM");
    let (mut our_best, mut their_best) = (f64::MAX, f64::MAX);
    for _ in 0..RUNS {
        our_best = our_best.min(measure(&ours, None, &named).cpu_seconds);
        their_best = their_best.min(measure(&theirs, Some(&addresses), &other).cpu_seconds);
    }
    let named: Value = serde_json::from_slice(&fs::read(named).unwrap()).unwrap();
    let differing = binary.disagreements(file, &offsets, &named);
    let agreeing = 100.0 - 100.0 * differing.len() as f64 / ADDRESSES as f64;
    println!(
        "| {label} | {agreeing:.2}% | {our_best:.3} s | {their_best:.3} s | {:.2} |",
        our_best / their_best
    );
    differing.iter().take(3).for_each(|difference| eprintln!("{difference}"));
}

fn triage(barewalk: &Path) {
    let build = Build::new("triage/bugs.c").target(Target::HOST).link(Link::Shared);
    let (folder, program) = (scratch(), build.flags(["-DVERSION=\"1.0\""]).build());
    let crash = |bug: usize| {
        let saved = scratch();
        program
            .command()
            .args([&bug.to_string(), "3"])
            .env("BAREWALK_REPORT_DIR", saved.path())
            .finish();
        Report::only_in_folder(saved.path()).json
    };
    let (reports, output) = (folder.path().join("reports"), folder.path().join("output"));
    fs::create_dir(&reports).unwrap();
    let mut bytes = 0;
    for (number, report) in
        Vec::from_iter((0..10).map(crash)).iter().cycle().take(REPORTS).enumerate()
    {
        let report =
            report.to_string().replace(report["id"].as_str().unwrap(), &format!("{number:032}"));
        fs::write(reports.join(format!("{number}.json")), &report).unwrap();
        bytes += report.len();
    }
    println!(
        "\n| triage of {REPORTS} files, {} MB | Wall time | CPU time | Peak memory |\n|---|---|---|---|",
        bytes / 1_000_000
    );
    for (label, options) in [
        ("without symbols", vec![]),
        ("with symbols", vec!["--symbols".into(), program.twin.clone()]),
    ] {
        let mut command = Command::new(barewalk);
        command.args(["triage", "--json"]).arg(&reports).args(options);
        let mut costs = [(); 3].map(|()| measure(&command, None, &output));
        costs.sort_by(|one, other| one.wall_seconds.total_cmp(&other.wall_seconds));
        let [_, cost, _] = costs;
        let found: Value = serde_json::from_slice(&fs::read(&output).unwrap()).unwrap();
        assert_eq!(
            (found["reports"].as_u64(), found["groups"].as_array().unwrap().len()),
            (Some(REPORTS as u64), 10)
        );
        println!(
            "| {label} | {:.1} s | {:.1} s | {:.0} MB |",
            cost.wall_seconds, cost.cpu_seconds, cost.peak_megabytes
        );
    }
}

fn main() {
    let barewalk = product::artifact(Target::HOST, "barewalk-cli", "release", "barewalk");
    println!("| Build | Agreement | barewalk | llvm-symbolizer | Ratio |\n|---|---|---|---|---|");
    let given: Vec<PathBuf> =
        env::args().skip(1).filter(|word| !word.starts_with("--")).map(Into::into).collect();
    for file in &given {
        compare(&barewalk, &file.display().to_string(), file);
    }
    if given.is_empty() {
        for (label, build) in oracle::builds() {
            compare(&barewalk, label, &build.build().twin);
        }
        triage(&barewalk);
    }
}
