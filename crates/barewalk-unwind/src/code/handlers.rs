//! Where an exception may lead. Only a function's table names its handlers, so any block of the
//! function that no other path reaches is taken for one.

use super::{
    Machine,
    path::{Next, Path},
    search::{Flow, Search},
    state::is_saved_register,
};
use crate::{
    evidence::Assumptions,
    instruction::{Address, Effect, Expression, Operand, Transfer},
    term::Term,
};

/// Tells a place from which handlers were sought from a block that a path entered.
const READ_ON_MARK: u64 = 1 << 31;

impl Search {
    /// At a call that returns to `end`. One call stands for all, since a handler finds the frame the same.
    pub(super) fn put_off_handlers(&mut self, machine: &mut Machine, end: u64, may_return: bool) {
        // Other paths may lead to the same call.
        if !machine.visit_once(self.lane, end ^ READ_ON_MARK) {
            return;
        }
        let mut path =
            Path { pc: end, next: Next::Handlers { is_reached: may_return }, ..self.path };
        path.assume(Assumptions::IN_HANDLER);
        // The unwinder removes the call's arguments, and their padding.
        let program = machine.program;
        let arguments = u64::from(path.state.argument_bytes)
            .next_multiple_of(program.convention.call_alignment_bytes as u64);
        path.state.move_sp(program, arguments as i64);
        path.first_call_sp = path.state.sp(program);
        path.highest_call_sp = path.first_call_sp;
        if machine.work.first_frame.pc == 0 {
            machine.work.first_frame = path;
        }
        self.put_off(machine, &path);
    }

    /// Reads on from the path's pc, and enters the next block that nothing has reached.
    /// `is_reached` says whether the instruction before runs on into this one.
    pub(super) fn next_handler(&mut self, machine: &mut Machine, mut is_reached: bool) -> Flow {
        let program = machine.program;
        let (mut address, mut is_after_padding) = (self.path.pc, false);
        while machine.spend(1) {
            if !is_reached
                && !machine.has_visited(self.lane, address)
                && program.is_literal(address)
            {
                let start = program.cpu.unmarked(address);
                address += (start + 1).next_multiple_of(program.cpu.word_bytes) - start;
                continue;
            }
            let Some(instruction) = machine.decode(address) else { return Flow::End };
            let is_padding = matches!(instruction.transfer, Transfer::Nop | Transfer::Breakpoint);
            if !is_reached && !is_padding && !machine.has_visited(self.lane, address) {
                let is_aligned = program.cpu.is_function_aligned(address);
                if (is_aligned && is_after_padding) || builds_frame(machine, address) {
                    return Flow::End;
                }
                let rest =
                    Path { pc: address, next: Next::Handlers { is_reached: true }, ..self.path };
                self.put_off(machine, &rest);
                return self.enter(machine, address);
            }
            is_reached = match instruction.transfer {
                _ if is_padding => is_reached && instruction.transfer == Transfer::Nop,
                Transfer::Call(callee) => {
                    let callee = self.resolve(machine, callee);
                    self.summary_of(machine, callee).is_likely_to_return()
                }
                Transfer::Next | Transfer::SystemCall => true,
                _ => instruction.condition.is_some(),
            };
            is_after_padding = is_padding;
            address = address.wrapping_add(instruction.length.into());
        }
        self.give_up()
    }
}

/// Whether the code at `address` first of all builds a frame, as only a function's start does.
fn builds_frame(machine: &mut Machine, mut address: u64) -> bool {
    let program = machine.program;
    // A mark for indirect branches, and one that signs the return address, may come first.
    for _ in 0..3 {
        let Some(instruction) = machine.decode(address) else { break };
        if instruction.transfer != Transfer::Next || !machine.effects().is_empty() {
            break;
        }
        address = address.wrapping_add(instruction.length.into());
    }
    machine.effects().iter().any(|effect| match *effect {
        Effect::Set(Operand::Memory(slot), Expression::Word(Operand::Register(saved))) => {
            let is_kept = match program.cpu.link {
                Some(link) => saved == link,
                None => is_saved_register(program, Term::of(saved)),
            };
            slot.base == Some(program.cpu.sp) && is_kept
        }
        // Elsewhere that may make room for arguments.
        Effect::Set(
            Operand::Register(to),
            Expression::Subtract(..) | Expression::AddressOf(Address { displacement: ..0, .. }),
        ) => to == program.cpu.sp && program.convention.popping.is_none(),
        _ => false,
    })
}
