//! The walker on arbitrary code, registers and stacks.
//!
//! An input is a byte that picks the platform, then two bytes each for the pc, the registers and
//! the words of the stack, and then the code.
#![no_main]

use barewalk_fuzz::{MODULE, MadeUp, STACK};
use barewalk_unwind::{Arch, Os, Register, Registers};

const REGISTERS: usize = 32;
const STACK_WORDS: usize = 160;

/// Random words would hardly ever point at anything.
fn word(choice: [u8; 2], code: &[u8]) -> u64 {
    let [kind, _] = choice;
    let number = u64::from(u16::from_le_bytes(choice) >> 3);
    match kind & 7 {
        0 => number,
        1 => !number,
        2 => (1u64 << (number % 64)).wrapping_sub(number / 64),
        3 | 4 => STACK + number % (2 * STACK_WORDS as u64) * 4,
        _ => MODULE + number % (code.len() as u64 + 1),
    }
}

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let Some((&platform, rest)) = input.split_first() else { return };
    let Some((words, code)) = rest.split_at_checked(2 * (1 + REGISTERS + STACK_WORDS)) else {
        return;
    };
    let arch = Arch::ALL[usize::from(platform) % Arch::ALL.len()];
    let os = [Os::Linux, Os::Windows][usize::from(platform / 3 % 2)];
    let mut words = words.as_chunks().0.iter().map(|&choice| word(choice, code));
    let mut registers = Registers::new(arch, words.next().unwrap());
    for (number, value) in (0..).zip(words.by_ref().take(REGISTERS)) {
        if value != 0 {
            registers.set(Register(number), value);
        }
    }
    let bytes = |word: u64| word.to_le_bytes().into_iter().take(arch.word_bytes() as usize);
    let stack: Vec<_> = words.flat_map(bytes).collect();

    let program = MadeUp { os, module: code, stack: &stack, debug_frame: None, is_bare: true };
    let found = program.walk(registers, false);
    if platform >= 0xf0 {
        assert_eq!(program.walk(registers, true), found, "an explained walk is the same walk");
    }
});
