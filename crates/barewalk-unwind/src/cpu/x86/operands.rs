//! Puts an instruction's parts together as an [`Op`] with its operands.

use super::{
    maps::{Action, Form, Place},
    modrm::{ModRm, Rm},
    op::Op,
    opcode::{Opcode, REX_R},
};
use crate::{
    Register,
    instruction::{Address, Condition, Operand},
};

const BREAKPOINT_VECTOR: u8 = 3;
const FAST_FAIL_VECTOR: u8 = 0x29;

pub(super) struct Parts<'a> {
    pub(super) opcode: &'a Opcode,
    pub(super) modrm: &'a ModRm,
    pub(super) form: Form,
    pub(super) immediate: i64,
    /// The address of the next instruction.
    pub(super) end: u64,
}

impl Parts<'_> {
    pub(super) fn op(&self) -> Op {
        let (first, second) = (self.operand(self.form.first), self.operand(self.form.second));
        match self.form.action {
            Action::Compare => Op::Compare(first, second),
            Action::Push => Op::Push(first),
            Action::Pop => Op::Pop(first),
            Action::PushAll => Op::PushAll,
            Action::PopAll => Op::PopAll,
            Action::Enter => Op::Enter(self.immediate as u16),
            Action::Leave => Op::Leave,
            Action::Call => Op::Call(first),
            Action::Jump => Op::Jump(first),
            Action::BranchOnFlags => Op::Branch(condition(self.opcode.byte), self.target()),
            Action::Branch => Op::Branch(Condition::Other, self.target()),
            Action::Return => Op::Return(self.immediate as u16),
            Action::Interrupt => match self.immediate as u8 {
                BREAKPOINT_VECTOR => Op::Breakpoint,
                FAST_FAIL_VECTOR => Op::Trap,
                _ => Op::SystemCall,
            },
            Action::Breakpoint => Op::Breakpoint,
            Action::SystemCall => Op::SystemCall,
            Action::Trap => Op::Trap,
            Action::Nop => Op::Nop,
            _ => self.data(first, second).unwrap_or_else(|| Op::Other(self.written(first, second))),
        }
    }

    fn data(&self, to: Operand, from: Operand) -> Option<Op> {
        use Operand::{Constant, Memory, Register as Reg};
        let width = if self.form.is_on_bytes { 1 } else { self.opcode.operand_bytes() };
        let is_word = u64::from(width) == self.opcode.arch.word_bytes();
        Some(match (self.form.action, to, from) {
            // Assemblers pad with these.
            (Action::Move | Action::Exchange, Reg(a), Reg(b))
                if a == b && (is_word || width == 2) =>
            {
                Op::Nop
            }
            (Action::Lea, Reg(a), Memory(from)) if is_word && from == Address::at(a, 0) => Op::Nop,
            (Action::Xor | Action::Subtract, Reg(a), Reg(b)) if a == b && width >= 4 => {
                Op::Move(to, Constant(0))
            }
            (Action::Move, Reg(_), Constant(value)) if width == 4 => {
                Op::Move(to, Constant((value as u32).into()))
            }
            (Action::Move, ..) if is_word => Op::Move(to, from),
            (Action::Move | Action::Extend, Reg(to), Memory(from)) if width >= 4 => {
                Op::LoadHalf(to, from)
            }
            (Action::Move | Action::Extend, Reg(to), Reg(from)) if width >= 4 => {
                Op::Extend(to, from)
            }
            (Action::ExtendByte, Reg(to), Memory(from)) if width >= 4 => Op::LoadByte(to, from),
            _ if !is_word => return None,
            (Action::Lea, Reg(to), Memory(from)) => Op::Lea(to, from),
            (Action::Add, ..) => Op::Add(to, from),
            (Action::Subtract, ..) => Op::Subtract(to, from),
            (Action::And, Reg(to), _) => Op::And(to, from),
            (Action::Not, Reg(to), _) => Op::Not(to),
            (Action::ShiftLeft, Reg(to), Constant(bits)) => Op::Shift(to, bits as u8),
            (Action::SubtractWithBorrow, Reg(a), Reg(b)) if a == b => Op::Borrow(a),
            (Action::Exchange, Reg(register), other) | (Action::Exchange, other, Reg(register)) => {
                Op::Exchange(register, other)
            }
            _ => return None,
        })
    }

    /// The mask of the general registers that the instruction may write.
    fn written(&self, first: Operand, second: Operand) -> u16 {
        let mask = |operand| match operand {
            Operand::Register(Register(number)) => 1 << (number & 15),
            _ => 0,
        };
        let writes_second = matches!(self.form.action, Action::Exchange | Action::OtherToBoth);
        u16::from(self.form.implied) | mask(first) | if writes_second { mask(second) } else { 0 }
    }

    fn operand(&self, place: Place) -> Operand {
        match (place, self.modrm.rm) {
            (Place::Nowhere, _) | (Place::Rm, Rm::Narrow) => Operand::Opaque,
            (Place::Reg, _) => self.register(self.opcode.extended(self.modrm.reg(), REX_R)),
            (Place::Rm, Rm::Register(number)) => self.register(number),
            (Place::Rm, Rm::Memory(address)) => self.memory(address),
            (Place::Rm, Rm::Relative(distance)) => {
                self.memory_at(self.end.wrapping_add_signed(distance))
            }
            (Place::Vvvv, _) => self.register(self.opcode.vvvv),
            (Place::Accumulator, _) => self.register(0),
            (Place::Immediate, _) => Operand::Constant(self.immediate),
            (Place::One, _) => Operand::Constant(1),
            (Place::Target, _) => Operand::Constant(self.target() as i64),
            (Place::Absolute, _) => self.memory_at(self.immediate as u64),
        }
    }

    fn register(&self, number: u8) -> Operand {
        // Without REX, bytes 4 to 7 are ah, ch, dh and bh.
        let may_be_high_byte = self.form.is_on_bytes && self.opcode.rex == 0;
        Operand::Register(Register(if may_be_high_byte { number & 3 } else { number }))
    }

    fn memory(&self, address: Address) -> Operand {
        let is_flat = !self.opcode.is_thread_relative && !self.opcode.overrides_address_size;
        if is_flat { Operand::Memory(address) } else { Operand::Opaque }
    }

    fn memory_at(&self, address: u64) -> Operand {
        self.memory(Address::absolute(self.opcode.arch.wrap(address)))
    }

    fn target(&self) -> u64 {
        self.opcode.arch.wrap(self.end.wrapping_add_signed(self.immediate))
    }
}

fn condition(opcode: u8) -> Condition {
    match opcode & 0xf {
        2 => Condition::Below,
        3 => Condition::AboveOrEqual,
        4 => Condition::Equal,
        5 => Condition::NotEqual,
        6 => Condition::BelowOrEqual,
        7 => Condition::Above,
        _ => Condition::Other,
    }
}
