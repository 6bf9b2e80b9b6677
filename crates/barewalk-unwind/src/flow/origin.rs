//! Where a register's value came from. Every path to the instruction must give the same answer.

use super::{
    Code, callee,
    graph::{Frame, Node, Pointer, moved_register},
};
use crate::{
    Register, Registers,
    instruction::{Address, Effect, Effects, Expression, Operand, Transfer},
};

const MAX_PENDING: usize = 256;

/// The instruction that produced a value, leaving out copies, spills and added offsets.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Source {
    /// The call at `pc` returned it.
    Returned {
        /// The address of the call.
        pc: u64,
        /// The function, if that is fixed.
        callee: Option<u64>,
    },
    /// It was an argument of the call at this address, if that is known to have led here.
    Argument(Option<u64>),
    /// The instruction at this address read it from memory.
    Loaded(u64),
}

/// What the walk has proved of a function's caller.
#[derive(Clone, Copy, Debug)]
pub struct Caller {
    /// Where the function will return to.
    pub return_address: u64,
    /// The stack pointer at the function's entry, if it is known.
    pub entry_sp: Option<u64>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Location {
    Register(Register),
    /// Counted as [`Pointer::Frame`] is.
    Slot(i32),
}

/// Where a value was before an instruction.
enum Before {
    In(Location),
    From(Source),
}

impl Code<'_> {
    /// `None` unless the code proves one source for `register` at the pc.
    pub fn origin(
        &mut self,
        registers: &Registers,
        register: Register,
        caller: Option<Caller>,
    ) -> Option<Source> {
        let (start, call) =
            self.explore_around(registers.marked_pc(), caller.map(|it| it.return_address))?;
        // Callees may have popped arguments unseen.
        let real = caller.and_then(|it| Some(registers.sp()?.wrapping_sub(it.entry_sp?) as i32));
        let trusts_sp = match (self.graph.node(start)?.frame.sp, real) {
            (Pointer::Frame(offset), Some(real)) => offset == real,
            _ => self.program.convention.popping.is_none(),
        };
        let mut pending = [(0, Location::Slot(0)); MAX_PENDING];
        let (mut count, mut source) = (1, None);
        pending[0] = (start, Location::Register(register));
        while count > 0 {
            count -= 1;
            let (link, location) = *pending.get(count)?;
            let mut agrees = |found| (*source.get_or_insert(found) == found).then_some(());
            let node = *self.graph.node(link).filter(|node| !node.is_root)?;
            if link == 1 {
                self.is_argument(location).then(|| agrees(Source::Argument(call)))??;
            }
            let mut edge = None;
            while let Some(earlier) = self.graph.predecessor(link, &mut edge) {
                match self.before(*self.graph.node(earlier)?, node.frame, location, trusts_sp)? {
                    Before::From(found) => agrees(found)?,
                    Before::In(location)
                        if self.graph.node_mut(earlier)?.begins_to_seek(location)? =>
                    {
                        *pending.get_mut(count)? = (earlier, location);
                        count += 1;
                    }
                    Before::In(_) => {}
                }
            }
        }
        let unmarked = |address| self.program.cpu.unmarked(address);
        source.map(|source| match source {
            Source::Returned { pc, callee } => {
                Source::Returned { pc: unmarked(pc), callee: callee.map(unmarked) }
            }
            Source::Argument(call) => Source::Argument(call.map(unmarked)),
            Source::Loaded(pc) => Source::Loaded(unmarked(pc)),
        })
    }

