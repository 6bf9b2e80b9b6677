//! Where a walk stands, and one step from there to the caller.

use crate::{
    Method, Register, Registers, Rule, cpu::Cpu, evidence::Place, instruction::Condition,
    program::Program, rule::Ending,
};

/// Stack pointers further apart than this may belong to different stacks.
const OTHER_STACK_BYTES: u64 = 4096;

/// An address in code, with what it means for the frame that stands there.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Pc {
    /// The instruction here is the next to run.
    Interrupted(u64),
    /// The call that ends here has not returned.
    Return(u64),
}

impl Pc {
    pub(crate) fn address(self) -> u64 {
        let (Self::Interrupted(address) | Self::Return(address)) = self;
        address
    }

    /// An address inside the frame's current instruction. A call can be the last of its function.
    pub(crate) fn inside(self) -> u64 {
        match self {
            Self::Interrupted(address) => address,
            Self::Return(address) => address.wrapping_sub(1),
        }
    }

    /// The same without a mark, for a table.
    pub(crate) fn in_tables(self, cpu: &Cpu) -> u64 {
        self.inside().wrapping_sub(cpu.mark_of(self.address()))
    }
}

/// What is known about one frame.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Position {
    pub(crate) pc: Pc,
    pub(crate) registers: Registers,
    /// False where it is only a lower bound: a function that stores its link register may put it
    /// anywhere in its frame, so a chain or a scan does not show where the frame ends.
    pub(crate) sp_is_exact: bool,
    /// Whether the frame pointer was read from a frame record.
    pub(crate) is_chained: bool,
    /// Whether the frame is known to be its thread's first.
    pub(crate) is_first: bool,
    /// The frame that this one called, and how that one will return.
    pub(crate) callee: Option<(Pc, Ending)>,
}

impl Position {
    pub(crate) fn interrupted(registers: Registers) -> Self {
        Self {
            pc: Pc::Interrupted(registers.marked_pc()),
            registers,
            sp_is_exact: true,
            is_chained: false,
            is_first: false,
            callee: None,
        }
    }

    pub(crate) fn sp(&self) -> u64 {
        self.registers.sp().unwrap_or(0)
    }

    pub(crate) fn fp(&self) -> Option<u64> {
        self.registers.get(self.registers.arch().fp())
    }

    pub(crate) fn callee_ending(&self) -> Ending {
        self.callee.map_or(Ending::Unknown, |(_, ending)| ending)
    }

    /// Whether the stack pointer means what it does in other frames at this pc. It does not while a
    /// callee runs that will move it by an unknown amount.
    pub(crate) fn has_usual_sp(&self) -> bool {
        self.callee_ending() != Ending::Lost
    }

    /// A condition that holds here, where other threads at this pc may have another frame.
    pub(crate) fn settled_condition(&self, program: &Program) -> Option<Condition> {
        let Pc::Interrupted(_) = self.pc else { return None };
        (program.decoder.settled_condition)(program, &self.registers)
    }

    /// Whether `rule` holds for this frame exactly if it holds for others at this pc.
    pub(crate) fn shares(&self, rule: &Rule) -> bool {
        self.has_usual_sp() || !rule.reads(self.registers.arch().sp())
    }

    /// The caller, of which only these registers are known.
    #[inline(never)]
    pub(crate) fn caller(&self, return_address: u64, sp: u64) -> Self {
        let arch = self.registers.arch();
        let mut registers = Registers::new(arch, return_address);
        registers.set(arch.sp(), sp);
        let callee = Some((self.pc, Ending::Unknown));
        Self {
            pc: Pc::Return(return_address),
            registers,
            sp_is_exact: true,
            is_chained: false,
            is_first: false,
            callee,
        }
    }

    /// The caller of a frame that has changed nothing yet.
    pub(crate) fn untouched_caller(&self, program: &Program, return_address: u64, sp: u64) -> Self {
        let mut caller = self.caller(return_address, sp);
        for register in program.callee_saved() {
            caller.copy_register(register, self);
        }
        caller
    }

    pub(crate) fn copy_register(&mut self, register: Register, from: &Self) {
        if let Some(value) = from.registers.get(register) {
            self.registers.set(register, value);
        }
    }
}

/// The way from a frame to its caller.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Step {
    pub(crate) caller: Position,
    /// The address of the frame that was left, as reports show it.
    pub(crate) frame: Option<u64>,
    /// Where the return address lies, unless it is in a register.
    pub(crate) slot: Option<u64>,
    pub(crate) method: Method,
    pub(crate) is_proved: bool,
    /// The rule behind the step, if it depends on code alone.
    pub(crate) rule: Option<Rule>,
}

impl Step {
    pub(crate) fn return_address(&self) -> u64 {
        self.caller.pc.address()
    }

    /// Whether the caller's frame lies above, as it must unless the return address is in a
    /// register or the callee is building the caller's frame.
    pub(crate) fn climbs_from(&self, position: &Position) -> bool {
        let is_innermost = matches!(position.pc, Pc::Interrupted(_));
        let is_in_register = self.rule.is_some_and(|it| !it.return_address.is_loaded());
        self.caller.sp() > position.sp()
            || ((is_innermost || is_in_register) && self.caller.sp() == position.sp())
            || self.caller.callee_ending() == Ending::Rebuilt
            // A function may have called its callee on another stack.
            || (!is_innermost && self.caller.sp().abs_diff(position.sp()) > OTHER_STACK_BYTES)
    }

    pub(crate) fn place(&self) -> Place {
        let is_open = self.caller.sp_is_exact && self.caller.registers.arch().link().is_some();
        Place {
            slot: self.slot.unwrap_or(0),
            return_address: self.return_address(),
            caller_sp: if is_open { self.caller.sp() } else { 0 },
        }
    }
}
