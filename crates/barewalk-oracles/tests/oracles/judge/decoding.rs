//! Compares the walker's decoder with iced-x86.

use barewalk_unwind::{
    Arch, Register,
    decoder::{Address, Condition, Op, Operand, decode},
};
use iced_x86::{
    self as iced, Code, ConditionCode, Decoder, DecoderOptions, FlowControl,
    InstructionInfoFactory, Mnemonic, OpAccess, OpKind,
};

/// The encodings tried, by outcome.
pub(crate) struct Judge {
    arch: Arch,
    infos: InstructionInfoFactory,
    pub(crate) right: usize,
    pub(crate) wrong: Vec<String>,
    /// Invalid by iced, and refused.
    pub(crate) refused: usize,
    /// Invalid by iced, and decoded all the same.
    pub(crate) let_through: usize,
}

impl Judge {
    pub(crate) fn new(arch: Arch) -> Self {
        let infos = InstructionInfoFactory::new();
        Self { arch, infos, right: 0, wrong: Vec::new(), refused: 0, let_through: 0 }
    }

    /// Judges the instruction at the start of `bytes`, and returns how many bytes to skip.
    pub(crate) fn judge(&mut self, bytes: &[u8], address: u64) -> usize {
        let (arch, bits) = (self.arch, self.arch.word_bytes() as u32 * 8);
        let truth = Decoder::with_ip(bits, bytes, address, DecoderOptions::NONE).decode();
        let ours = decode(arch, bytes, address);
        if truth.is_invalid() {
            *if ours.is_some() { &mut self.let_through } else { &mut self.refused } += 1;
            return 1;
        }
        let (bytes, written) = (&bytes[..truth.len()], self.written(&truth));
        let is_right = ours.is_some_and(|ours| {
            usize::from(ours.length) == bytes.len()
                && Truth { arch, instruction: truth, written }.allows(ours.op)
                && decode(arch, bytes, address) == Some(ours)
                && decode(arch, &bytes[..bytes.len() - 1], address).is_none()
        });
        // Undocumented, and far more often data than code.
        if is_right || (truth.code() == Code::Salc && ours.is_none()) {
            self.right += 1;
        } else {
            let code = truth.code();
            self.wrong.push(format!("{bytes:02x?} is {code:?} writing {written:#x}: {ours:x?}"));
        }
        bytes.len()
    }

    fn written(&mut self, instruction: &iced::Instruction) -> u16 {
        let used = self.infos.info(instruction).used_registers().iter();
        used.filter(|used| !matches!(used.access(), OpAccess::Read | OpAccess::CondRead))
            .filter_map(|used| general(used.register()))
            .fold(0, |mask, register| mask | 1 << register.0)
    }
}

fn general(register: iced::Register) -> Option<Register> {
    register.is_gpr().then(|| Register(register.full_register().number() as u8))
}

struct Truth {
    arch: Arch,
    instruction: iced::Instruction,
    written: u16,
}