    /// Explores the function that holds `pc`. Gives its node, and the call that entered the function.
    pub(super) fn explore_around(
        &mut self,
        pc: u64,
        return_address: Option<u64>,
    ) -> Option<(u16, Option<u64>)> {
        let node_of = |code: &mut Self, entry| {
            code.explore(entry);
            let is_whole = code.graph.is_whole
                && (code.graph.are_tail_callees_whole || code.entry_by_table(pc) == Some(entry));
            code.graph
                .find(pc)
                .or_else(|| code.graph.ending_at(pc.wrapping_add(1)))
                .filter(|_| is_whole)
        };
        if let Some(end) = return_address.map(|it| self.marked(it))
            && let Some(entry) = self.entry_by_call(end)
            && let Some(node) = node_of(self, entry)
        {
            return Some((node, self.call_ending_at(end)));
        }
        let entry = self.function_by_table(pc)?;
        Some((node_of(self, entry)?, None))
    }

    /// A cold part has a table entry too, but seldom an aligned one, and never an empty frame
    /// unless its function has none.
    pub(super) fn function_by_table(&mut self, address: u64) -> Option<u64> {
        let entry = self.entry_by_table(address)?;
        let is_function = self.program.cpu.is_function_aligned(entry)
            && self.table_rule(entry)?.cfa == crate::Rule::at_entry(&self.program).cfa;
        is_function.then_some(entry)
    }

    /// For a call with a fixed target, which has one of few lengths.
    fn call_ending_at(&self, end: u64) -> Option<u64> {
        (4..=6).map(|length| (end.wrapping_sub(length), length)).find_map(|(at, length)| {
            let call = self
                .program
                .decode(at, &mut Effects::new())
                .filter(|it| u64::from(it.length) == length)?;
            let is_fixed = matches!(
                call.transfer,
                Transfer::Call(
                    Operand::Constant(_) | Operand::Memory(Address { base: None, index: None, .. })
                )
            );
            is_fixed.then_some(at)
        })
    }

    fn is_argument(&self, location: Location) -> bool {
        let program = &self.program;
        match location {
            Location::Register(register) => {
                register != program.cpu.sp
                    && Some(register) != program.cpu.link
                    && program.callee_saved().all(|saved| saved != register)
            }
            Location::Slot(offset) => {
                i64::from(offset) >= program.call_bytes() + program.convention.home_bytes
            }
        }
    }

    /// `None` if the instruction makes the value in some other way, or may change it unseen.
    fn before(
        &mut self,
        node: Node,
        next: Frame,
        location: Location,
        trusts_sp: bool,
    ) -> Option<Before> {
        let mut effects = Effects::new();
        let instruction = self.program.decode(node.address, &mut effects)?;
        let transfer = instruction.transfer;
        match (instruction.is_predicated(), transfer) {
            // The path that runs on has passed it over.
            (true, Transfer::Return { .. } | Transfer::Jump(_)) => {
                return Some(Before::In(location));
            }
            (true, _) if !matches!(location, Location::Register(it) if !effects.writes(it) && instruction.runs_on()) =>
            {
                return None;
            }
            _ => {}
        }
        let frame =
            Frame { sp: if trusts_sp { node.frame.sp } else { Pointer::Unknown }, ..node.frame };
        let register = match location {
            Location::Register(register) => register,
            Location::Slot(_)
                if self.frame_after(node.frame, transfer, &effects).sp != next.sp && trusts_sp =>
            {
                return None;
            }
            Location::Slot(slot) => {
                return self.slot_before(node.address, frame, (transfer, &effects), slot);
            }
        };
        if let Transfer::Call(target) = transfer {
            return self.register_before_call(node, target, register);
        }
        for effect in effects.as_slice().iter().rev() {
            match *effect {
                Effect::Forget(registers) if registers >> register.0 & 1 == 1 => return None,
                Effect::Set(to, value) if to == Operand::Register(register) => {
                    return self.value_before(node.address, frame, value);
                }
                _ => {}
            }
        }
        Some(Before::In(location))
    }

