//! Breakpad's `.sym` files.
#![no_main]

const MAX_LOOKED_UP_NUMBERS: usize = 64;

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    // The file's own numbers are the offsets at which something begins or ends.
    let words = input.split(u8::is_ascii_whitespace);
    let numbers = words.filter_map(|word| u64::from_str_radix(str::from_utf8(word).ok()?, 16).ok());
    let offsets = numbers.take(MAX_LOOKED_UP_NUMBERS).flat_map(|at| [at, at.wrapping_sub(1)]);
    let file = barewalk_fuzz::as_file(input);
    barewalk_inspect::fuzzing::stack_rules(&file, &mut offsets.clone());
    barewalk_symbols::fuzzing::look_up(&file, &mut offsets.clone());
});
