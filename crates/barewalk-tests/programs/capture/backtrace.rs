//! Prints an owned backtrace that outgrows its first buffer.

use std::hint::black_box;

#[inline(never)]
#[unsafe(no_mangle)]
fn recurse(depth: u32) -> barewalk::Backtrace {
    black_box(if depth == 0 { barewalk::Backtrace::capture() } else { recurse(depth - 1) })
}

fn main() {
    let backtrace = recurse(black_box(300));
    println!("{backtrace}");
    let pcs = backtrace.pcs();
    assert!(pcs[1..=300].iter().all(|&pc| pc == pcs[1]) && pcs[301] != pcs[1]);
}
