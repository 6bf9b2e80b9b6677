//! Works out what a few instructions would compute. Nothing of the program is run.

use super::Code;
use crate::{
    Register, Registers,
    instruction::{Address, Effect, Effects, Expression, Instruction, Operand, Transfer},
    position::Pc,
    program::Program,
    table,
};

/// The made-up stack lies in the null page, where no program has memory.
const STACK_END: u64 = 0x1000;
const STACK_WORDS: usize = 64;
const MAX_GETTER_INSTRUCTIONS: usize = 64;
const MAX_STUB_INSTRUCTIONS: usize = 5;
/// A function that only prints a message and aborts is no longer than this.
const MAX_SHORT_FUNCTION_BYTES: u64 = 160;
/// A function may load constants before it saves the link register.
const MAX_LEAD_BYTES: u64 = 8;
const MAX_ARGUMENT_INSTRUCTIONS: usize = 16;

struct Evaluation<'a> {
    program: &'a Program<'a>,
    registers: Registers,
    /// From the end down.
    stack: [Option<u64>; STACK_WORDS],
    /// Stands for a base register that is unknown.
    got: Option<u64>,
    has_stored: bool,
}

impl<'a> Evaluation<'a> {
    fn at(program: &'a Program<'a>, pc: u64) -> Self {
        let mut registers = Registers::new(program.arch, pc);
        registers.set(program.cpu.sp, program.words_from(STACK_END, -8));
        Self { program, registers, stack: [None; _], got: None, has_stored: false }
    }

    fn slot(&mut self, address: u64) -> Option<&mut Option<u64>> {
        self.stack.get_mut(
            usize::try_from(STACK_END.checked_sub(address)? / self.program.cpu.word_bytes).ok()?,
        )
    }

    fn read(&mut self, operand: Operand) -> Option<u64> {
        match operand {
            Operand::Register(register) => self.registers.get(register),
            Operand::Constant(value) => Some(self.program.cpu.wrap(value as u64)),
            Operand::Memory(address) => {
                let address = address.value(&self.registers)?;
                self.slot(address).copied().unwrap_or_else(|| self.program.word(address))
            }
            Operand::Address(address) => address.value(&self.registers),
            Operand::Opaque => None,
        }
    }

    fn write(&mut self, to: Operand, value: Option<u64>) {
        match (to, value) {
            (Operand::Register(register), Some(value)) => self.registers.set(register, value),
            (Operand::Register(register), None) => self.registers.forget(register),
            (Operand::Memory(address), _) => {
                match address.value(&self.registers).and_then(|at| self.slot(at)) {
                    Some(slot) => *slot = value,
                    None => self.has_stored = true,
                }
            }
            _ => {}
        }
    }

    fn evaluate(&mut self, value: Expression) -> Option<u64> {
        match value {
            Expression::Word(from) => self.read(from),
            Expression::AddressOf(address) => address.value(&self.registers).or_else(|| {
                Some(self.program.cpu.wrap(self.got?.wrapping_add_signed(address.displacement)))
            }),
            Expression::WithField(register, low, field) => {
                Some(self.registers.get(register)? & !(0xffff << low) | u64::from(field) << low)
            }
            Expression::Add(left, right) => Some(self.read(left)?.wrapping_add(self.read(right)?)),
            Expression::Subtract(left, right) => {
                Some(self.read(left)?.wrapping_sub(self.read(right)?))
            }
            _ => None,
        }
    }

    /// Takes one instruction and moves the pc past it. Also gives where it would go instead.
    #[inline(never)]
    fn step(&mut self) -> Option<(Instruction, Option<u64>)> {
        let mut effects = Effects::new();
        let instruction = self.program.decode(self.registers.marked_pc(), &mut effects)?;
        let target = match instruction.transfer {
            Transfer::Call(target)
            | Transfer::Jump(target)
            | Transfer::TailCall(target)
            | Transfer::Return { target, .. } => self.read(target),
            _ => None,
        };
        // All inputs are read first, and memory is addressed by the old registers.
        let mut values = [None; 4];
        for (value, effect) in values.iter_mut().zip(effects.as_slice()) {
            if let Effect::Set(_, expression) = *effect {
                *value = self.evaluate(expression);
            }
        }
        for is_memory in [true, false] {
            for (index, effect) in effects.as_slice().iter().enumerate() {
                match *effect {
                    Effect::Set(to, _) if matches!(to, Operand::Memory(_)) == is_memory => {
                        self.write(to, values.get(index).copied().flatten())
                    }
                    Effect::Forget(set) if !is_memory => (0..32)
                        .filter(|number| set >> number & 1 == 1)
                        .for_each(|number| self.registers.forget(Register(number))),
                    _ => {}
                }
            }
        }
        self.registers.set_pc(self.registers.marked_pc().wrapping_add(instruction.length.into()));
        Some((instruction, target))
    }

