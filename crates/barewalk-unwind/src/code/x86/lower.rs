//! Turns the decoder's instructions into the analysis's.

use yaxpeax_x86::long_mode::{
    self as decoded, ConditionCode, Opcode, RegSpec, Segment, behavior::AccessVisitor,
    register_class as class,
};

use crate::{
    Arch, Register,
    code::{Address, Condition, Instruction, Op, Operand},
};

/// rcx, rsi and rdi, which the decoder does not report for every string instruction.
const STRING_REGISTERS: u16 = 0b1100_0010;
/// rax, rcx and rdx.
const SCRATCH_REGISTERS: u16 = 0b111;
const FAST_FAIL_VECTOR: i64 = 0x29;

pub(super) fn instruction(
    arch: Arch,
    decoded: &decoded::Instruction,
    length: u8,
    end: u64,
) -> Instruction {
    let lowering = Lowering { arch, decoded, end };
    let op = lowering
        .control()
        .or_else(|| lowering.data())
        .unwrap_or_else(|| Op::Other(lowering.written()));
    let is_marked_tail_call =
        matches!(op, Op::Jump(_)) && decoded.prefixes.rex().is_some_and(|rex| rex.w());
    Instruction { length, op, is_marked_tail_call }
}

struct Lowering<'a> {
    arch: Arch,
    decoded: &'a decoded::Instruction,
    /// The address of the next instruction.
    end: u64,
}

/// The general register that `register` is, or is part of.
fn general(register: RegSpec) -> Option<Register> {
    match register.class() {
        class::Q | class::D | class::W | class::RB => Some(Register(register.num())),
        class::B => Some(Register(register.num() & 3)),
        _ => None,
    }
}

