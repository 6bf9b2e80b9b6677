//! A library that times every contender's capture on the stack of the program that loads it.

mod contenders;
mod in_malloc;

use std::{hint::black_box, time::Instant};

use contenders::{CONTENDERS, MAX_FRAMES, agreed_stack};

const ROUNDS: usize = 31;
const FRAMES_PER_BATCH: usize = 40_000;

/// Prints the depth of the calling stack, and each contender's nanoseconds for one capture of it.
#[unsafe(no_mangle)]
pub extern "C" fn time_repeated_stack() {
    let mut pcs = [0; MAX_FRAMES];
    let has_tables = std::env::var_os("WITHOUT_TABLES").is_none();
    let contenders = &CONTENDERS[..if has_tables { CONTENDERS.len() } else { 1 }];
    let depth = agreed_stack(contenders).len();
    let mut times = vec![Vec::new(); contenders.len()];
    for _ in 0..ROUNDS {
        for (contender, times) in contenders.iter().zip(&mut times) {
            let (start, captures) = (Instant::now(), FRAMES_PER_BATCH / depth);
            (0..captures).for_each(|_| _ = black_box((contender.capture)(black_box(&mut pcs))));
            times.push(start.elapsed().as_secs_f64() * 1e9 / captures as f64);
        }
    }
    println!("frames {depth}");
    for (contender, times) in contenders.iter().zip(&mut times) {
        times.sort_by(f64::total_cmp);
        println!("{} {}", contender.name, times[ROUNDS / 2]);
    }
}
