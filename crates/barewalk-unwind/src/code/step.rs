//! What one instruction does to a search's current path.

use super::{
    Machine, calls,
    path::Next,
    search::{Exit, Flow, MAX_COUNTED_CALLS, Purpose, Search, distance},
    state::is_saved_register,
    value::{Origin, Value},
};
use crate::{
    evidence::Assumptions,
    instruction::{Condition, Effect, Entries, Expression, Instruction, Operand, Transfer},
    position::Pc,
    program::Program,
    term::Term,
};

const MAX_BY_VALUE_BYTES: i64 = 64;

impl Search {
    pub(super) fn step(&mut self, machine: &mut Machine) -> Flow {
        let (program, address) = (machine.program, self.path.pc);
        if self.purpose == Purpose::Reach(Pc::Interrupted(address)) && self.path.helper_return == 0
        {
            return Flow::Exit(Exit::Goal);
        }
        let Some(instruction) = machine.decode(address) else { return self.give_up() };
        let end = program.arch.wrap(address.wrapping_add(instruction.length.into()));
        let sp_before = self.path.state.sp(program);
        if program.is_explaining()
            && self.purpose != Purpose::Summarize
            && shapes_frame(machine, instruction)
        {
            self.path.trail = machine.work.trails.extended(self.path.trail, address);
        }
        if let Some(flow) = self.decide(machine, instruction, end) {
            return flow;
        }
        self.has_met_call_or_trap |=
            matches!(instruction.transfer, Transfer::Call(_) | Transfer::Trap);
        match instruction.transfer {
            // A system call may be made through a function of the kernel's.
            Transfer::Call(_) | Transfer::SystemCall
                if self.purpose == Purpose::Reach(Pc::Return(end)) =>
            {
                return Flow::Exit(Exit::Goal);
            }
            Transfer::Call(callee) => {
                self.path.calls = self.path.calls.saturating_add(1);
                if self.purpose == Purpose::Validate {
                    self.validated_call_sp.get_or_insert(sp_before);
                }
                return match self.purpose {
                    Purpose::Leave | Purpose::Summarize if self.path.calls <= MAX_COUNTED_CALLS => {
                        self.put_off_current(machine, Next::Call)
                    }
                    _ => self.call(machine, callee, instruction.length),
                };
            }
            Transfer::Jump(operand) | Transfer::TailCall(operand) => {
                let target = self.path.state.read(program, operand);
                self.path.state.apply(program, machine.effects());
                let is_in_frame = sp_before.minus(program.sp()).is_none_or(|bytes| bytes < 0);
                // Its cases are among the blocks that nothing else reaches, as handlers are.
                if self.enters_handlers
                    && program.cpu.link.is_some()
                    && is_in_frame
                    && matches!(target, Value::Unknown | Value::Sum | Value::Term(_))
                    && self.path.state.sp(program) == sp_before
                {
                    self.put_off_handlers(machine, end, false);
                }
                return self.jump(
                    machine,
                    target,
                    instruction.transfer == Transfer::TailCall(operand),
                );
            }
            Transfer::Switch { table, entry_bytes } => {
                let entries = Entries { scale: 2, ..Entries::new(entry_bytes, false) };
                return self.switch(machine, table, Origin::TABLE, entries);
            }
            Transfer::Bind(resolver) if matches!(self.purpose, Purpose::Reach(_)) => {
                self.is_complete = false;
                return self.jump(machine, self.path.state.read(program, resolver), true);
            }
            Transfer::Bind(_) => {
                self.path.state.apply(program, machine.effects());
                return Flow::Exit(Exit::Jump);
            }
            Transfer::Return { target, pops } => {
                let target = self.path.state.read(program, target);
                self.path.state.apply(program, machine.effects());
                let cfa = self.path.state.sp(program);
                self.path.state.move_sp(program, pops.into());
                return self.return_to(machine, target, cfa, pops);
            }
            Transfer::Breakpoint if calls::may_resume_at(machine, end) => {
                self.path.assume(Assumptions::RUNS_ON);
                self.path.pc = end;
                return self.put_off_current(machine, Next::Block);
            }
            Transfer::Trap | Transfer::Halt | Transfer::Breakpoint => return Flow::End,
            Transfer::SystemCall if self.ends_thread(program) => return Flow::End,
            Transfer::Next | Transfer::Nop | Transfer::SystemCall => {
                let effects = machine.effects();
                if program.convention.popping.is_some() {
                    self.count_arguments(program, effects);
                } else if self.saves_stale_link(program, effects) {
                    return Flow::End;
                }
                self.path.state.apply(program, effects);
            }
        }
        self.path.pc = end;
        let above_entry =
            self.path.state.sp(program).minus(program.sp()).is_some_and(|bytes| bytes > 0);
        if above_entry
            && matches!(self.purpose, Purpose::Reach(_) | Purpose::Validate)
            && self.path.helper_return == 0
        {
            // vfork pops its return address, and goes on.
            self.is_complete &= self.path.calls > 0;
            // A call from an aligned frame shows a function; it may just never have returned.
            self.has_overpopped |= self.path.assumptions.are_safe()
                && !calls::is_aligned(program, self.path.highest_call_sp);
            return Flow::End;
        }
        Flow::Continue
    }

