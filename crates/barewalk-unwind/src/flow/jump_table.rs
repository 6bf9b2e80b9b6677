//! The places that an indirect jump can lead to.

use super::{Code, graph::Pointer};
use crate::{
    Register,
    instruction::{Address, Condition, Effect, Effects, Expression, Operand},
};

/// So many instructions before the jump are searched for its table and its bound.
const MAX_LEAD_IN: usize = 12;
const MAX_CASES: i64 = 2048;

/// What the instructions before a jump do.
#[derive(Default)]
struct LeadIn {
    /// The load of an entry.
    load: Option<Address>,
    /// Whether the entry is added to the table's base register.
    is_relative: bool,
    last_case: Option<i64>,
}

impl Code<'_> {
    /// `None` if the targets are unknown. A tail call has none.
    pub(super) fn follow_indirect_jump(&mut self, jump: u16, target: Operand) -> Option<()> {
        let node = *self.graph.node(jump).filter(|_| !matches!(target, Operand::Address(_)))?;
        let LeadIn { load, is_relative, last_case } = self.lead_in(node.parent, target);
        let Some(load @ Address { index: Some((_, entry_bytes)), .. }) = load else {
            return (!is_relative && node.frame.sp == Pointer::Frame(0)).then_some(());
        };
        let base = load.base.map_or(Some(0), |base| self.table_base(jump, base))?;
        let table = self.program.cpu.wrap(base.wrapping_add_signed(load.displacement));
        // Compilers leave out the bound where the type of the value proves it.
        let function = last_case
            .map_or_else(|| self.entry_by_table(node.address).map(Some), |_| Some(None))?;
        for case in 0..=last_case.unwrap_or(MAX_CASES) as u64 {
            let entry = self
                .program
                .memory()
                .word(entry_bytes.into(), table.wrapping_add(case * u64::from(entry_bytes)))?;
            let to = if is_relative {
                self.program.cpu.wrap(base.wrapping_add_signed((entry as i32).into()))
            } else {
                entry
            };
            if function.is_some() && self.entry_by_table(to) != function {
                let is_tail_call = !is_relative
                    && node.frame.sp == Pointer::Frame(0)
                    && self.function_by_table(to) == Some(to);
                return (case > 0 || is_tail_call).then_some(());
            }
            self.program.may_be_code(to).then(|| self.graph.connect(jump, to, node.frame))?;
        }
        Some(())
    }

    /// For a table that follows its jump.
    pub(super) fn follow_switch(&mut self, jump: u16, table: u64, entry_bytes: u8) -> Option<()> {
        let node = *self.graph.node(jump)?;
        let last_case = self.lead_in(node.parent, Operand::Opaque).last_case?;
        for entry in (0..=last_case as u64).map(|case| table + case * u64::from(entry_bytes)) {
            let halves = self.program.memory().u16(entry)? & (u16::MAX >> (16 - 8 * entry_bytes));
            let to = (table + 2 * u64::from(halves)) | self.program.cpu.mark_of(node.address);
            self.graph.connect(jump, to, node.frame);
        }
        Some(())
    }

    fn lead_in(&self, mut link: u16, target: Operand) -> LeadIn {
        let is_entry = |address: &Address| address.index.is_some_and(|(_, scale)| scale >= 4);
        let (mut found, mut is_guarded, mut sought) = (LeadIn::default(), false, target);
        if let Operand::Memory(address) = target {
            found.load = Some(address).filter(is_entry);
        }
        let mut effects = Effects::new();
        for _ in 0..MAX_LEAD_IN {
            let Some(node) = self.graph.node(link) else { break };
            let Some(instruction) = self.program.decode(node.address, &mut effects) else { break };
            if let Some(condition) = instruction.condition {
                is_guarded = !matches!(
                    condition,
                    Condition::Equal | Condition::NotEqual | Condition::Coded(_) | Condition::Other
                );
            }
            for effect in effects.as_slice() {
                match *effect {
                    Effect::Compare(_, Operand::Constant(last @ 0..MAX_CASES)) if is_guarded => {
                        return LeadIn { last_case: Some(last), ..found };
                    }
                    Effect::Set(to, value)
                        if found.load.is_none() && (to == sought || found.is_relative) =>
                    {
                        match value {
                            Expression::Add(..) | Expression::Extended(..) => {
                                found.is_relative = true
                            }
                            Expression::AddressOf(Address {
                                base: Some(_),
                                index: Some(_),
                                ..
                            }) if self.program.cpu.link.is_some() => found.is_relative = true,
                            Expression::Word(Operand::Memory(from))
                            | Expression::Half(Operand::Memory(from))
                                if is_entry(&from) =>
                            {
                                found.load = Some(from)
                            }
                            Expression::Word(from) if to == sought => sought = from,
                            _ => {}
                        }
                    }
                    _ => {}
                }
                if let Effect::Set(_, Expression::Add(_, Operand::Memory(from))) = *effect {
                    found.load = found
                        .load
                        .or(Some(from).filter(|from| found.is_relative && is_entry(from)));
                }
            }
            link = node.parent;
        }
        found
    }

    /// The constant in `register` on the first path to the jump. It is often set before a loop.
    fn table_base(&self, jump: u16, register: Register) -> Option<u64> {
        let (mut node, mut effects) = (self.graph.node(jump)?, Effects::new());
        if self.program.convention.addresses_by_got {
            return self.got(node.address);
        }
        loop {
            node = self.graph.node(node.parent)?;
            self.program.decode(node.address, &mut effects)?;
            if let [Effect::Set(to, Expression::AddressOf(address))] = *effects.as_slice()
                && to == Operand::Register(register)
            {
                return address.fixed();
            }
        }
    }

    pub(super) fn got(&self, address: u64) -> Option<u64> {
        self.program.module(address)?.image.plt_got(self.program.memory())
    }
}