    fn register_before_call(
        &self,
        call: Node,
        target: Operand,
        register: Register,
    ) -> Option<Before> {
        let callee = callee::summary(&self.program, target);
        let is_written = callee.written.is_none_or(|written| written >> register.0 & 1 == 1);
        if is_written && self.program.convention.results.contains(&register.0) {
            let callee = self.entry_by_call(call.address.wrapping_add(call.length.into()));
            return Some(Before::From(Source::Returned { pc: call.address, callee }));
        }
        // Any other is saved, or known to the compiler to be left alone, or the call never returns.
        let is_changed = is_written && callee.is_thunk || Some(register) == self.program.cpu.link;
        (!is_changed).then_some(Before::In(Location::Register(register)))
    }

    fn slot_before(
        &self,
        pc: u64,
        frame: Frame,
        (transfer, effects): (Transfer, &Effects),
        slot: i32,
    ) -> Option<Before> {
        let (program, unchanged) = (&self.program, Before::In(Location::Slot(slot)));
        let has_escaped = slot >= self.graph.escapes[usize::from(slot >= 0)];
        if matches!(transfer, Transfer::Call(_) | Transfer::SystemCall) {
            return (!has_escaped).then_some(unchanged);
        }
        for effect in effects.as_slice() {
            if let Effect::Set(Operand::Memory(to @ Address { index: None, .. }), value) = *effect
                && frame.locate(program, to) == Pointer::Frame(slot)
            {
                return match value {
                    Expression::Add(_, Operand::Constant(_))
                    | Expression::Subtract(_, Operand::Constant(_)) => Some(unchanged),
                    value => self.value_before(pc, frame, value),
                };
            }
        }
        let writes = self.details(pc)?.accesses.into_iter().flatten();
        let misses = writes.filter(|access| access.is_write).all(|write| {
            match frame.locate(program, write.address) {
                Pointer::Frame(start) if write.is_exact => {
                    let is_below = write.address.index.is_none()
                        && i64::from(start) + i64::from(write.bytes) <= slot.into();
                    is_below || i64::from(start) >= i64::from(slot) + program.word_bytes()
                }
                Pointer::Elsewhere => !has_escaped,
                _ => false,
            }
        });
        misses.then_some(unchanged)
    }

    fn value_before(&self, pc: u64, frame: Frame, value: Expression) -> Option<Before> {
        // Where the arguments' address is taken, as by `va_start`, any load may fetch one of them.
        let loaded =
            (self.graph.escapes[1] == i32::MAX).then_some(Before::From(Source::Loaded(pc)));
        let from = match value {
            Expression::Word(Operand::Memory(from)) => {
                return match frame.locate(&self.program, from) {
                    Pointer::Frame(slot) if from.index.is_none() => {
                        Some(Before::In(Location::Slot(slot)))
                    }
                    Pointer::Unknown if from.index.is_none() => None,
                    _ => loaded,
                };
            }
            Expression::Entry(from, entries)
                if i64::from(entries.bytes) == self.program.word_bytes()
                    && frame.locate(&self.program, from) == Pointer::Elsewhere =>
            {
                return loaded;
            }
            Expression::And(Operand::Register(from), Operand::Constant(..0)) => {
                Address::at(from, 0)
            }
            // Of two plain registers, either may be the pointer.
            value => moved_register(value)
                .filter(|from| from.index.is_none_or(|(_, scale)| scale > 1))?,
        };
        let is_outside_frame = !matches!(frame.locate(&self.program, from), Pointer::Frame(_))
            && from.base != Some(self.program.cpu.sp);
        is_outside_frame.then_some(Before::In(Location::Register(from.base?)))
    }
}

impl Node {
    /// Whether the location is new here. `None` for a second slot, which there is no room for.
    fn begins_to_seek(&mut self, location: Location) -> Option<bool> {
        let (registers, slot) = &mut self.sought;
        match location {
            Location::Register(Register(number)) => {
                Some(core::mem::replace(registers, *registers | 1 << number) >> number & 1 == 0)
            }
            Location::Slot(offset) => slot
                .replace(offset)
                .map_or(Some(true), |earlier| (earlier == offset).then_some(false)),
        }
    }
}
