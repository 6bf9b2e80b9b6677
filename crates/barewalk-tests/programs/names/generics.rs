//! Much optimised library code, with deep inlining, for comparisons with llvm-symbolizer.

use std::collections::{BTreeMap, HashMap};

fn main() {
    let mut counts = HashMap::<String, usize>::new();
    std::env::args().for_each(|word| *counts.entry(word.to_uppercase()).or_default() += 1);
    let mut ranked: Vec<_> = BTreeMap::from_iter(counts).into_iter().collect();
    ranked.sort_by_key(|(_, count)| *count);
    std::thread::spawn(move || println!("{ranked:#?}")).join().unwrap();
}
