//! Closures, trait objects, formatting, and a panic that is caught or that aborts.

use std::{collections::BTreeMap, fmt::Debug, hint::black_box, panic};

#[inline(never)]
fn mark() {
    // SAFETY: the tracer takes the trap, and no register changes.
    unsafe { std::arch::asm!("int3") };
}

#[inline(never)]
fn describe(things: &[Box<dyn Debug>]) -> String {
    things.iter().map(|thing| format!("{thing:?}")).collect()
}

#[inline(never)]
fn probed(index: usize) -> u8 {
    black_box([1; 9000])[index]
}

#[inline(never)]
fn everything() -> usize {
    let mut words: Vec<&str> = black_box("one two three").split(' ').collect();
    words.sort_by_key(|word| word.len());
    let lengths: BTreeMap<_, _> = words.iter().map(|word| (word.to_string(), word.len())).collect();
    describe(&[Box::new(lengths), Box::new(Some(black_box(7)))]).len()
}

fn main() {
    let panics = std::env::args().nth(1).is_some();
    mark();
    if panics {
        black_box(panic::catch_unwind(|| probed(black_box(9000))).is_ok());
    } else {
        black_box(everything());
    }
    mark();
}
