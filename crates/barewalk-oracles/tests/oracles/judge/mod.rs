//! Judges the machine-code method by two truths that owe nothing to it: the compiler's own table,
//! and a shadow stack of the calls that a program really makes.
//!
//! The tests take a seeded sample. `BAREWALK_ORACLES=full` takes every build and a far larger
//! sample of instructions, and `BAREWALK_SEED` picks another sample.

pub(crate) mod decoding;
pub(crate) mod disassembly;
pub(crate) mod origins;
mod paths;
mod process;
mod provenance;
mod rigged;
pub(crate) mod stepping;
pub(crate) mod tables;
pub(crate) mod tracee;
mod unsound_entries;

use std::{cell::RefCell, env, fmt, path::Path};

use barewalk_tests::Build;
use barewalk_unwind::{Registers, Scratch, Target, Walk, Witness};

/// Whether to run at length.
pub(crate) fn is_full() -> bool {
    env::var("BAREWALK_ORACLES").is_ok_and(|extent| extent == "full")
}

/// The generator that picks the sample.
pub(crate) fn random() -> fastrand::Rng {
    let seed = env::var("BAREWALK_SEED").map_or(Ok(1), |seed| seed.parse());
    fastrand::Rng::with_seed(seed.expect("BAREWALK_SEED must be a number"))
}

/// A build of one of this crate's programs.
pub(crate) fn program(source: &str) -> Build {
    Build::new(Path::new(env!("CARGO_MANIFEST_DIR")).join("programs").join(source))
}

/// A few of `faults`, evenly spaced, since neighbours mostly have one cause. `BAREWALK_SHOWN` says
/// how many.
fn spread(faults: &[String]) -> impl Iterator<Item = &String> {
    let count = env::var("BAREWALK_SHOWN").map_or(Ok(4), |count| count.parse());
    let count = count.ok().filter(|&count| count > 0).expect("BAREWALK_SHOWN must be 1 or more");
    faults.iter().step_by(faults.len().div_ceil(count).max(1))
}

/// How the walker sought the frame at `depth`.
fn explanation(
    target: &dyn Target,
    scratch: &mut Scratch,
    registers: Registers,
    depth: usize,
) -> String {
    struct Lines(usize, RefCell<String>);
    impl Witness for Lines {
        fn note(&self, depth: usize, line: fmt::Arguments<'_>) {
            if depth == self.0 {
                *self.1.borrow_mut() += &format!("\n    {line}");
            }
        }
    }
    let lines = Lines(depth, RefCell::default());
    Walk::new(target, scratch, registers).explained_to(&lines).nth(depth - 1);
    lines.1.into_inner()
}