impl Truth {
    fn allows(&self, op: Op) -> bool {
        use Mnemonic as M;
        use Operand::{Constant, Memory, Register as Reg};
        let (mnemonic, flow) = (self.instruction.mnemonic(), self.instruction.flow_control());
        let (first, second, width) = (self.operand(0), self.operand(1), self.width());
        let is_word = width == self.arch.word_bytes();
        let is = |wanted, to, from| mnemonic == wanted && (first, second) == (to, from);
        let is_of_word = |wanted, to, from| is_word && is(wanted, to, from);
        let extends = |to, from| {
            !is_word && width == 4 && is(M::Mov, to, from) || width >= 4 && is(M::Movsxd, to, from)
        };
        let is_interrupt = |vector| mnemonic == M::Int && self.instruction.immediate8() == vector;
        let is_far =
            matches!(self.instruction.op0_kind(), OpKind::FarBranch16 | OpKind::FarBranch32)
                || self.instruction.is_call_far_indirect()
                || self.instruction.is_jmp_far_indirect();
        match op {
            Op::Move(to, Constant(0)) if matches!(mnemonic, M::Xor | M::Sub) => {
                width >= 4 && (first, second) == (to, to)
            }
            Op::Move(to @ Reg(_), Constant(value)) if width == 4 => {
                is(M::Mov, to, Constant((value as i32).into())) && u32::try_from(value).is_ok()
            }
            Op::Move(to, from) => is_of_word(M::Mov, to, from),
            Op::LoadHalf(to, from) => extends(Reg(to), Memory(from)),
            Op::LoadByte(to, from) => {
                let is_byte = self.instruction.memory_size().size() == 1;
                is(M::Movzx, Reg(to), Memory(from)) && is_byte && width >= 4
            }
            Op::Extend(Register(0), Register(0)) if mnemonic == M::Cdqe => true,
            Op::Extend(to, from) => extends(Reg(to), Reg(from)),
            Op::Lea(to, from) => is_of_word(M::Lea, Reg(to), Memory(from)),
            Op::Add(to, from) => is_of_word(M::Add, to, from),
            Op::Subtract(to, from) => is_of_word(M::Sub, to, from),
            Op::And(to, from) => is_of_word(M::And, Reg(to), from),
            Op::Not(to) => is_of_word(M::Not, Reg(to), Operand::Opaque),
            Op::Shift(to, bits) => is_of_word(M::Shl, Reg(to), Constant((bits as i8).into())),
            Op::Borrow(to) => is_of_word(M::Sbb, Reg(to), Reg(to)),
            Op::Exchange(a, b) => is_of_word(M::Xchg, Reg(a), b) || is_of_word(M::Xchg, b, Reg(a)),
            Op::Compare(left, right) => is(M::Cmp, left, right),
            Op::Push(from) => {
                matches!(mnemonic, M::Push | M::Pushf | M::Pushfd | M::Pushfq) && from == first
            }
            Op::Pop(to) => {
                matches!(mnemonic, M::Pop | M::Popf | M::Popfd | M::Popfq) && to == first
            }
            Op::PushAll => matches!(mnemonic, M::Pusha | M::Pushad),
            Op::PopAll => matches!(mnemonic, M::Popa | M::Popad),
            Op::Enter(bytes) => mnemonic == M::Enter && bytes == self.instruction.immediate16(),
            Op::Leave => mnemonic == M::Leave,
            Op::Call(target) => mnemonic == M::Call && !is_far && self.goes_to(target),
            Op::Jump(target) => mnemonic == M::Jmp && !is_far && self.goes_to(target),
            Op::Branch(condition, target) => {
                (flow == FlowControl::ConditionalBranch || mnemonic == M::Xbegin)
                    && condition == self.condition()
                    && self.goes_to(Constant(target as i64))
            }
            Op::Return(bytes) => mnemonic == M::Ret && bytes == self.instruction.immediate16(),
            Op::SystemCall => {
                matches!(mnemonic, M::Syscall | M::Sysenter | M::Int | M::Int1)
                    && !is_interrupt(3)
                    && !is_interrupt(0x29)
            }
            Op::Breakpoint => mnemonic == M::Int3 || is_interrupt(3),
            Op::Trap => match flow {
                FlowControl::Return => mnemonic != M::Ret,
                FlowControl::Exception => true,
                _ => mnemonic == M::Hlt || (mnemonic == M::Jmp && is_far) || is_interrupt(0x29),
            },
            Op::Nop => match (mnemonic, first, second) {
                (M::Mov | M::Xchg, ..) => first == second && (is_word || width == 2),
                (M::Lea, Reg(to), Memory(from)) => {
                    is_word && from == Address { base: Some(to), index: None, displacement: 0 }
                }
                _ => flow == FlowControl::Next && self.written == 0 && self.is_hint(),
            },
            Op::Other(mask) => self.written & !mask == 0 && self.may_go_unfollowed(is_far),
        }
    }

    fn is_hint(&self) -> bool {
        use Mnemonic::*;
        let mnemonic = self.instruction.mnemonic();
        matches!(mnemonic, Nop | Reservednop | Pause | Endbr32 | Endbr64)
            || matches!(mnemonic, Cldemote | Prefetchit0 | Prefetchit1)
            || matches!(mnemonic, Prefetch | Prefetchw | Prefetchwt1)
    }

