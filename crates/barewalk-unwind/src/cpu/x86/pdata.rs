//! Windows x64's `.pdata` and unwind codes, after Microsoft's "x64 exception handling".

use core::ops::Range;

use super::{SP, decode::decode_at, op::Op};
use crate::{
    Method, Register, Rule, instruction::Operand, position::Pc, program::Program, term::Term,
};

const RUNTIME_FUNCTION_BYTES: u64 = 12;
const UNW_FLAG_CHAININFO: u8 = 4;
const MAX_CHAIN: usize = 32;
const MAX_EPILOGUE_INSTRUCTIONS: usize = 20;
const MAX_JUMPS: usize = 4;

const UWOP_PUSH_NONVOL: u8 = 0;
const UWOP_ALLOC_LARGE: u8 = 1;
const UWOP_ALLOC_SMALL: u8 = 2;
const UWOP_SET_FPREG: u8 = 3;
const UWOP_SAVE_NONVOL: u8 = 4;
const UWOP_SAVE_NONVOL_FAR: u8 = 5;
const UWOP_EPILOG: u8 = 6;
const UWOP_SAVE_XMM128: u8 = 8;
const UWOP_SAVE_XMM128_FAR: u8 = 9;
const UWOP_PUSH_MACHFRAME: u8 = 10;

pub(super) fn look_up(
    program: &Program,
    base: u64,
    entries: &Range<u64>,
    mut pc: Pc,
) -> Option<Rule> {
    let table = Pdata { program, base, entries };
    let mut function = table.function(pc.inside())?;
    let (entry, first_pc) = (function.begin, pc);
    let rule = |unwound: Unwound| unwound.rule(program).entered_at(entry, first_pc);
    // Unwind codes do not describe epilogues, so those are read from the code.
    for _ in 0..MAX_JUMPS {
        let Pc::Interrupted(address) = pc else { break };
        match epilogue(program, address) {
            Epilogue::No => break,
            Epilogue::Rest(unwound) => return Some(rule(unwound)),
            // A jump keeps the frame as it is, be it local, to a cold half or a tail call.
            Epilogue::Jump(target) => match table.function(target) {
                Some(next) => (pc, function) = (Pc::Interrupted(target), next),
                None => return None,
            },
        }
    }
    table.undo_prologue(function, pc).map(rule)
}

struct Pdata<'a> {
    program: &'a Program<'a>,
    base: u64,
    entries: &'a Range<u64>,
}

#[derive(Clone, Copy)]
struct RuntimeFunction {
    begin: u64,
    end: u64,
    unwind_info: u64,
}

/// The caller's registers in terms of the frame's own.
struct Unwound {
    registers: [Term; 16],
    /// The interrupted pc in a machine frame, which no call pushed.
    machine_frame_pc: Option<Term>,
}

impl Pdata<'_> {
    fn entry(&self, address: u64) -> Option<RuntimeFunction> {
        let bytes: [u8; 12] = self.program.memory().array(address)?;
        let &[begin, end, unwind_info] = bytes.as_chunks().0 else { return None };
        let [begin, end, unwind_info] =
            [begin, end, unwind_info].map(|rva| self.base + u64::from(u32::from_le_bytes(rva)));
        Some(RuntimeFunction { begin, end, unwind_info })
    }

    fn function(&self, address: u64) -> Option<RuntimeFunction> {
        let row = |row: u64| self.entry(self.entries.start + row * RUNTIME_FUNCTION_BYTES);
        let count = (self.entries.end - self.entries.start) / RUNTIME_FUNCTION_BYTES;
        let function =
            row(crate::table::last_where(count, |index| Some(row(index)?.begin <= address))?)?;
        (address < function.end).then_some(function)
    }

    fn undo_prologue(&self, mut function: RuntimeFunction, pc: Pc) -> Option<Unwound> {
        let mut unwound = Unwound::new();
        let mut executed_bytes = pc.address() - function.begin;
        for _ in 0..MAX_CHAIN {
            let next = if function.unwind_info & 1 == 1 {
                // The entry stands for another entry.
                function.unwind_info - 1
            } else {
                let header: [u8; 4] = self.program.memory().array(function.unwind_info)?;
                let mut buffer = [0; 2 * u8::MAX as usize];
                let codes = &mut buffer[..2 * usize::from(header[2])];
                let whole =
                    self.program.memory().read(function.unwind_info + 4, codes) == codes.len();
                if !whole || !matches!(header[0] & 7, 1 | 2) {
                    return None;
                }
                let in_prologue = executed_bytes < header[1].into();
                let done = if in_prologue { executed_bytes as u8 } else { u8::MAX };
                unwound.undo(codes.as_chunks().0, header[3], done)?;
                if header[0] >> 3 & UNW_FLAG_CHAININFO == 0 {
                    return Some(unwound);
                }
                function.unwind_info + 4 + (codes.len() as u64).next_multiple_of(4)
            };
            (function, executed_bytes) = (self.entry(next)?, u64::MAX);
        }
        None
    }
}

/// One unwind code, with the operand from its further slots.
struct Code {
    prologue_offset: u8,
    operation: u8,
    info: u8,
    operand: i64,
}