    /// Where an argument is, at a call or, with the return address pushed, at an entry.
    fn argument(&self, index: usize, pushed_bytes: i64) -> Operand {
        let on_stack = Address::at(
            self.program.cpu.sp,
            pushed_bytes + index as i64 * self.program.word_bytes(),
        );
        self.program
            .convention
            .arguments
            .get(index)
            .map_or(Operand::Memory(on_stack), |&number| Operand::Register(Register(number)))
    }
}

impl Code<'_> {
    /// What the method at `entry` returns for `object`, if it has no branch and stores nothing.
    pub fn result_of_getter(&self, entry: u64, object: u64) -> Option<u64> {
        let mut run = Evaluation::at(&self.program, entry);
        run.write(run.argument(0, self.program.call_bytes()), Some(object));
        if let Some(register) = self.program.convention.object_register {
            run.registers.set(register, object);
        }
        let mut depth = 0;
        for _ in 0..MAX_GETTER_INSTRUCTIONS {
            let (instruction, target) =
                run.step().filter(|(it, _)| it.condition.is_none() && !run.has_stored)?;
            match instruction.transfer {
                Transfer::Next | Transfer::Nop => continue,
                Transfer::Return { .. } if depth == 0 => return run.registers.get(Register(0)),
                Transfer::Return { .. } => depth -= 1,
                Transfer::Call(_) => depth += 1,
                _ => {}
            }
            run.registers.set_pc(target?);
        }
        None
    }

    /// The function that a PLT entry or an import's stub leads to; else `entry` itself.
    pub(super) fn behind_stubs(&self, entry: u64) -> u64 {
        let mut run = Evaluation::at(&self.program, entry);
        let spares_arguments = |run: &Evaluation| {
            self.program
                .convention
                .arguments
                .iter()
                .all(|&number| run.registers.get(Register(number)).is_none())
        };
        for _ in 0..MAX_STUB_INSTRUCTIONS {
            let pc = run.registers.marked_pc();
            match run.step().map(|(instruction, target)| (instruction.transfer, target)) {
                Some((Transfer::Jump(Operand::Constant(_)), _)) => break,
                Some((Transfer::Jump(_) | Transfer::TailCall(_), Some(target))) => return target,
                // A function may set up arguments for a tail call. A stub only works out an address.
                Some((Transfer::Next, _))
                    if spares_arguments(&run) && self.has_only_known_results(pc, &run) => {}
                _ => break,
            }
        }
        entry
    }

    fn has_only_known_results(&self, pc: u64, after: &Evaluation) -> bool {
        let mut effects = Effects::new();
        self.program.decode(pc, &mut effects);
        effects.as_slice().iter().all(|effect| {
            matches!(*effect, Effect::Set(Operand::Register(to), _) if to != self.program.cpu.sp && after.registers.get(to).is_some())
        })
    }

    /// Whether the short function that has made the call before `return_address` takes the address
    /// of this C string. `outer` is where that function returns to.
    pub fn has_used_text(&mut self, return_address: u64, outer: Option<u64>, text: &[u8]) -> bool {
        let known = self
            .entry_by_table(return_address.wrapping_sub(1))
            .or_else(|| self.entry_by_call(self.marked(outer?)));
        let (latest, lead_bytes) = match known {
            Some(entry) => (Some(entry), 0),
            None => (self.save_of_link_before(self.marked(return_address)), MAX_LEAD_BYTES),
        };
        latest
            .filter(|it| return_address.wrapping_sub(*it) <= MAX_SHORT_FUNCTION_BYTES)
            .is_some_and(|latest| {
                (0..=lead_bytes)
                    .step_by(self.program.cpu.alignment.instruction_bytes as usize)
                    .any(|lead| self.passes_text(latest.wrapping_sub(lead), return_address, text))
            })
    }

    /// Whether the method at `entry` takes the address of this C string before it returns.
    pub fn may_return_text(&self, entry: u64, text: &[u8]) -> bool {
        let mut run = Evaluation::at(&self.program, entry);
        (0..MAX_ARGUMENT_INSTRUCTIONS)
            .map_while(|_| {
                run.step().filter(|(it, _)| !matches!(it.transfer, Transfer::Return { .. }))?;
                Some(run.registers.named().any(|(_, value)| self.is_text(value, text)))
            })
            .any(|is_found| is_found)
    }

    #[inline(never)]
    fn is_text(&self, address: u64, text: &[u8]) -> bool {
        (0..).zip(text.iter().chain([&0])).all(|(at, &byte)| {
            self.program.memory().array(address.wrapping_add(at)) == Some([byte])
        })
    }

    fn passes_text(&self, entry: u64, return_address: u64, text: &[u8]) -> bool {
        let mut run = self.lenient_evaluation(entry);
        let is_text = |address| self.is_text(address, text);
        while run.registers.marked_pc() < return_address && run.step().is_some() {
            if (0..4).any(|index| run.read(run.argument(index, 0)).is_some_and(is_text)) {
                return true;
            }
        }
        false
    }

    /// The first arguments of the call before `return_address`, where they are constants that no
    /// other path sets. `outer` is where that call's own function returns to.
    pub fn constant_arguments(
        &mut self,
        return_address: u64,
        outer: Option<u64>,
    ) -> Option<[Option<u64>; 4]> {
        let return_address = self.marked(return_address);
        let around = self.explore_around(return_address.wrapping_sub(1), outer);
        let call =
            around.map(|(call, _)| call).or_else(|| self.explore_by_index(return_address))?;
        let mut path = [0; MAX_ARGUMENT_INSTRUCTIONS];
        let mut link = call;
        for address in path.iter_mut().rev() {
            let mut edge = None;
            let [Some(only), None] = [(); 2].map(|()| self.graph.predecessor(link, &mut edge))
            else {
                break;
            };
            (link, *address) = (only, self.graph.node(only)?.address);
        }
        let mut run = self.lenient_evaluation(return_address);
        for address in path.into_iter().filter(|&address| address != 0) {
            run.registers.set_pc(address);
            if let Transfer::Call(_) = run.step()?.0.transfer {
                run = self.lenient_evaluation(return_address);
            }
        }
        Some([0, 1, 2, 3].map(|index| run.read(run.argument(index, 0))))
    }

    /// Arm's index lists where functions begin, though not all. Returns the node of the call.
    fn explore_by_index(&mut self, return_address: u64) -> Option<u16> {
        let inside = return_address.wrapping_sub(2);
        let entry = table::rule_of_body(&self.program, Pc::Interrupted(inside))?.entry(inside)?;
        self.explore(entry | self.program.cpu.mark_of(return_address));
        let is_whole = self.graph.is_whole && self.graph.are_tail_callees_whole;
        self.graph.ending_at(return_address).filter(|_| is_whole)
    }

    /// Near enough to the entry of a short function.
    fn save_of_link_before(&self, return_address: u64) -> Option<u64> {
        let cpu = self.program.cpu;
        let link = Expression::Word(Operand::Register(cpu.link?));
        let mut effects = Effects::new();
        let distances =
            (4..MAX_SHORT_FUNCTION_BYTES).step_by(cpu.alignment.instruction_bytes as usize);
        distances.map(|bytes| return_address.wrapping_sub(bytes)).find(|&address| {
            self.program.decode(address, &mut effects).is_some()
                && effects.writes(cpu.sp)
                && effects
                    .as_slice()
                    .iter()
                    .any(|it| matches!(*it, Effect::Set(_, value) if value == link))
        })
    }

    fn lenient_evaluation(&self, pc: u64) -> Evaluation<'_> {
        let got = self.program.convention.addresses_by_got.then(|| self.got(pc)).flatten();
        Evaluation { got, ..Evaluation::at(&self.program, pc) }
    }
}