    /// Whether the analysis loses nothing by knowing only what the instruction writes.
    fn may_go_unfollowed(&self, is_far: bool) -> bool {
        use Mnemonic::*;
        let is_plain = self.width() == self.arch.word_bytes()
            && self.operand(0) != Operand::Opaque
            && self.operand(1) != Operand::Opaque;
        match self.instruction.mnemonic() {
            Mov if matches!(
                self.instruction.code(),
                Code::Mov_moffs32_EAX | Code::Mov_moffs64_RAX | Code::Mov_RAX_moffs64
            ) =>
            {
                true
            }
            Mov | Lea | Add | Sub | Xchg => !is_plain,
            Cmp | Push | Pop | Enter | Leave | Nop | Syscall | Sysenter | Xbegin => false,
            Call => is_far,
            Into => true,
            // iced counts those of hypervisors as calls.
            _ => matches!(
                self.instruction.flow_control(),
                FlowControl::Next | FlowControl::XbeginXabortXend | FlowControl::Call
            ),
        }
    }

    fn goes_to(&self, target: Operand) -> bool {
        match (self.instruction.op0_kind(), target) {
            // The walker does not cut the pc to 16 bits, as no 32-bit program would.
            (OpKind::NearBranch16, Operand::Constant(target)) => {
                target as u16 == self.instruction.near_branch16()
            }
            _ => target == self.operand(0),
        }
    }

    fn condition(&self) -> Condition {
        match self.instruction.condition_code() {
            _ if self.instruction.is_loopcc() => Condition::Other,
            ConditionCode::e => Condition::Equal,
            ConditionCode::ne => Condition::NotEqual,
            ConditionCode::a => Condition::Above,
            ConditionCode::ae => Condition::AboveOrEqual,
            ConditionCode::b => Condition::Below,
            ConditionCode::be => Condition::BelowOrEqual,
            _ => Condition::Other,
        }
    }

    /// Of the first operand, in bytes.
    fn width(&self) -> u64 {
        match self.instruction.op0_kind() {
            OpKind::Register => self.instruction.op0_register().size() as u64,
            _ => self.instruction.memory_size().size() as u64,
        }
    }

    fn operand(&self, index: u32) -> Operand {
        let instruction = &self.instruction;
        match instruction.op_kind(index) {
            _ if index >= instruction.op_count() => Operand::Opaque,
            OpKind::Register => {
                general(instruction.op_register(index)).map_or(Operand::Opaque, Operand::Register)
            }
            OpKind::Memory => self.address().map_or(Operand::Opaque, Operand::Memory),
            OpKind::NearBranch32 | OpKind::NearBranch64 => {
                Operand::Constant(instruction.near_branch_target() as i64)
            }
            OpKind::Immediate8 => Operand::Constant((instruction.immediate8() as i8).into()),
            OpKind::Immediate16 => Operand::Constant((instruction.immediate16() as i16).into()),
            OpKind::Immediate32 => Operand::Constant((instruction.immediate32() as i32).into()),
            _ => (instruction.try_immediate(index))
                .map_or(Operand::Opaque, |value| Operand::Constant(value as i64)),
        }
    }

    /// The memory operand, unless it lies in fs or gs or its address is narrower than a word.
    fn address(&self) -> Option<Address> {
        let instruction = &self.instruction;
        let (base, index) = (instruction.memory_base(), instruction.memory_index());
        let address_bytes = match base.size().max(index.size()) {
            0 => instruction.memory_displ_size().into(),
            bytes => bytes as u64,
        };
        let is_flat =
            !matches!(instruction.segment_prefix(), iced::Register::FS | iced::Register::GS)
                && address_bytes == self.arch.word_bytes();
        let (base, scale) = (general(base), instruction.memory_index_scale() as u8);
        let displacement = match instruction.memory_displacement64() {
            narrow if self.arch == Arch::X86 && base.is_some() => (narrow as i32).into(),
            whole => whole as i64,
        };
        let index = general(index).map(|index| (index, scale));
        is_flat.then_some(Address { base, index, displacement })
    }
}
