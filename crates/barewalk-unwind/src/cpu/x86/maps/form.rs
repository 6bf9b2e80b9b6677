//! An entry of an opcode map.

pub(super) const AX: u8 = 1 << 0;
pub(super) const CX: u8 = 1 << 1;
pub(super) const DX: u8 = 1 << 2;
pub(super) const BX: u8 = 1 << 3;
pub(super) const SP: u8 = 1 << 4;
pub(super) const SI: u8 = 1 << 6;
pub(super) const DI: u8 = 1 << 7;

/// Writes no general register.
pub(super) const INERT: Form = Form::of(Action::Other);

#[derive(Clone, Copy)]
pub(crate) struct Form {
    pub(crate) action: Action,
    pub(crate) first: Place,
    pub(crate) second: Place,
    pub(crate) is_on_bytes: bool,
    pub(crate) immediate_bytes: u8,
    /// The mask of the registers that it writes without naming them.
    pub(crate) implied: u8,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Action {
    /// Writes its first operand, in a way that the analysis does not follow.
    Other,
    /// The same, for both operands.
    OtherToBoth,
    Move,
    /// `movsxd` and `cdqe`.
    Extend,
    /// `movzx` from a byte.
    ExtendByte,
    Exchange,
    Lea,
    Add,
    Subtract,
    SubtractWithBorrow,
    Compare,
    And,
    Xor,
    Not,
    ShiftLeft,
    Push,
    Pop,
    PushAll,
    PopAll,
    Enter,
    Leave,
    Call,
    Jump,
    /// On the condition in the opcode's low bits.
    BranchOnFlags,
    Branch,
    Return,
    Interrupt,
    Breakpoint,
    SystemCall,
    Trap,
    Nop,
}

/// Where an operand is encoded.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Place {
    /// There is none, or it is no general register.
    Nowhere,
    Reg,
    /// ModR/M's last field; without that byte, the opcode's low bits.
    Rm,
    Vvvv,
    Accumulator,
    Immediate,
    One,
    /// The immediate, as a distance from the next instruction.
    Target,
    /// The immediate, as the address of memory.
    Absolute,
}

impl Form {
    pub(super) const fn of(action: Action) -> Self {
        Self::binary(action, Place::Nowhere, Place::Nowhere)
    }

    pub(super) const fn unary(action: Action, only: Place) -> Self {
        Self::binary(action, only, Place::Nowhere)
    }

    pub(super) const fn binary(action: Action, first: Place, second: Place) -> Self {
        Self { action, first, second, is_on_bytes: false, immediate_bytes: 0, implied: 0 }
    }

    pub(super) const fn writes(place: Place) -> Self {
        Self::unary(Action::Other, place)
    }

    pub(super) const fn implies(self, implied: u8) -> Self {
        Self { implied, ..self }
    }

    pub(super) const fn immediate(self, immediate_bytes: u8) -> Self {
        Self { immediate_bytes, ..self }
    }

    pub(super) const fn on_bytes(self, is_on_bytes: bool) -> Self {
        Self { is_on_bytes, ..self }
    }
}
