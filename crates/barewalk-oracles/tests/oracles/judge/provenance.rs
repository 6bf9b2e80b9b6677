//! Where each value of a running program came from, followed one instruction at a time.

use std::collections::{HashMap, HashSet};

use barewalk_unwind::{Register, Registers};
use iced_x86::{FlowControl, Instruction, InstructionInfoFactory, Mnemonic, OpAccess, OpKind};

const SP: usize = 4;
const RESULTS: [usize; 2] = [0, 2];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Provenance {
    Loaded(u64),
    Returned(u64),
    Argument(u64),
    /// An address in the function's own frame.
    Frame,
    /// The address of something static.
    Fixed,
    Computed,
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Tag {
    pub(crate) provenance: Provenance,
    /// The step at which the value came into the activation.
    pub(crate) step: u64,
}

pub(crate) struct Activation {
    pub(crate) call: Instruction,
    pub(crate) entry_sp: u64,
    pub(crate) tags: [Tag; 16],
    /// The step of the call, or of the last tail call.
    pub(crate) entered: u64,
    called: u64,
    written: u16,
}

pub(crate) struct Tracker {
    pub(crate) activations: Vec<Activation>,
    function_starts: HashSet<u64>,
    /// For each word written: when, by which activation, and what.
    words: HashMap<u64, (u64, u64, Tag)>,
    info: InstructionInfoFactory,
    step: u64,
}

pub(crate) fn number_of(register: iced_x86::Register) -> Option<usize> {
    register.is_gpr().then(|| register.full_register().number())
}

impl Tracker {
    pub(crate) fn new(function_starts: HashSet<u64>) -> Self {
        let (activations, words) = Default::default();
        Self { activations, function_starts, words, info: InstructionInfoFactory::new(), step: 0 }
    }

    pub(crate) fn follow(&mut self, ran: &Instruction, before: &Registers, after: &Registers) {
        self.step += 1;
        let (step, sp) = (self.step, after.sp().unwrap());
        let is_call = matches!(ran.mnemonic(), Mnemonic::Call);
        if is_call {
            let mut tags = [Tag { provenance: Provenance::Argument(ran.ip()), step }; 16];
            tags[SP].provenance = Provenance::Frame;
            let (call, entered, called) = (*ran, step, step);
            return self.activations.push(Activation {
                call,
                entry_sp: sp,
                tags,
                entered,
                called,
                written: 0,
            });
        }
        if ran.flow_control() == FlowControl::Return {
            return self.leave(after);
        }
        // After a longjmp or an exception, the truth starts afresh.
        if self.activations.last().is_some_and(|it| it.entry_sp < sp) {
            self.activations.clear();
        }
        self.assign(ran, before);
        if let Some(own) = self.activations.last_mut().filter(|own| own.entry_sp == sp)
            && after.pc() != ran.next_ip()
            && self.function_starts.contains(&after.pc())
        {
            own.entered = step;
        }
    }

    fn leave(&mut self, after: &Registers) {
        let callee = self.activations.pop().filter(|it| it.call.next_ip() == after.pc());
        let (Some(callee), Some(caller)) = (callee, self.activations.last_mut()) else {
            return self.activations.clear();
        };
        for number in (0..16).filter(|&it| it != SP && callee.written >> it & 1 == 1) {
            let is_restored =
                callee.tags[number].step == callee.called && !RESULTS.contains(&number);
            let provenance = match () {
                () if is_restored => continue,
                () if after.get(Register(number as u8)) == Some(after.pc()) => Provenance::Fixed,
                () if RESULTS.contains(&number) => Provenance::Returned(callee.call.ip()),
                () => Provenance::Computed,
            };
            caller.tags[number] = Tag { provenance, step: self.step };
            caller.written |= 1 << number;
        }
    }

    fn assign(&mut self, ran: &Instruction, before: &Registers) {
        let (step, word) = (self.step, before.arch().word_bytes());
        let Some(own) = self.activations.last_mut() else { return };
        let info = self.info.info(ran);
        let new = |provenance| Tag { provenance, step };
        let writes = |access| {
            !matches!(
                access,
                OpAccess::Read | OpAccess::CondRead | OpAccess::None | OpAccess::NoMemAccess
            )
        };
        let value = |register, _, _| {
            number_of(register).map_or(Some(0), |it| before.get(Register(it as u8)))
        };
        let tag_of = |register| number_of(register).map(|it| own.tags[it]);
        let loaded = || {
            let from = info.used_memory().iter().find(|it| it.access() != OpAccess::Write)?;
            let address = from.virtual_address(0, value)?;
            let is_slot = tag_of(from.base()).is_some_and(|it| it.provenance == Provenance::Frame)
                && number_of(from.index()).is_none();
            Some(match self.words.get(&address).filter(|(when, ..)| *when > own.called) {
                _ if from.memory_size().size() as u64 != word => new(Provenance::Computed),
                Some(&(_, writer, tag)) if is_slot && writer == own.called => tag,
                None if is_slot && address > own.entry_sp => {
                    Tag { provenance: Provenance::Argument(own.call.ip()), step: own.called }
                }
                _ => new(Provenance::Loaded(ran.ip())),
            })
        };
        let operand = |index| match ran.op_kind(index) {
            OpKind::Register if ran.op_register(index).size() as u64 == word => {
                tag_of(ran.op_register(index))
            }
            OpKind::Register => None,
            OpKind::Memory => loaded(),
            _ => Some(new(Provenance::Fixed)),
        };
        let is_by_constant = !matches!(ran.op1_kind(), OpKind::Register | OpKind::Memory);
        let result = match ran.mnemonic() {
            Mnemonic::Mov => operand(1),
            Mnemonic::Pop | Mnemonic::Leave => loaded(),
            Mnemonic::Push | Mnemonic::Inc | Mnemonic::Dec => operand(0),
            Mnemonic::Add | Mnemonic::Sub | Mnemonic::And if is_by_constant => operand(0),
            Mnemonic::Lea if ran.is_ip_rel_memory_operand() => Some(new(Provenance::Fixed)),
            Mnemonic::Lea
                if number_of(ran.memory_index()).is_none() || ran.memory_index_scale() > 1 =>
            {
                tag_of(ran.memory_base())
            }
            _ => None,
        };
        let result = result.unwrap_or(new(Provenance::Computed));
        for to in info.used_memory().iter().filter(|it| writes(it.access())) {
            let Some(start) = to.virtual_address(0, value) else { continue };
            let end = start.wrapping_add(to.memory_size().size() as u64);
            for address in (start - start % word..end).step_by(word as usize) {
                let is_whole = (address, address + word) == (start, end);
                let tag = if is_whole { result } else { new(Provenance::Computed) };
                self.words.insert(address, (step, own.called, tag));
            }
        }
        let written = info.used_registers().iter().filter(|it| writes(it.access()));
        let kernels = (ran.mnemonic() == Mnemonic::Syscall).then_some(0);
        for number in
            written.filter_map(|it| number_of(it.register())).chain(kernels).filter(|&it| it != SP)
        {
            own.tags[number] = result;
            own.written |= 1 << number;
        }
    }
}
