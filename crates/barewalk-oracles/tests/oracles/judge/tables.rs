//! At each instruction of a library, compares the slot that machine code gives for the return
//! address with the one that the compiler's table gives.
//!
//! Every word of the stack is a valid return address, so no check can steer the walker away from
//! a wrong rule: this measures the proofs alone.

use std::{fmt, ops::Range};

use barewalk_unwind::{Memory, Method, Os, Registers, Scratch, Target, Walk};
use iced_x86::{FlowControl, Mnemonic, OpKind};

use super::{process::Process, tracee::Tracee};

/// Three stretches, each far larger than a frame: the stack around `sp`, around the frame pointer,
/// and the code that every word returns to.
const STRETCH_BYTES: u64 = 1 << 20;
const CODE_BYTES: u64 = 32;
/// call eax; ret
const CALLER: [u8; 3] = [0xff, 0xd0, 0xc3];

/// The instructions of one library, by outcome.
#[derive(Default)]
pub(crate) struct Tally {
    /// The two agree.
    pub(crate) right: usize,
    /// The code gave another slot, and did not mark it as a guess.
    pub(crate) wrong: Vec<String>,
    /// The code gave nothing, or a guess.
    pub(crate) gave_up: usize,
    /// One counts from the stack pointer and the other from the frame pointer.
    pub(crate) incomparable: usize,
}

impl fmt::Display for Tally {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { right, gave_up, incomparable, .. } = self;
        write!(
            out,
            "{right} right, {} wrong, {gave_up} gave up, {incomparable} by another register",
            self.wrong.len()
        )?;
        self.wrong.iter().take(3).try_for_each(|wrong| write!(out, "\n  {wrong}"))
    }
}

/// Loads the system's `library`, and judges a sample of so many of its instructions.
pub(crate) fn judge(target: barewalk_tests::Target, library: &str, sample: usize) -> Tally {
    let loader = super::program("load.c").target(target).build();
    let tracee = Tracee::at_mark(target, &loader, &[library]);
    let arch = tracee.registers().arch();
    let mut rigged = Rigged::new(Process::of(&tracee), arch.word_bytes());
    let (mut scratch, mut tally, mut random) =
        (Box::new(Scratch::new()), Tally::default(), super::random());
    let mut pcs = instructions(&rigged.process, library);
    random.shuffle(&mut pcs);
    for pc in pcs.into_iter().take(sample) {
        let mut registers = Registers::new(arch, pc);
        registers.set(arch.sp(), rigged.start + STRETCH_BYTES / 4);
        registers.set(arch.fp(), rigged.start + STRETCH_BYTES * 3 / 2);
        let mut frame_by = |method: Method| {
            rigged.process.hides_tables = method == Method::Code;
            let mut walk = Walk::new(&rigged, &mut scratch, registers);
            let (own, caller) = (walk.next()?, walk.next()?);
            own.frame.filter(|_| caller.method == method && !caller.guess)
        };
        let Some(by_table) = frame_by(Method::Table) else { continue };
        match frame_by(Method::Code) {
            None => tally.gave_up += 1,
            Some(by_code) if by_code == by_table => tally.right += 1,
            Some(by_code) if by_code.abs_diff(by_table) > STRETCH_BYTES / 2 => {
                tally.incomparable += 1
            }
            Some(by_code) => tally.wrong.push(format!(
                "{}: {} bytes off{}",
                rigged.process.describe(pc),
                by_code.wrapping_sub(by_table).cast_signed(),
                super::explanation(&rigged, &mut scratch, registers, 1),
            )),
        }
    }
    tally
}

/// The library's instructions, but for padding, which never runs.
fn instructions(process: &Process, library: &str) -> Vec<u64> {
    let module = process.modules.iter().find(|module| module.path.contains(&format!("/{library}")));
    let module = &module.unwrap_or_else(|| panic!("{library} is not loaded")).addresses;
    let mut found = Vec::new();
    for region in process
        .regions
        .iter()
        .filter(|region| region.is_executable && module.contains(&region.addresses.start))
    {
        let (mut address, mut may_be_padding) = (region.addresses.start, true);
        while address < region.addresses.end {
            let instruction = process.decode(address);
            let is_filler = match instruction.mnemonic() {
                Mnemonic::Nop | Mnemonic::Int3 | Mnemonic::INVALID => true,
                Mnemonic::Lea => {
                    instruction.memory_base() == instruction.op0_register()
                        && instruction.memory_displacement64() == 0
                }
                Mnemonic::Xchg => {
                    instruction.op1_kind() == OpKind::Register
                        && instruction.op0_register() == instruction.op1_register()
                }
                _ => false,
            };
            if !(is_filler && may_be_padding) {
                found.push(address);
                may_be_padding = !matches!(
                    instruction.flow_control(),
                    FlowControl::Next | FlowControl::ConditionalBranch
                );
            }
            address += instruction.len().max(1) as u64;
        }
    }
    found
}

/// The process, with a made-up stack in a gap of its address space.
struct Rigged {
    process: Process,
    start: u64,
    word_bytes: u64,
}

impl Rigged {
    fn new(process: Process, word_bytes: u64) -> Self {
        let mut gaps =
            process.regions.windows(2).map(|pair| pair[0].addresses.end..pair[1].addresses.start);
        let gap = gaps.find(|gap| gap.end - gap.start >= 3 * STRETCH_BYTES).unwrap();
        Self { process, start: gap.start, word_bytes }
    }

    fn stack(&self) -> Range<u64> {
        self.start..self.start + 2 * STRETCH_BYTES
    }

    fn code(&self) -> Range<u64> {
        let start = self.stack().end + STRETCH_BYTES / 2;
        start..start + CODE_BYTES
    }
}

impl Memory for Rigged {
    fn read(&self, address: u64, into: &mut [u8]) -> usize {
        if !self.stack().contains(&address) && !self.code().contains(&address) {
            return self.process.read(address, into);
        }
        let call = self.code().start + CODE_BYTES / 2;
        for (byte, at) in into.iter_mut().zip(address..) {
            *byte = match self.stack().contains(&at) {
                true => (call + 2).to_le_bytes()[(at % self.word_bytes) as usize],
                false => *CALLER.get(at.wrapping_sub(call) as usize).unwrap_or(&0xcc),
            };
        }
        into.len()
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
