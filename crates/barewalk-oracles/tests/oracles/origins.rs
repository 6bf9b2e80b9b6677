use std::{fs, process::Command};

use barewalk_tests::{Target, scratch};

use crate::judge::{
    is_full,
    origins::{Score, judge},
    program,
    tracee::Tracee,
};

/// The system's own programs, each with something to read.
const JOBS: [(&str, &str); 7] = [
    ("bash", "f() { for i in a b; do x[${#i}]=$(($1 * 2))$i; done; }; f 3; echo ${x[@]/a/b}\n"),
    ("sed -E s/(a|b)+c/\\1/", "xaabc\nnothing\n"),
    ("sort -k2n", "b 2\na 10\nc 1\n"),
    ("perl", "my %h = (a => [1, 2]); print join ',', map { $_ * 2 } @{$h{a}};\n"),
    ("/usr/bin/python3 -S -", "print(sorted({'a': 1, 'b': [2]}.items()))\n"),
    ("as -o /dev/null", "f: mov %rax, 8(%rbx)\n call g\n ret\n"),
    ("llvm-cxxfilt-19", "_ZNSt6vectorIiSaIiEE9push_backERKi\n"),
];

#[test]
fn no_stated_origin_is_wrong() {
    let (folder, steps) = (scratch(), if is_full() { 1_000_000 } else { 60_000 });
    for has_tables in [true, false] {
        let mut all = Score::default();
        for (line, input) in JOBS {
            let (file, mut words) = (folder.path().join("input"), line.split(' '));
            fs::write(&file, input).unwrap();
            let mut command = Command::new(words.next().unwrap());
            command.args(words).stdin(fs::File::open(file).unwrap());
            let score = judge(&Tracee::at_input(&mut command), steps, has_tables);
            println!("{line}: {score}");
            all += score;
        }
        println!("the system's programs, with tables {has_tables}: {all}");
        assert!(all.count() >= 1000 && all.wrong.is_empty(), "{all}");
    }
}

#[test]
fn nor_in_unoptimised_or_32_bit_code() {
    for (target, level) in
        [(Target::LINUX_64, "-O0"), (Target::LINUX_32, "-O0"), (Target::LINUX_32, "-O2")]
    {
        let built = program("objects.cpp").target(target).flags([level]).build();
        let score = judge(&Tracee::at_mark(target, &built, &[]), 100_000, true);
        println!("{} {level}: {score}", target.arch);
        assert!(score.right >= 100 && score.wrong.is_empty(), "{score}");
    }
}
