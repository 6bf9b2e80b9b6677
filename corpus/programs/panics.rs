//! Panics that unwind through drops, closures and a sort, and are caught.

use std::{collections::BTreeMap, hint::black_box, panic};

struct Noisy(String);

impl Drop for Noisy {
    #[inline(never)]
    fn drop(&mut self) {
        println!("dropping {:>12?} {}", self.0, std::thread::panicking());
    }
}

#[inline(never)]
fn fail<const KIND: usize>(words: &[String]) -> usize {
    let _noisy = Noisy(words.join("-").to_uppercase());
    match KIND {
        0 => words[black_box(99)].len(),
        1 => words[0].parse::<f64>().expect("a number") as usize,
        2 => panic::resume_unwind(Box::new(KIND)),
        _ => panic!("{:#x?} {:e}", words.first(), black_box(1.25f64)),
    }
}

#[inline(never)]
fn attempt<const KIND: usize>() {
    let outcome = panic::catch_unwind(|| {
        let lengths: BTreeMap<_, _> = (0..30).map(|n| (format!("w{}", n * 7 % 31), n)).collect();
        let mut words: Vec<_> = lengths.keys().cloned().collect();
        let copy = words.clone();
        words.sort_by_key(|word| if word == "w14" { fail::<KIND>(&copy) } else { word.len() });
    });
    println!("{KIND}: {:?}", outcome.map_err(|payload| payload.downcast::<String>().ok()));
}

fn main() {
    panic::set_hook(Box::new(|panic| println!("{panic}")));
    attempt::<0>();
    attempt::<1>();
    attempt::<2>();
    attempt::<3>();
}
