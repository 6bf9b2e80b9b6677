//! What the handler costs a program. Sizes are asserted; times are only printed.

use barewalk_tests::{Build, Launch, Link, Program, Target};

fn build(link: Link) -> Program {
    Build::new("linux/costs.c").tables(false).link(link).flags(["-Wl,--gc-sections"]).build()
}

#[test]
fn size_and_memory_do_not_grow() {
    const RUNS: usize = 21;
    let (plain, linked) = (build(Link::None), build(Link::Static));
    let bytes = |program: &Program| program.path.metadata().unwrap().len();
    let added = bytes(&linked) - bytes(&plain);

    let measure = |_| {
        let outcome = linked.command().finish().succeeded();
        assert!(outcome.text_report().rows.len() > 64, "{outcome:?}");
        outcome.stdout.split_whitespace().map(|word| word.parse().unwrap()).collect()
    };
    let mut runs: Vec<Vec<u64>> = (0..RUNS).map(measure).collect();
    let [install, resident, report] = [0, 1, 2].map(|column| {
        runs.sort_by_key(|run| run[column]);
        runs[RUNS / 2][column]
    });
    let rust = Build::new("linux/tiny.rs").link(Link::Static);
    let added_to_rust =
        bytes(&rust.clone().flags(["--cfg=with_barewalk"]).build()) - bytes(&rust.build());
    println!("bytes added to a stripped program: {added} in C, {added_to_rust} in Rust");
    println!("medians: install {install} µs and {resident} KiB resident, report {report} µs");
    assert!(added.max(added_to_rust) < 600_000, "{added} {added_to_rust}");
    // QEMU counts its own memory.
    assert!(resident < 1024 || Target::chosen().is_emulated(), "{resident}");
}
