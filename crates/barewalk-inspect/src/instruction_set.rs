//! Tells A32 from Thumb where a dump lacks Arm's status register, as Breakpad's do for all threads but
//! the crashed one.

use barewalk_report::Thread;
use barewalk_unwind::{Arch, End, Memory, Method, Register, Registers};

pub(crate) const ARM_STATUS: Register = Register(15);

const A32_SYSTEM_CALL: u32 = 0xef00_0000;
const THUMB_SYSTEM_CALL: u16 = 0xdf00;
/// Of so many words around a pc, so many look like A32 in 99 of 100 places in A32 code, and hardly ever
/// in Thumb code.
const WORDS: u64 = 16;
const MIN_A32_WORDS: usize = 7;

/// Marks a pc in Thumb code, if the status register has not. Returns false if that took a guess.
pub(crate) fn settle(registers: &mut Registers, memory: &dyn Memory) -> bool {
    if registers.arch() != Arch::Arm || registers.get(ARM_STATUS).is_some() {
        return true;
    }
    let pc = registers.pc();
    let word_before = |bytes| memory.u32(pc.wrapping_sub(bytes));
    // The kernel takes the pc back to a call that it will restart.
    let is_thumb = !pc.is_multiple_of(4)
        || [0, 2].into_iter().filter_map(word_before).any(|word| word as u16 == THUMB_SYSTEM_CALL);
    let is_a32 = !is_thumb && [0, 4].map(word_before).contains(&Some(A32_SYSTEM_CALL));
    let near = (0..WORDS).filter_map(|index| word_before((2 * WORDS).wrapping_sub(4 * index)));
    // The condition "always", or a vector instruction.
    let like_a32 = near.filter(|word| matches!(word >> 24, 0xe0..=0xef | 0xf2..=0xf5));
    registers.set_pc(pc | u64::from(is_thumb || !is_a32 && like_a32.count() < MIN_A32_WORDS));
    is_thumb || is_a32
}

/// For a thread that was walked in a guessed instruction set. Only a table's rule does not depend on that.
pub(crate) fn mark_as_guessed(thread: &mut Thread<'_>) {
    if let Some(registers) = &mut thread.registers {
        // As the dump had them, so that another dump does not hold the guess as a fact.
        registers.set_pc(registers.pc());
        registers.set(ARM_STATUS, 0);
    }
    match &mut thread.frames.to_mut()[..] {
        [_] if thread.end == End::BadReturnAddress => thread.end = End::NoCaller,
        [_, callers @ ..] if callers.first().is_some_and(|it| it.method != Method::Table) => {
            callers.iter_mut().for_each(|frame| frame.guess = true);
        }
        _ => {}
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// A word at address 0x100, among copies of another.
    struct Code([u32; 2]);

    impl Memory for Code {
        fn read(&self, address: u64, into: &mut [u8]) -> usize {
            for (at, byte) in (address..).zip(&mut *into) {
                *byte = self.0[usize::from(at & !3 != 0x100)].to_le_bytes()[at as usize % 4];
            }
            into.len()
        }
    }

    #[test]
    fn only_a_system_call_or_an_odd_halfword_is_certain() {
        // mov r0, r1, once in A32 and twice in Thumb
        let (a32, thumb) = (0xe1a0_0001, 0x4608_4608);
        for (pc, words, wanted) in [
            (0x100, [A32_SYSTEM_CALL, thumb], (0x100, true)),
            (0x104, [A32_SYSTEM_CALL, thumb], (0x104, true)),
            (0x100, [0x4608_df00, a32], (0x101, true)),
            (0x104, [0xdf00_4608, a32], (0x105, true)),
            (0x102, [thumb, a32], (0x103, true)),
            (0x100, [a32, a32], (0x100, false)),
            (0x100, [thumb, thumb], (0x101, false)),
        ] {
            let mut registers = Registers::new(Arch::Arm, pc);
            let is_certain = settle(&mut registers, &Code(words));
            assert_eq!((registers.marked_pc(), is_certain), wanted, "{words:x?}");
        }
    }
}
