//! Follows the paths from one instruction, best first, and reports where they leave the function.

use super::{
    Condition, Instruction, Machine, Op, Operand, calls,
    path::{Next, Path, doubt},
    state::is_saved_register,
    summary::Sight,
    switch::Cases,
    value::Value,
    workspace::{Entry, Lane},
    x86,
};
use crate::{Arch, Os, Register, position::Pc, program::Program, term::Term};

/// Beyond so many calls a search goes deep rather than wide, so as to get out of large functions.
pub(super) const MAX_COUNTED_CALLS: u8 = 3;

/// What a search is for, which sets its order and its budget.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Purpose {
    /// From somewhere in a function to a return, by the fewest calls.
    Leave,
    /// From a callee's entry to a return.
    Summarize,
    /// From a function's entry to this place.
    Reach(Pc),
    /// From a supposed entry to a return.
    Validate,
}

/// How a path ended. The search's `path` holds the state at that moment.
#[derive(Clone, Copy)]
pub(super) enum Exit {
    /// The function returned to `target`, which it took from `slot`.
    Return { target: Value, slot: Term, pops: u16 },
    /// It jumped to unknown code, which may be a tail call.
    Jump,
    /// It stands at the goal: before the call, if the goal is a return address.
    Goal,
    /// It stands at its first call with the watched stack pointer.
    Watched,
}

pub(super) struct Search {
    pub(super) path: Path,
    pub(super) lane: Lane,
    pub(super) purpose: Purpose,
    /// False once a path was dropped for another reason than that it cannot run.
    pub(super) is_complete: bool,
    /// Whether some path raised the stack pointer above its value at the function's entry.
    pub(super) has_overpopped: bool,
    pub(super) has_met_system_call: bool,
    pub(super) has_switched: bool,
    pub(super) sight: Sight,
    pub(super) watched_sp: Term,
    /// The stack pointer at the first call that a validation meets.
    pub(super) validated_call_sp: Option<Term>,
    is_running: bool,
    budget: u32,
    /// The budget that coming closer to the goal than ever before restores.
    patience: u32,
    closest: u64,
}

/// What becomes of the current path after an instruction.
pub(super) enum Flow {
    Continue,
    End,
    Exit(Exit),
}

impl Search {
    pub(super) fn new(
        machine: &mut Machine,
        outer: Option<Lane>,
        purpose: Purpose,
        start: u64,
    ) -> Self {
        let (paths, budget) = match purpose {
            Purpose::Leave => (96, 100_000),
            Purpose::Summarize | Purpose::Validate => (48, 3_000),
            Purpose::Reach(_) => (192, 6_000),
        };
        Self {
            path: Path::at(start),
            lane: machine.open_lane(outer, paths),
            purpose,
            is_complete: true,
            has_overpopped: false,
            has_met_system_call: false,
            has_switched: false,
            sight: Sight::FULL,
            watched_sp: Term::UNKNOWN,
            validated_call_sp: None,
            is_running: true,
            budget,
            patience: budget,
            closest: u64::MAX,
        }
    }

    pub(super) fn limit_to(&mut self, instructions: u32) {
        (self.budget, self.patience) = (instructions, instructions);
    }

    /// Goes on with the current path after an exit, or gives it up before the first.
    pub(super) fn set_running(&mut self, is_running: bool) {
        self.is_running = is_running;
    }

    pub(super) fn next_exit(&mut self, machine: &mut Machine) -> Option<Exit> {
        loop {
            if self.budget == 0 || !machine.spend(1) {
                self.is_complete = false;
                return None;
            }
            self.budget -= 1;
            let flow = if self.is_running {
                self.step(machine)
            } else if machine.take_up(self.lane, &mut self.path) {
                self.resume(machine)
            } else {
                return None;
            };
            self.is_running = matches!(flow, Flow::Continue);
            if let Flow::Exit(exit) = flow {
                return Some(exit);
            }
        }
    }

