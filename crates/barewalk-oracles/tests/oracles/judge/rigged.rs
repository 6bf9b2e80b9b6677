//! A process with a made-up stack, on which every word follows an indirect call.

use std::{cell::Cell, ops::Range};

use barewalk_unwind::{Arch, Frame, Memory, Os, Registers, Scratch, Target, Walk};

use super::process::Process;

/// Three stretches, each far larger than a frame: the stack around `sp`, around the frame pointer,
/// and the code that every word returns to.
const STRETCH_BYTES: u64 = 1 << 20;
const CODE_OFFSET: u64 = STRETCH_BYTES * 5 / 2;
const PADDING: [u8; 16] = [0xcc; _];
const CALL: &[u8] = b"\xff\xd0"; // call eax
const RETURN: &[u8] = b"\xc3"; // ret

/// Where a return address lies, in bytes above the stack pointer or the frame pointer.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Slot {
    Sp(i64),
    Fp(i64),
}

pub(super) struct Rigged {
    pub(super) process: Process,
    start: u64,
    arch: Arch,
    stack: Vec<u8>,
    code: Vec<u8>,
    is_readable: Cell<bool>,
}

impl Rigged {
    pub(super) fn new(process: Process, arch: Arch) -> Self {
        let mut gaps =
            process.regions.windows(2).map(|pair| pair[0].addresses.end..pair[1].addresses.start);
        let gap = gaps.find(|gap| gap.end - gap.start >= 3 * STRETCH_BYTES).unwrap();
        let return_address = gap.start + CODE_OFFSET + (PADDING.len() + CALL.len()) as u64;
        let word = &return_address.to_le_bytes()[..arch.word_bytes() as usize];
        Self {
            process,
            start: gap.start,
            arch,
            stack: word.repeat(2 * STRETCH_BYTES as usize / word.len()),
            code: [&PADDING, CALL, RETURN, &PADDING].concat(),
            is_readable: Cell::new(true),
        }
    }

    /// The slot that the walker gives at `pc`, and the caller's frame.
    pub(super) fn step(&self, scratch: &mut Scratch, pc: u64) -> Option<(Slot, Frame)> {
        let mut walk = Walk::new(self, scratch, self.registers(pc));
        let own = walk.next()?;
        // A walk seeks a frame's caller as it yields the frame, and would search the whole stack.
        self.is_readable.set(false);
        let caller = walk.next();
        self.is_readable.set(true);
        Some((self.slot(own.frame?), caller?))
    }

    /// The registers of a thread at `pc`. All but the stack and frame pointers are unknown.
    pub(super) fn registers(&self, pc: u64) -> Registers {
        let mut registers = Registers::new(self.arch, pc);
        registers.set(self.arch.sp(), self.sp());
        registers.set(self.arch.fp(), self.fp());
        registers
    }

    /// The slot of a frame whose address is `frame`.
    fn slot(&self, frame: u64) -> Slot {
        let slot = frame + self.arch.word_bytes();
        match slot < self.start + STRETCH_BYTES {
            true => Slot::Sp(slot.wrapping_sub(self.sp()).cast_signed()),
            false => Slot::Fp(slot.wrapping_sub(self.fp()).cast_signed()),
        }
    }

    fn sp(&self) -> u64 {
        self.start + STRETCH_BYTES / 4
    }

    fn fp(&self) -> u64 {
        self.start + STRETCH_BYTES * 3 / 2
    }

    fn code(&self) -> Range<u64> {
        let start = self.start + CODE_OFFSET;
        start..start + self.code.len() as u64
    }
}

impl Memory for Rigged {
    fn read(&self, address: u64, into: &mut [u8]) -> usize {
        let rest = match address.wrapping_sub(self.start) {
            _ if !self.is_readable.get() => &[],
            offset if offset < self.stack.len() as u64 => &self.stack[offset as usize..],
            offset if self.code().contains(&address) => {
                &self.code[(offset - CODE_OFFSET) as usize..]
            }
            _ => return self.process.read(address, into),
        };
        let length = rest.len().min(into.len());
        into[..length].copy_from_slice(&rest[..length]);
        length
    }
}

impl Target for Rigged {
    fn os(&self) -> Os {
        self.process.os()
    }

    fn module(&self, address: u64) -> Option<Range<u64>> {
        self.process.module(address)
    }

    fn is_executable(&self, address: u64) -> Option<bool> {
        Some(self.code().contains(&address) || self.process.is_executable(address)?)
    }
}
