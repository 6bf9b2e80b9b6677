//! What a crashed function's code says of its data: what an instruction touches, and where a value
//! came from.

mod callee;
mod evaluation;
mod graph;
mod jump_table;
mod origin;

pub use graph::Node;
pub use origin::{Caller, Source};

use crate::{
    Arch, Decoder, Register, Registers, Rule, Scratch, Target,
    call_site::Site,
    instruction::{Address, Effects, MAX_INSTRUCTION_BYTES, Operand, Transfer},
    position::Position,
    program::Program,
    table::{self, Answer, EntryBuffer},
};

/// One access to memory.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Access {
    /// Where it goes.
    pub address: Address,
    /// Whether the address is all there is to know. A vector index, for one, is not in it.
    pub is_exact: bool,
    /// Whether memory is written, perhaps after it is read.
    pub is_write: bool,
    /// No more than so many bytes are touched.
    pub bytes: u8,
}

/// What the cause of a fault depends on, in one instruction.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Details {
    /// In the order in which they take place.
    pub accesses: [Option<Access>; 2],
    /// Whether it may demand an aligned operand.
    pub is_vector: bool,
    /// A division's divisor, and the mask of its bits there.
    pub divisor: Option<(Operand, u64)>,
    /// Whether compilers emit it to stop a program.
    pub is_trap: bool,
    /// Whether only the kernel may run it.
    pub is_privileged: bool,
}

/// What a decoder makes of an instruction.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Outline {
    /// In bytes.
    pub length: u8,
    /// Bit `n` is set if it writes `Register(n)`.
    pub written: u32,
    /// False if it writes the pc, or traps.
    pub runs_on: bool,
    /// Whether it may do nothing.
    pub is_conditional: bool,
    /// Of a direct call or jump, marked.
    pub target: Option<u64>,
}

/// How an instruction leaves for an address that is not part of it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Departure {
    /// By a call or a jump.
    Call(u64),
    /// By a return.
    Return(u64),
}

/// A program's code, with the memory to analyse one function at a time.
pub struct Code<'a> {
    program: Program<'a>,
    entries: &'a mut EntryBuffer,
    graph: graph::Graph<'a>,
}

impl Address {
    /// Where it points, given the registers.
    #[doc(hidden)]
    pub fn value(&self, registers: &Registers) -> Option<u64> {
        let base = self.base.map_or(Some(0), |base| registers.get(base))?;
        let index = self.index.map_or(Some(0), |(index, scale)| {
            Some(registers.get(index)?.wrapping_mul(scale.into()))
        })?;
        Some(registers.arch().wrap(base.wrapping_add(index).wrapping_add_signed(self.displacement)))
    }

    /// The register that holds the pointer, as far as the values tell.
    #[doc(hidden)]
    pub fn pointer(&self, registers: &Registers) -> Option<Register> {
        match (self.base?, self.index) {
            (base, Some((index, 1)))
                if registers.get(index)? > registers.get(base)?.max(u32::MAX.into()) =>
            {
                Some(index)
            }
            (base, _) => Some(base),
        }
    }
}

impl<'a> Code<'a> {
    /// A function with more instructions than there are `nodes` is not analysed.
    pub fn new(
        target: &'a dyn Target,
        (arch, decoder): (Arch, &'static Decoder),
        scratch: &'a mut Scratch,
        nodes: &'a mut [Node],
    ) -> Self {
        Self {
            program: Program::new(target, arch, decoder),
            entries: &mut scratch.entry,
            graph: graph::Graph::new(nodes),
        }
    }

    /// The program that the code is in.
    pub fn target(&self) -> &'a dyn Target {
        self.program.target
    }

    /// Whether the byte at `address` is at hand.
    pub fn is_readable(&self, address: u64) -> bool {
        self.program.is_readable(address)
    }

    /// Of the instruction at a marked `pc`.
    pub fn details(&self, pc: u64) -> Option<Details> {
        let mut bytes = [0; MAX_INSTRUCTION_BYTES];
        let length = self.program.memory().read(self.program.cpu.unmarked(pc), &mut bytes);
        (self.program.decoder.details)(self.program.arch, bytes.get(..length)?, pc)
    }

