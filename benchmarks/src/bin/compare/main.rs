//! Runs the benchmarks and prints their ratios. `scripts/bench` builds what this needs.

mod budgets;
mod captures;
mod commands;
mod measure;

use std::{env, fs, path::PathBuf, process::Command};

/// Where things are.
struct Bench {
    /// barewalk's release build.
    product: PathBuf,
    /// This program, the contenders' library and the peers' commands.
    own: PathBuf,
    /// A folder of recorded dumps.
    corpus: Option<PathBuf>,
}

type Group = fn(&Bench);

fn main() {
    let mut arguments = env::args().skip(1);
    let product = PathBuf::from(arguments.next().expect("run scripts/bench"));
    let own = env::current_exe().unwrap().with_file_name("");
    let bench = Bench { product, own, corpus: env::var_os("CORPUS").map(PathBuf::from) };
    let wanted: Vec<String> = arguments.collect();
    let groups: [(&str, Group); 3] =
        [("captures", captures::run), ("commands", commands::run), ("budgets", budgets::run)];
    for (name, run) in groups {
        if wanted.is_empty() || wanted.iter().any(|one| one == name) {
            run(&bench);
        }
    }
}

impl Bench {
    fn barewalk(&self) -> Command {
        Command::new(self.product.join("barewalk"))
    }

    /// Compiles `workload.c` without frame pointers, and with `flags`.
    fn workload(&self, name: &str, has_tables: bool, flags: &[&str]) -> PathBuf {
        self.program("workload", name, has_tables, flags)
    }

    fn program(&self, source: &str, name: &str, has_tables: bool, flags: &[&str]) -> PathBuf {
        let (sources, program) = (env!("CARGO_MANIFEST_DIR"), self.scratch().join(name));
        let mut cc = Command::new("cc");
        cc.args([
            "-O2",
            "-s",
            "-pthread",
            "-fomit-frame-pointer",
            "-Wl,-z,now,--no-as-needed,--gc-sections",
        ]);
        cc.args([format!("{sources}/programs/{source}.c"), format!("-I{sources}/../include")]);
        cc.args((!has_tables).then_some("-fno-asynchronous-unwind-tables"));
        for folder in [&self.own, &self.product].map(|folder| folder.display()) {
            cc.args([format!("-L{folder}"), format!("-Wl,-rpath,{folder}")]);
        }
        measure::output(cc.args(flags).arg("-o").arg(&program));
        program
    }

    fn scratch(&self) -> PathBuf {
        let folder = self.own.join("scratch");
        fs::create_dir_all(&folder).unwrap();
        folder
    }
}