    /// Lower is better.
    fn rank(&self, path: &Path) -> u64 {
        let within_doubt = match self.purpose {
            Purpose::Reach(goal) => distance(path.pc, goal.inside()),
            // The budget falls as the search goes on, so the latest path comes first.
            _ => u64::from(path.calls.min(MAX_COUNTED_CALLS)) << 32 | u64::from(self.budget),
        };
        // When reaching, unknown callees are too common to go round.
        let doubt = match self.purpose {
            Purpose::Reach(_) if path.doubt == doubt::UNKNOWN_CALLEE && !path.is_estimated => 0,
            _ => path.doubt,
        };
        u64::from(doubt) << 48 | within_doubt.min((1 << 48) - 1)
    }

    pub(super) fn put_off(&mut self, machine: &mut Machine, path: &Path) {
        self.is_complete &= machine.put_off(self.lane, path, self.rank(path));
    }

    pub(super) fn put_off_current(&mut self, machine: &mut Machine, next: Next) -> Flow {
        self.path.next = next;
        self.is_complete &= machine.put_off(self.lane, &self.path, self.rank(&self.path));
        Flow::End
    }

    fn resume(&mut self, machine: &mut Machine) -> Flow {
        match self.path.next {
            Next::Block => self.enter(machine, self.path.pc),
            Next::Call => match machine.decode(self.path.pc) {
                Some(Instruction { op: Op::Call(callee), length, .. }) => {
                    self.call(machine, callee, length)
                }
                _ => Flow::End,
            },
            Next::Cases(cases) => self.next_case(machine, cases),
        }
    }

    /// Moves to the block at `address`, unless a like path has been there.
    pub(super) fn enter(&mut self, machine: &mut Machine, address: u64) -> Flow {
        self.path.pc = address;
        if let Purpose::Reach(goal) = self.purpose
            && goal.inside().checked_sub(address).is_some_and(|bytes| bytes < self.closest)
        {
            (self.closest, self.budget) = (goal.inside() - address, self.budget.max(self.patience));
        }
        let sp = self.path.state.sp(machine.program);
        // After an alloca the stack pointer's offset says nothing about the frame.
        let variant = sp.register().map_or(1, |_| sp.offset() as u16);
        let block = (address ^ address >> 32 ^ self.path.helper_return << 12) as u32;
        match machine.visit(self.lane, block, variant) {
            Entry::First => Flow::Continue,
            Entry::Again => Flow::End,
            Entry::NoRoom => self.give_up(),
        }
    }

    pub(super) fn give_up(&mut self) -> Flow {
        self.is_complete = false;
        Flow::End
    }