    /// For the decoders' oracles: the instruction at a marked `pc`.
    pub fn outline(&self, pc: u64) -> Option<Outline> {
        let mut effects = Effects::new();
        let instruction = self.program.decode(pc, &mut effects)?;
        let target = match instruction.transfer {
            Transfer::Call(Operand::Constant(to)) | Transfer::Jump(Operand::Constant(to)) => {
                Some(to as u64)
            }
            _ => None,
        };
        Some(Outline {
            length: instruction.length,
            written: effects.written(),
            runs_on: instruction.runs_on(),
            is_conditional: instruction.condition.is_some(),
            target,
        })
    }

    /// The value of an operand.
    pub fn value(&self, operand: Operand, registers: &Registers) -> Option<u64> {
        match operand {
            Operand::Register(register) => registers.get(register),
            Operand::Constant(value) => Some(value as u64),
            Operand::Memory(address) => self.program.word(address.value(registers)?),
            Operand::Address(address) => address.value(registers),
            Operand::Opaque => None,
        }
    }

    /// Where the instruction at the pc would go.
    pub fn departure(&self, registers: &Registers) -> Option<Departure> {
        match self.program.decode(registers.marked_pc(), &mut Effects::new())?.transfer {
            Transfer::Call(to) | Transfer::Jump(to) | Transfer::TailCall(to) => {
                self.value(to, registers).map(Departure::Call)
            }
            Transfer::Return { target, .. } => self.value(target, registers).map(Departure::Return),
            _ => None,
        }
    }

    /// Whether a return has just led to the pc.
    pub fn has_returned(&self, registers: &Registers) -> bool {
        let cpu = self.program.cpu;
        let popped = registers
            .sp()
            .filter(|_| cpu.saves_link_on_top)
            .and_then(|sp| self.program.word(self.program.words_from(sp, -1)));
        let linked = cpu.link.and_then(|link| registers.get(link));
        // AArch64 drops the top byte on the way.
        [popped, linked].into_iter().flatten().any(|to| to << 8 == registers.marked_pc() << 8)
    }

    /// The first four arguments of the Linux system call in which a stopped thread was asleep. One
    /// that is not in a call gives `None`.
    pub fn sleeping_call(&self, registers: &Registers) -> Option<[u64; 4]> {
        /// `EINTR`, and the kernel's own codes for a call that it will restart.
        const INTERRUPTED: [i32; 5] = [-4, -512, -513, -514, -516];
        let (arguments, pc) =
            (self.program.convention.system_call_arguments?, registers.marked_pc());
        let call_bytes = |at| {
            let instruction = self.program.decode(at, &mut Effects::new())?;
            // A longer one is a call of the kernel's function, which makes the real one.
            Some(instruction.length)
                .filter(|&it| instruction.transfer == Transfer::SystemCall && it <= 4)
        };
        let is_interrupted = INTERRUPTED.contains(&(registers.get(Register(0))? as i32));
        let follows_call =
            [2, 4].into_iter().any(|it| call_bytes(pc.wrapping_sub(it.into())) == Some(it));
        // The kernel moves the pc back onto a call that it restarts.
        let is_asleep = call_bytes(pc).is_some() || is_interrupted && follows_call;
        is_asleep.then(|| arguments.map(|number| registers.get(Register(number)).unwrap_or(0)))
    }

    /// Whether the call that ends at `return_address` is part of the function at `entry`.
    pub fn is_call_in(&mut self, entry: u64, return_address: u64) -> bool {
        self.explore(entry);
        self.graph.ending_at(self.marked(return_address)).is_some()
    }

    /// A frame's return address, with the mark of the instruction set in which a call precedes it.
    fn marked(&self, return_address: u64) -> u64 {
        let marked = return_address | self.program.cpu.mark_of(1);
        if marked != return_address && Site::before(&self.program, marked).is_checked() {
            marked
        } else {
            return_address
        }
    }

    /// The function that the call before `return_address` has entered, if that is fixed.
    fn entry_by_call(&self, return_address: u64) -> Option<u64> {
        let Site::Call(callee) = Site::before(&self.program, return_address) else { return None };
        Some(self.behind_stubs(callee.entry))
    }

    /// Where a table has the function, or the part of a function, that holds `address` begin.
    fn entry_by_table(&mut self, address: u64) -> Option<u64> {
        self.table_rule(address)?.entry(address)
    }

    #[inline(never)]
    fn table_rule(&mut self, address: u64) -> Option<Rule> {
        let position = Position::interrupted(Registers::new(self.program.arch, address));
        let Answer::Rule(rule) = table::look_up(&self.program, self.entries, &position)? else {
            return None;
        };
        Some(rule)
    }
}