    /// Deals with the instruction's condition. `None` means that the path carries the instruction out.
    fn decide(
        &mut self,
        machine: &mut Machine,
        instruction: Instruction,
        end: u64,
    ) -> Option<Flow> {
        let (state, effects) = (&mut self.path.state, machine.effects());
        let Some(condition) = instruction.condition else {
            if !effects.is_empty() || !instruction.runs_on() {
                state.holds = Condition::Other;
            }
            return None;
        };
        let is_harmless =
            |effect: &Effect| matches!(effect, Effect::Forget(_) | Effect::Compare(..));
        let known = Some(state.holds).filter(|&it| it != Condition::Other);
        if instruction.transfer == Transfer::Next && effects.iter().all(is_harmless) {
            return None;
        } else if known == Some(condition.negated()) {
            self.path.pc = end;
            return Some(Flow::Continue);
        } else if known != Some(condition) {
            state.holds = Condition::Other;
            if let Transfer::Jump(Operand::Constant(target)) = instruction.transfer {
                return Some(self.branch(machine, condition, target as u64, end));
            }
            state.holds = condition.negated();
            self.put_off_edge(machine, end, condition.negated());
        }
        self.path.state.assume(machine.program, condition);
        self.path.state.holds = condition;
        None
    }

    /// Only the next function would, so the path has run on from a call that never returns.
    fn saves_stale_link(&self, program: &Program, effects: &[Effect]) -> bool {
        program.cpu.link.is_some_and(|link| {
            let value = Expression::Word(Operand::Register(link));
            self.path.state.get(link) == Value::Stale
                && effects.iter().any(
                    |it| matches!(*it, Effect::Set(Operand::Memory(slot), stored) if stored == value && slot.base == Some(program.cpu.sp)),
                )
        })
    }

    /// At a system call: whether it is one that ends the thread.
    fn ends_thread(&mut self, program: &Program) -> bool {
        self.has_met_system_call |= self.path.calls < MAX_COUNTED_CALLS;
        program.convention.exit_calls.is_some_and(|(selector, numbers)| {
            numbers.map(Value::Constant).contains(&self.path.state.get(selector))
        })
    }