    fn step(&mut self, machine: &mut Machine) -> Flow {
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
            && shapes_frame(program.arch, instruction.op)
        {
            self.path.trail = machine.work.trails.extended(self.path.trail, address);
        }
        match instruction.op {
            Op::Call(_) if self.purpose == Purpose::Reach(Pc::Return(end)) => {
                return Flow::Exit(Exit::Goal);
            }
            Op::Call(_) if sp_before == self.watched_sp && sp_before != Term::UNKNOWN => {
                self.watched_sp = Term::UNKNOWN;
                return Flow::Exit(Exit::Watched);
            }
            // It only reads the pc.
            Op::Call(Operand::Constant(next))
                if next as u64 == end && x86::takes_pc(program, end) =>
            {
                self.path.state.push(program, Value::Constant(end))
            }
            Op::Call(callee) => {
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
            Op::Jump(target) => return self.jump(machine, target, instruction),
            Op::Branch(condition, target) => return self.branch(machine, condition, target, end),
            Op::Return(pops) => {
                let target = self.path.state.pop(program);
                self.path.state.move_sp(program, pops.into());
                return self.return_to(machine, target, sp_before, pops);
            }
            Op::Breakpoint if calls::may_resume_at(machine, end) => {
                self.path.add_doubt(doubt::PADDING);
                self.path.pc = end;
                return self.put_off_current(machine, Next::Block);
            }
            Op::Trap | Op::Breakpoint => return Flow::End,
            Op::SystemCall if self.ends_thread(program) => return Flow::End,
            op => {
                let saves = matches!(op, Op::Push(from) if self.is_first_save(machine, from));
                self.path.state.execute(program, op);
                if saves {
                    self.path.state.argument_bytes = 0;
                }
            }
        }
        self.path.pc = end;
        let above_entry =
            self.path.state.sp(program).minus(program.sp()).is_some_and(|bytes| bytes > 0);
        if above_entry
            && matches!(self.purpose, Purpose::Reach(_) | Purpose::Validate)
            && self.path.helper_return == 0
        {
            // A call from an aligned frame shows a function; it may just never have returned.
            self.has_overpopped |= self.path.doubt < doubt::UNBOUNDED_CASE
                && !self.path.is_estimated
                && !calls::is_aligned(program, self.path.highest_call_sp);
            return Flow::End;
        }
        Flow::Continue
    }

    /// At a system call: whether it is Linux's `exit` or `exit_group`.
    pub(super) fn ends_thread(&mut self, program: &Program) -> bool {
        self.has_met_system_call |= self.path.calls < MAX_COUNTED_CALLS;
        let exits = if program.arch == Arch::X86 { [1, 252] } else { [60, 231] };
        program.os == Os::Linux
            && exits.map(Value::Constant).contains(&self.path.state.get(Register(0)))
    }

    /// Whether pushing `operand` saves a register. Only a search from the entry can tell.
    fn is_first_save(&self, machine: &Machine, operand: Operand) -> bool {
        let value = self.path.state.read(machine.program, operand);
        self.purpose != Purpose::Leave
            && is_saved_register(machine.program, value.term())
            && self.path.state.stores().iter().all(|&(_, stored)| stored != value)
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
        let mut other = self.path;
        (other.pc, other.next) = (second, Next::Block);
        other.state.assume(machine.program, if_second);
        self.put_off(machine, &other);
        self.path.state.assume(machine.program, if_first);
        self.enter(machine, first)
    }

    fn return_to(&mut self, machine: &mut Machine, target: Value, slot: Term, pops: u16) -> Flow {
        match target {
            Value::Constant(address) if machine.program.may_be_code(address) => {
                if address == self.path.helper_return {
                    self.path.helper_return = 0;
                }
                self.enter(machine, address)
            }
            _ if self.path.helper_return != 0 => self.give_up(),
            Value::Term(_) => Flow::Exit(Exit::Return { target, slot, pops }),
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

    fn jump(&mut self, machine: &mut Machine, operand: Operand, instruction: Instruction) -> Flow {
        const EBX: Register = Register(3);
        let program = machine.program;
        let mut target = self.path.state.read(program, operand);
        if let Operand::Memory(slot) = operand {
            if program.os == Os::Linux && x86::is_resolver_jump(program, self.path.pc, slot) {
                // The resolver removes the two words that the PLT pushed, and jumps to the function.
                self.path.state.move_sp(program, 2 * program.word_bytes());
                return Flow::Exit(Exit::Jump);
            }
            // In position-independent i386 code only a PLT entry jumps through ebx.
            if (program.arch, program.os, slot.base, slot.index)
                == (Arch::X86, Os::Linux, Some(EBX), None)
            {
                let got = program
                    .module(self.path.pc)
                    .and_then(|module| module.image.plt_got(program.memory()));
                target =
                    Value::Slot(got.map_or(0, |got| got.wrapping_add_signed(slot.displacement)));
            }
        }
        match target {
            Value::Constant(address) if program.may_be_code(address) => {
                self.enter(machine, address)
            }
            Value::Slot(slot) => {
                // Only a 32-bit callee's own code tells what it pops.
                let must_follow = self.purpose != Purpose::Leave || program.arch == Arch::X86;
                match program.word(slot).filter(|&code| must_follow && program.may_be_code(code)) {
                    Some(code) if self.purpose == Purpose::Leave => {
                        // Should the callee never return, this is still a tail call.
                        self.put_off(machine, &Path { pc: code, next: Next::Block, ..self.path });
                        Flow::Exit(Exit::Jump)
                    }
                    Some(code) if program.is_readable(code) => self.enter(machine, code),
                    _ => Flow::Exit(Exit::Jump),
                }
            }
            Value::Case { entry_bytes, origin, table } => {
                let cases = Cases::new(table, origin, entry_bytes, self.path.state.cases);
                self.switch(machine, cases)
            }
            Value::Sum | Value::Constant(_) => self.give_up(),
            Value::Term(term) if self.was_popped(machine, term) => {
                self.return_to(machine, target, Term::UNKNOWN, 0)
            }
            _ => {
                let has_released =
                    self.path.state.sp(program).minus(program.sp()).is_none_or(|bytes| bytes > 0);
                if self.purpose == Purpose::Leave
                    && !has_released
                    && !instruction.is_marked_tail_call
                {
                    self.path.add_doubt(doubt::BARE_JUMP);
                }
                Flow::Exit(Exit::Jump)
            }
        }
    }

    /// Whether `value` came from the stack, below where the stack pointer now is.
    fn was_popped(&self, machine: &Machine, value: Term) -> bool {
        let program = machine.program;
        let Some(slot) =
            value.slot().filter(|slot| slot.minus(program.sp()).is_some_and(|bytes| bytes >= 0))
        else {
            return false;
        };
        let is_own_return_address = self.purpose != Purpose::Leave && slot == program.sp();
        is_own_return_address
            || slot.minus(self.path.state.sp(program)) == Some(-program.word_bytes())
    }

    fn switch(&mut self, machine: &mut Machine, cases: Cases) -> Flow {
        let (program, jump) = (machine.program, self.path.pc);
        if { cases }.take(program, jump).is_none() {
            // An array of function pointers that is not at hand.
            self.path.add_doubt(doubt::BARE_JUMP);
            return Flow::Exit(Exit::Jump);
        }
        self.has_switched = true;
        // Try the case nearest to the goal before the others.
        if let Purpose::Reach(goal) = self.purpose {
            let mut rest = cases;
            let all = core::iter::from_fn(|| Some((rest.may_overrun(), rest.take(program, jump)?)));
            if let Some((may_overrun, pc)) =
                all.min_by_key(|&(_, target)| distance(target, goal.inside()))
            {
                let mut nearest = Path { pc, next: Next::Block, ..self.path };
                nearest.add_doubt(u8::from(may_overrun) * doubt::UNBOUNDED_CASE);
                self.put_off(machine, &nearest);
                return self.put_off_current(machine, Next::Cases(cases));
            }
        }
        self.next_case(machine, cases)
    }

    fn next_case(&mut self, machine: &mut Machine, mut cases: Cases) -> Flow {
        let was_sure = !cases.may_overrun();
        let Some(target) = cases.take(machine.program, self.path.pc) else { return Flow::End };
        let mut rest = Path { next: Next::Cases(cases), ..self.path };
        if was_sure && cases.may_overrun() {
            rest.add_doubt(doubt::UNBOUNDED_CASE);
        }
        self.put_off(machine, &rest);
        self.enter(machine, target)
    }
}

/// How far `address` is from `goal`. Code mostly runs upwards, so being past it counts for more.
fn distance(address: u64, goal: u64) -> u64 {
    goal.checked_sub(address).unwrap_or_else(|| (address - goal).saturating_mul(8))
}

/// Whether an explanation should list the instruction.
fn shapes_frame(arch: Arch, op: Op) -> bool {
    let is_frame_register = |register: Register| register == arch.sp() || register == arch.fp();
    match op {
        Op::Move(Operand::Register(to), from) => {
            to == arch.sp() || (to == arch.fp() && from == Operand::Register(arch.sp()))
        }
        Op::Add(Operand::Register(to), _)
        | Op::Subtract(Operand::Register(to), _)
        | Op::And(to, _) => to == arch.sp(),
        Op::Lea(to, from) => is_frame_register(to) && from.base.is_some_and(is_frame_register),
        Op::Exchange(one, other) => one == arch.sp() || other == Operand::Register(arch.sp()),
        Op::Push(_) | Op::Pop(_) | Op::PushAll | Op::PopAll | Op::Enter(_) | Op::Leave => true,
        Op::Call(_) | Op::Jump(_) | Op::Return(_) => true,
        _ => false,
    }
}
