//! A real runtime under a profiler: generated code, and much assembly without tables.

use std::process::Command;

use barewalk_tests::{Build, Launch, Link, Target};

const SCRIPT: &str = "
    const fibonacci = n => n < 2 ? n : fibonacci(n - 1) + fibonacci(n - 2);
    let sum = 0;
    for (let round = 0; round < 200; round++) {
        const items = Array.from({ length: 500 }, (_, index) => ({ key: `k${index * round % 97}` }));
        items.sort((a, b) => a.key < b.key ? -1 : 1);
        sum += JSON.parse(JSON.stringify(items)).length + fibonacci(22);
    }
    console.log(sum);";

#[test]
fn node_runs_to_its_end_under_a_profiler() {
    let profiler = Build::new("capture/profiler.c").target(Target::HOST).library();
    let profiler = profiler.link(Link::Shared).build().path;
    let mut node = Command::new("node");
    let outcome = node.args(["-e", SCRIPT]).env("LD_PRELOAD", profiler).finish().succeeded();
    let numbers = outcome.stdout.split_whitespace().map(|word| word.parse().unwrap());
    let [sum, samples, with_callers]: [u64; 3] = Vec::from_iter(numbers).try_into().unwrap();
    println!("{samples} samples, {with_callers} with callers");
    assert_eq!(sum, 200 * (500 + 17_711));
    assert!(with_callers >= 10, "{outcome:?}");
}