/// Yields `None` for a code that is unknown or cut short.
fn codes(mut slots: &[[u8; 2]]) -> impl Iterator<Item = Option<Code>> {
    core::iter::from_fn(move || {
        let (&[prologue_offset, packed], rest) = slots.split_first()?;
        let (operation, info) = (packed & 15, packed >> 4);
        let further = match operation {
            UWOP_ALLOC_LARGE => 1 + usize::from(info != 0),
            UWOP_SAVE_NONVOL | UWOP_SAVE_XMM128 => 1,
            UWOP_SAVE_NONVOL_FAR | UWOP_SAVE_XMM128_FAR => 2,
            UWOP_PUSH_NONVOL | UWOP_ALLOC_SMALL | UWOP_SET_FPREG => 0,
            UWOP_EPILOG | UWOP_PUSH_MACHFRAME => 0,
            _ => usize::MAX,
        };
        let split = rest.split_at_checked(further);
        slots = split.map_or(&[], |(_, rest)| rest);
        Some(split.map(|(operand, _)| {
            let operand = match *operand {
                [scaled] => 8 * i64::from(u16::from_le_bytes(scaled)),
                [[a, b], [c, d]] => u32::from_le_bytes([a, b, c, d]).into(),
                _ => 0,
            };
            Code { prologue_offset, operation, info, operand }
        }))
    })
}

impl Unwound {
    fn new() -> Self {
        let registers = core::array::from_fn(|number| Term::of(Register(number as u8)));
        Self { registers, machine_frame_pc: None }
    }

    fn register(&mut self, register: Register) -> &mut Term {
        &mut self.registers[usize::from(register.0 & 15)]
    }

    fn release(&mut self, bytes: i64) {
        *self.register(SP) = self.register(SP).plus(bytes);
    }

    fn pop(&mut self, register: Register) {
        *self.register(register) = self.register(SP).load();
        self.release(8);
    }

    /// Undoes the codes of the instructions that end at or before prologue offset `done`.
    fn undo(&mut self, slots: &[[u8; 2]], frame_field: u8, done: u8) -> Option<()> {
        let frame_register = Register(frame_field & 15);
        let pending = |code: Code| code.operation == UWOP_SET_FPREG && code.prologue_offset > done;
        let frame_base = if frame_register.0 == 0 || codes(slots).flatten().any(pending) {
            *self.register(SP)
        } else {
            self.register(frame_register).plus(-16 * i64::from(frame_field >> 4))
        };
        for code in codes(slots) {
            let Code { prologue_offset, operation, info, operand } = code?;
            match operation {
                _ if prologue_offset > done => {}
                UWOP_PUSH_NONVOL => self.pop(Register(info)),
                UWOP_ALLOC_LARGE => self.release(operand),
                UWOP_ALLOC_SMALL => self.release(8 * i64::from(info) + 8),
                UWOP_SET_FPREG => *self.register(SP) = frame_base,
                UWOP_SAVE_NONVOL | UWOP_SAVE_NONVOL_FAR => {
                    *self.register(Register(info)) = frame_base.plus(operand).load();
                }
                UWOP_PUSH_MACHFRAME => {
                    let frame = self.register(SP).plus(8 * i64::from(info));
                    self.machine_frame_pc = Some(frame.load());
                    *self.register(SP) = frame.plus(24).load();
                }
                _ => {}
            }
        }
        Some(())
    }

    fn rule(mut self, program: &Program) -> Rule {
        let sp = *self.register(SP);
        match self.machine_frame_pc {
            None => Rule::through(program, Method::Table, sp, |saved| *self.register(saved)),
            Some(pc) => Rule {
                ending: crate::rule::Ending::Rebuilt,
                ..Rule::new(program, Method::Signal, sp, pc, |saved| *self.register(saved))
            },
        }
    }
}

enum Epilogue {
    No,
    /// The pc is in an epilogue, which has this left to do.
    Rest(Unwound),
    /// The pc is at a direct jump.
    Jump(u64),
}

/// An epilogue releases the frame, pops registers, and then returns or jumps away.
fn epilogue(program: &Program, pc: u64) -> Epilogue {
    let mut unwound = Unwound::new();
    let mut address = pc;
    for _ in 0..MAX_EPILOGUE_INSTRUCTIONS {
        let Some(instruction) = decode_at(program, address) else { break };
        let is_first = address == pc;
        match instruction.op {
            Op::Add(Operand::Register(SP), Operand::Constant(bytes)) if is_first => {
                unwound.release(bytes)
            }
            Op::Lea(SP, place) if is_first && place.index.is_none() => match place.base {
                Some(base) => *unwound.register(SP) = Term::of(base).plus(place.displacement),
                None => break,
            },
            Op::Pop(Operand::Register(register)) => unwound.pop(register),
            Op::Jump(Operand::Constant(target)) if is_first => {
                return Epilogue::Jump(target as u64);
            }
            Op::Jump(Operand::Memory(slot)) if slot.fixed().is_some() => {
                return Epilogue::Rest(unwound);
            }
            Op::Jump(_) if is_first && !instruction.is_marked_tail_call => break,
            Op::Jump(_) | Op::Return(_) => return Epilogue::Rest(unwound),
            _ => break,
        }
        address = address.wrapping_add(instruction.length.into());
    }
    Epilogue::No
}