    /// A pushed word is an argument, unless it saves a register. Only a search from the entry can tell.
    fn count_arguments(&mut self, program: &Program, effects: &[Effect]) {
        let (state, sp) = (&mut self.path.state, Operand::Register(program.cpu.sp));
        let callees_pop = program.convention.popping.as_ref().is_some_and(|it| it.is_common);
        let bytes = match *effects {
            [Effect::Set(moved, _), Effect::Set(Operand::Memory(_), Expression::Word(from))]
                if moved == sp =>
            {
                let value = state.read(program, from);
                if self.purpose != Purpose::Leave
                    && is_saved_register(program, value.term())
                    && state.stores().iter().all(|&(_, stored)| stored != value)
                {
                    state.argument_bytes = 0;
                    return;
                }
                program.word_bytes()
            }
            // Among pushed arguments, this makes room for one that is passed by value.
            [
                Effect::Set(
                    moved,
                    Expression::Subtract(_, Operand::Constant(bytes @ 0..=MAX_BY_VALUE_BYTES)),
                ),
            ] if moved == sp && state.argument_bytes > 0 && callees_pop => bytes,
            _ => return,
        };
        state.argument_bytes = state.argument_bytes.saturating_add(bytes as u16);
    }

    fn branch(
        &mut self,
        machine: &mut Machine,
        condition: Condition,
        target: u64,
        next: u64,
    ) -> Flow {
        let takes_first = match self.purpose {
            Purpose::Reach(goal) => distance(target, goal.inside()) < distance(next, goal.inside()),
            _ => false,
        };
        let edges = [(target, condition), (next, condition.negated())];
        let [(first, if_first), (second, if_second)] =
            if takes_first { edges } else { [edges[1], edges[0]] };
        self.put_off_edge(machine, second, if_second);
        self.path.state.assume(machine.program, if_first);
        self.enter(machine, first)
    }

    fn put_off_edge(&mut self, machine: &mut Machine, pc: u64, condition: Condition) {
        let mut other = self.path;
        (other.pc, other.next) = (pc, Next::Block);
        other.state.assume(machine.program, condition);
        self.put_off(machine, &other);
    }

    pub(super) fn return_to(
        &mut self,
        machine: &mut Machine,
        target: Value,
        cfa: Term,
        pops: u16,
    ) -> Flow {
        match target {
            Value::Constant(address) if machine.program.may_be_code(address) => {
                if address == self.path.helper_return {
                    self.path.helper_return = 0;
                }
                self.enter(machine, address)
            }
            _ if self.path.helper_return != 0 => self.give_up(),
            // The path has run on from a call that never returns, into a leaf.
            Value::Stale => Flow::End,
            Value::Term(_) => Flow::Exit(Exit::Return { target, cfa, pops }),
            // The code put another target in the slot, so this is a jump.
            _ => Flow::Exit(Exit::Jump),
        }
    }

    /// The code that `operand` leads to, if that is known.
    pub(super) fn resolve(&self, machine: &Machine, operand: Operand) -> Option<u64> {
        let program = machine.program;
        let address = match self.path.state.read(program, operand) {
            Value::Constant(address) => address,
            Value::Slot(slot) => program.word(slot)?,
            _ => return None,
        };
        program.may_be_code(address).then_some(address)
    }
}

/// Whether an explanation should list the instruction.
fn shapes_frame(machine: &Machine, instruction: Instruction) -> bool {
    let (sp, fp) = (machine.program.cpu.sp, machine.program.cpu.fp);
    let moves_frame = |effect: &Effect| match *effect {
        Effect::Set(Operand::Register(to), Expression::Word(from)) if to == fp => {
            from == Operand::Register(sp)
        }
        Effect::Set(Operand::Register(to), Expression::AddressOf(from)) if to == fp => {
            from.base == Some(sp)
        }
        Effect::Set(to, _) => to == Operand::Register(sp),
        _ => false,
    };
    match instruction.transfer {
        Transfer::Jump(_) | Transfer::Switch { .. } => instruction.condition.is_none(),
        Transfer::Call(_) | Transfer::TailCall(_) | Transfer::Bind(_) | Transfer::Return { .. } => {
            true
        }
        _ => machine.effects().iter().any(moves_frame),
    }
}