impl Lowering<'_> {
    fn operand(&self, index: u8) -> Operand {
        use decoded::Operand as Decoded;
        if !self.decoded.operand_present(index) {
            return Operand::Opaque;
        }
        let memory = |base: Option<RegSpec>, index: Option<(RegSpec, u8)>, displacement: i64| {
            self.memory(base, index, displacement).map_or(Operand::Opaque, Operand::Memory)
        };
        match self.decoded.operand(index) {
            Decoded::ImmediateI8 { imm } => Operand::Constant(imm.into()),
            Decoded::ImmediateU8 { imm } => Operand::Constant(imm.into()),
            Decoded::ImmediateI16 { imm } => Operand::Constant(imm.into()),
            Decoded::ImmediateU16 { imm } => Operand::Constant(imm.into()),
            Decoded::ImmediateI32 { imm } => Operand::Constant(imm.into()),
            Decoded::ImmediateU32 { imm } => Operand::Constant((imm as i32).into()),
            Decoded::ImmediateI64 { imm } => Operand::Constant(imm),
            Decoded::ImmediateU64 { imm } => Operand::Constant(imm as i64),
            Decoded::Register { reg } => general(reg).map_or(Operand::Opaque, Operand::Register),
            Decoded::AbsoluteU32 { addr } => memory(None, None, (addr as i32).into()),
            Decoded::MemDeref { base } => memory(Some(base), None, 0),
            Decoded::Disp { base, disp } => memory(Some(base), None, disp.into()),
            Decoded::MemIndexScale { index, scale } => memory(None, Some((index, scale)), 0),
            Decoded::MemIndexScaleDisp { index, scale, disp } => {
                memory(None, Some((index, scale)), disp.into())
            }
            Decoded::MemBaseIndexScale { base, index, scale } => {
                memory(Some(base), Some((index, scale)), 0)
            }
            Decoded::MemBaseIndexScaleDisp { base, index, scale, disp } => {
                memory(Some(base), Some((index, scale)), disp.into())
            }
            _ => Operand::Opaque,
        }
    }

    fn memory(
        &self,
        base: Option<RegSpec>,
        index: Option<(RegSpec, u8)>,
        displacement: i64,
    ) -> Option<Address> {
        let prefixes = &self.decoded.prefixes;
        if matches!(prefixes.segment(), Segment::FS | Segment::GS) || prefixes.address_size() {
            return None;
        }
        let index = match index {
            Some((register, scale)) => Some((general(register)?, scale)),
            None => None,
        };
        let origin = match base {
            // What is relative to rip in 64-bit code is absolute in 32-bit code.
            Some(base) if base.class() == class::RIP && self.arch == Arch::X86_64 => self.end,
            Some(base) if base.class() != class::RIP => {
                return Some(Address { base: Some(general(base)?), index, displacement });
            }
            _ => 0,
        };
        let displacement = self.arch.wrap(origin.wrapping_add_signed(displacement)) as i64;
        Some(Address { base: None, index, displacement })
    }

    /// The width of an operand in bytes.
    fn width(&self, index: u8) -> Option<u8> {
        let operand = self.decoded.operand_present(index).then(|| self.decoded.operand(index))?;
        operand.width().or_else(|| self.decoded.mem_size()?.bytes_size())
    }

    fn target(&self) -> Operand {
        match self.operand(0) {
            Operand::Constant(distance) => {
                Operand::Constant(self.arch.wrap(self.end.wrapping_add_signed(distance)) as i64)
            }
            indirect => indirect,
        }
    }

    fn branch(&self, condition: Condition) -> Option<Op> {
        let Operand::Constant(target) = self.target() else { return None };
        Some(Op::Branch(condition, target as u64))
    }

    fn control(&self) -> Option<Op> {
        let opcode = self.decoded.opcode();
        let bytes = || match self.operand(0) {
            Operand::Constant(bytes) => bytes as u16,
            _ => 0,
        };
        Some(match opcode {
            Opcode::CALL => Op::Call(self.target()),
            Opcode::JMP => Op::Jump(self.target()),
            Opcode::RETURN => Op::Return(bytes()),
            Opcode::ENTER => Op::Enter(bytes()),
            Opcode::LEAVE => Op::Leave,
            Opcode::PUSH => Op::Push(self.operand(0)),
            Opcode::POP => Op::Pop(self.operand(0)),
            Opcode::PUSHF => Op::Push(Operand::Opaque),
            Opcode::POPF => Op::Pop(Operand::Opaque),
            Opcode::TEST => Op::Other(0),
            Opcode::NOP | Opcode::ENDBR32 | Opcode::ENDBR64 => Op::Nop,
            Opcode::INT => match self.operand(0) {
                Operand::Constant(3) => Op::Breakpoint,
                Operand::Constant(FAST_FAIL_VECTOR) => Op::Trap,
                _ => Op::SystemCall,
            },
            Opcode::SYSCALL | Opcode::SYSENTER => Op::SystemCall,
            Opcode::UD0 | Opcode::UD1 | Opcode::UD2 | Opcode::HLT => Op::Trap,
            Opcode::RETF | Opcode::JMPF | Opcode::IRET | Opcode::IRETD | Opcode::IRETQ => Op::Trap,
            Opcode::LOOP
            | Opcode::LOOPZ
            | Opcode::LOOPNZ
            | Opcode::JRCXZ
            | Opcode::JECXZ
            | Opcode::XBEGIN => self.branch(Condition::Other)?,
            _ if opcode.is_jcc() => self.branch(match opcode.condition()? {
                ConditionCode::Z => Condition::Equal,
                ConditionCode::NZ => Condition::NotEqual,
                ConditionCode::A => Condition::Above,
                ConditionCode::AE => Condition::AboveOrEqual,
                ConditionCode::B => Condition::Below,
                ConditionCode::BE => Condition::BelowOrEqual,
                _ => Condition::Other,
            })?,
            _ => return None,
        })
    }

    fn data(&self) -> Option<Op> {
        use Operand::{Constant, Memory, Register as Reg};
        let opcode = self.decoded.opcode();
        if opcode == Opcode::CDQE {
            return Some(Op::Extend(Register(0), Register(0)));
        }
        if !matches!(
            opcode,
            Opcode::MOV
                | Opcode::MOVSXD
                | Opcode::XCHG
                | Opcode::LEA
                | Opcode::ADD
                | Opcode::SUB
                | Opcode::SBB
                | Opcode::CMP
                | Opcode::AND
                | Opcode::XOR
                | Opcode::NOT
                | Opcode::SHL
        ) {
            return None;
        }
        let (to, from) = (self.operand(0), self.operand(1));
        if opcode == Opcode::CMP {
            return Some(Op::Compare(to, from));
        }
        let width = u64::from(self.width(0)?);
        let is_word = width == self.arch.word_bytes();
        Some(match (opcode, to, from) {
            // Assemblers pad with these.
            (Opcode::MOV | Opcode::XCHG, Reg(a), Reg(b)) if a == b && (is_word || width == 2) => {
                Op::Nop
            }
            (Opcode::LEA, Reg(a), Memory(from)) if is_word && from == plain_address(a) => Op::Nop,
            (Opcode::XOR | Opcode::SUB, Reg(a), Reg(b)) if a == b && width >= 4 => {
                Op::Move(to, Constant(0))
            }
            (Opcode::MOV, Reg(_), Constant(value)) if width == 4 => {
                Op::Move(to, Constant((value as u32).into()))
            }
            (Opcode::MOV, ..) if is_word => Op::Move(to, from),
            (Opcode::MOV | Opcode::MOVSXD, Reg(to), Memory(from)) if width >= 4 => {
                Op::LoadHalf(to, from)
            }
            (Opcode::MOV | Opcode::MOVSXD, Reg(to), Reg(from)) if width >= 4 => {
                Op::Extend(to, from)
            }

            _ if !is_word => return None,
            (Opcode::LEA, Reg(to), Memory(from)) => Op::Lea(to, from),
            (Opcode::ADD, ..) => Op::Add(to, from),
            (Opcode::SUB, ..) => Op::Subtract(to, from),
            (Opcode::AND, Reg(to), _) => Op::And(to, from),
            (Opcode::NOT, Reg(to), _) => Op::Not(to),
            (Opcode::SHL, Reg(to), Constant(bits)) => Op::Shift(to, bits as u8),
            (Opcode::SBB, Reg(a), Reg(b)) if a == b => Op::Borrow(a),
            (Opcode::XCHG, Reg(register), other) | (Opcode::XCHG, other, Reg(register)) => {
                Op::Exchange(register, other)
            }
            _ => return None,
        })
    }

    /// The mask of the general registers that the instruction may write.
    fn written(&self) -> u16 {
        let mut written = Written(0);
        if self.decoded.behavior().visit_accesses(&mut written).is_err() {
            // The decoder does not model this one, so assume that it writes its first operand.
            written.0 |= match self.operand(0) {
                Operand::Register(register) => 1 << register.0,
                Operand::Memory(_) => 0,
                _ => SCRATCH_REGISTERS,
            };
        }
        if matches!(
            self.decoded.opcode(),
            Opcode::MOVS | Opcode::STOS | Opcode::LODS | Opcode::SCAS | Opcode::CMPS
        ) {
            let unused = match self.decoded.opcode() {
                Opcode::STOS | Opcode::SCAS => 1 << 6,
                Opcode::LODS => 1 << 7,
                _ => 0,
            };
            written.0 |= STRING_REGISTERS & !unused;
        }
        written.0
    }
}

fn plain_address(base: Register) -> Address {
    Address { base: Some(base), index: None, displacement: 0 }
}

struct Written(u16);

impl AccessVisitor for Written {
    fn register_write(&mut self, register: RegSpec) {
        self.0 |= general(register).map_or(0, |register| 1 << (register.0 & 15));
    }

    fn register_read(&mut self, _: RegSpec) {}

    fn memory_read(&mut self, _: Option<u64>, _: u32) {}

    fn memory_write(&mut self, _: Option<u64>, _: u32) {}
}
