//! Lowers DWARF call frame information to a rule, or evaluates it where it holds expressions.

use gimli::{
    BaseAddresses, CfaRule, DebugFrame, EndianSlice, Evaluation, EvaluationResult, LittleEndian,
    Operation, RegisterRule, UnwindContext, UnwindExpression, UnwindSection, UnwindTableRow, Value,
};

use super::Answer;
use crate::{
    Arch, Method, Register, Rule,
    position::{Pc, Position, Step},
    program::Program,
    term::{Lack, Term},
};

pub(super) type Bytes<'a> = EndianSlice<'a, LittleEndian>;
pub(super) type Fde<'a> = gimli::FrameDescriptionEntry<Bytes<'a>>;
/// Finds an expression in its section.
type Bytecode<'a, 'b> = &'a dyn Fn(UnwindExpression<usize>) -> Option<gimli::Expression<Bytes<'b>>>;
type Row = UnwindTableRow<usize, Storage>;

const MAX_EXPRESSION_STEPS: u32 = 256;

struct Storage;

impl gimli::UnwindContextStorage<usize> for Storage {
    type Rules = [(gimli::Register, RegisterRule<usize>); 48];
    type Stack = [Row; 4];
}

impl<'a> gimli::EvaluationStorage<Bytes<'a>> for Storage {
    type Stack = [Value; 16];
    type ExpressionStack = [(Bytes<'a>, Bytes<'a>); 0];
    type Result = [gimli::Piece<Bytes<'a>>; 1];
}

fn from_dwarf(arch: Arch, register: gimli::Register) -> Option<Register> {
    let mut numbers = arch.cpu().formats.dwarf_numbers.iter();
    numbers.position(|&number| register.0 == number.into()).map(|index| Register(index as u8))
}

fn to_dwarf(arch: Arch, register: Register) -> gimli::Register {
    let number = arch.cpu().formats.dwarf_numbers.get(usize::from(register.0));
    gimli::Register(number.map_or(u16::MAX, |&number| number.into()))
}

pub(super) fn search_debug_frame(
    program: &Program,
    section: &[u8],
    bias: u64,
    position: &Position,
) -> Option<Answer> {
    let mut section = DebugFrame::new(section, LittleEndian);
    section.set_address_size(program.arch.word_bytes() as u8);
    section.set_vendor(program.cpu.formats.dwarf_vendor);
    let (bases, pc) =
        (BaseAddresses::default(), position.pc.in_tables(program.cpu).wrapping_sub(bias));
    let mut entries = section.entries(&bases);
    while let Some(entry) = entries.next().ok()? {
        let gimli::CieOrFde::Fde(partial) = entry else { continue };
        // Linkers leave the entries of discarded functions behind, at address 0.
        match partial.parse(DebugFrame::cie_from_offset) {
            Ok(fde) if fde.initial_address() != 0 && fde.contains(pc) => {
                return answer(program, &section, &bases, &fde, pc, position);
            }
            _ => {}
        }
    }
    None
}

// The context takes 6 KB of stack, which the callers' other work should not carry.
#[inline(never)]
pub(super) fn answer<'a, S: UnwindSection<Bytes<'a>>>(
    program: &Program,
    section: &S,
    bases: &BaseAddresses,
    fde: &Fde<'a>,
    pc: u64,
    position: &Position,
) -> Option<Answer> {
    let mut context = UnwindContext::<usize, Storage>::new_in();
    let row = fde.unwind_info_for_address(section, bases, &mut context, pc).ok()?;
    // What follows is the same for both kinds of section, and is compiled once.
    let bytecode: Bytecode = &|expression| expression.get(section).ok();
    if let Some(rule) = lower(program, bytecode, fde, row) {
        let entry =
            fde.initial_address().wrapping_add(position.pc.in_tables(program.cpu)).wrapping_sub(pc)
                | program.cpu.mark_of(position.pc.address());
        return Some(Answer::Rule(rule.entered_at(entry, position.pc)));
    }
    Some(Answer::Direct(Evaluator { program, bytecode, fde, position }.step(row)))
}

/// The rule for the return address. Without one it is still in the link register.
fn return_rule(fde: &Fde, row: &Row) -> RegisterRule<usize> {
    let column = fde.cie().return_address_register();
    row.register(column).unwrap_or(RegisterRule::Register(column))
}

/// An expression of the form that realigned frames use: a register, an offset, and perhaps a load.
fn lower_expression(arch: Arch, expression: gimli::Expression<Bytes>, fde: &Fde) -> Option<Term> {
    let mut operations = expression.operations(fde.cie().encoding());
    let Operation::RegisterOffset { register, offset, .. } = operations.next().ok()?? else {
        return None;
    };
    let address = Term::of(from_dwarf(arch, register)?).plus(offset);
    match [operations.next().ok()?, operations.next().ok()?] {
        [None, _] => Some(address),
        [Some(Operation::Deref { size, .. }), None] if u64::from(size) == arch.word_bytes() => {
            Some(address.load())
        }
        _ => None,
    }
}

fn lower(program: &Program, bytecode: Bytecode, fde: &Fde, row: &Row) -> Option<Rule> {
    let arch = program.arch;
    let return_rule = return_rule(fde, row);
    if return_rule == RegisterRule::Undefined {
        return Some(Rule { method: Method::Table, ..Rule::EMPTY });
    }
    let expression = |at: UnwindExpression<usize>| lower_expression(arch, bytecode(at)?, fde);
    let cfa = match *row.cfa() {
        CfaRule::RegisterAndOffset { register, offset } => {
            Term::of(from_dwarf(arch, register)?).plus(offset)
        }
        CfaRule::Expression(at) => expression(at)?,
    };
    let term = |rule: Option<RegisterRule<usize>>, own: Option<Register>| match rule {
        None | Some(RegisterRule::SameValue) => own.map(Term::of),
        Some(RegisterRule::Undefined) => Some(Term::UNKNOWN),
        Some(RegisterRule::Offset(offset)) => Some(cfa.plus(offset).load()),
        Some(RegisterRule::ValOffset(offset)) => Some(cfa.plus(offset)),
        Some(RegisterRule::Register(other)) => from_dwarf(arch, other).map(Term::of),
        Some(RegisterRule::Expression(at)) => expression(at).map(Term::load),
        Some(_) => None,
    };
    let link = from_dwarf(arch, fde.cie().return_address_register());
    let return_address = term(Some(return_rule), link).filter(|&term| term != Term::UNKNOWN)?;
    let caller_sp = match row.register(to_dwarf(arch, arch.sp())) {
        None | Some(RegisterRule::SameValue | RegisterRule::Undefined) => cfa,
        rule => term(rule, None)?,
    };
    let mut fits = !fde.is_signal_trampoline();
    let rule = Rule::new(program, Method::Table, caller_sp, return_address, |register| {
        let lowered = term(row.register(to_dwarf(arch, register)), Some(register));
        fits &= lowered.is_some();
        lowered.unwrap_or(Term::UNKNOWN)
    });
    fits.then_some(rule)
}

struct Evaluator<'a, 'b> {
    program: &'a Program<'a>,
    bytecode: Bytecode<'a, 'b>,
    fde: &'a Fde<'b>,
    position: &'a Position,
}

impl Evaluator<'_, '_> {
    fn step(&self, row: &Row) -> Result<Step, Lack> {
        let (program, arch) = (self.program, self.program.arch);
        let cfa = match row.cfa() {
            CfaRule::RegisterAndOffset { register, offset } => {
                self.register(*register)?.wrapping_add_signed(*offset)
            }
            CfaRule::Expression(expression) => self.expression(expression, None)?,
        };
        let column = self.fde.cie().return_address_register();
        let return_address = self.value(&return_rule(self.fde, row), column, cfa)?;
        let return_address = program.strip_signature(return_address);
        let mut caller = self.position.untouched_caller(program, return_address, cfa);
        for (column, rule) in row.registers() {
            let Some(register) = from_dwarf(arch, *column) else { continue };
            match self.value(rule, *column, cfa) {
                Ok(value) => caller.registers.set(register, value),
                Err(_) if register == arch.sp() => {}
                Err(_) => caller.registers.forget(register),
            }
        }
        let mut method = Method::Table;
        let mut frame = match program.cpu.link {
            Some(_) => self.position.registers.sp(),
            None => Some(program.words_from(cfa, -2)),
        };
        if self.fde.is_signal_trampoline() {
            (caller.pc, caller.callee) = (Pc::Interrupted(return_address), None);
            (method, frame) = (Method::Signal, None);
        }
        let slot = program.cpu.link.is_none().then(|| program.words_from(cfa, -1));
        Ok(Step { caller, frame, slot, method, is_proved: true, rule: None })
    }

    fn value(
        &self,
        rule: &RegisterRule<usize>,
        own: gimli::Register,
        cfa: u64,
    ) -> Result<u64, Lack> {
        let load =
            |address: u64| self.program.word(self.program.arch.wrap(address)).ok_or(Lack::Memory);
        match rule {
            RegisterRule::SameValue => self.register(own),
            RegisterRule::Offset(offset) => load(cfa.wrapping_add_signed(*offset)),
            RegisterRule::ValOffset(offset) => Ok(cfa.wrapping_add_signed(*offset)),
            RegisterRule::Register(other) => self.register(*other),
            RegisterRule::Expression(expression) => load(self.expression(expression, Some(cfa))?),
            RegisterRule::ValExpression(expression) => self.expression(expression, Some(cfa)),
            RegisterRule::Constant(value) => Ok(*value),
            RegisterRule::Undefined | RegisterRule::Architectural => Err(Lack::Register),
        }
    }

    fn register(&self, register: gimli::Register) -> Result<u64, Lack> {
        let registers = &self.position.registers;
        match from_dwarf(self.program.arch, register) {
            Some(register) if register == registers.arch().sp() && !self.position.sp_is_exact => {
                None
            }
            Some(register) => registers.get(register),
            None if Some(register.0) == self.program.cpu.formats.dwarf_vector_granules => {
                Some(self.program.vector_bytes() as u64 / 8)
            }
            // A return address column that is no general register is the pc, which PLT entries use.
            None => (register == self.fde.cie().return_address_register()).then(|| registers.pc()),
        }
        .ok_or(Lack::Register)
    }

    fn expression(
        &self,
        expression: &UnwindExpression<usize>,
        cfa: Option<u64>,
    ) -> Result<u64, Lack> {
        let malformed = |_| Lack::Register;
        let bytecode = (self.bytecode)(*expression).ok_or(Lack::Register)?.0;
        let mut evaluation = Evaluation::<_, Storage>::new_in(bytecode, self.fde.cie().encoding());
        evaluation.set_max_iterations(MAX_EXPRESSION_STEPS);
        if let Some(cfa) = cfa {
            evaluation.set_initial_value(cfa);
        }
        let mut state = evaluation.evaluate();
        loop {
            state = match state.map_err(malformed)? {
                EvaluationResult::Complete => break,
                EvaluationResult::RequiresRegister { register, .. } => {
                    evaluation.resume_with_register(Value::Generic(self.register(register)?))
                }
                EvaluationResult::RequiresMemory { address, size, .. } => {
                    let mut bytes = [0; 8];
                    let wanted = bytes.get_mut(..size.into()).ok_or(Lack::Register)?;
                    if self.program.memory().read(address, wanted) != wanted.len() {
                        return Err(Lack::Memory);
                    }
                    evaluation.resume_with_memory(Value::Generic(u64::from_le_bytes(bytes)))
                }
                _ => return Err(Lack::Register),
            };
        }
        let value = evaluation.value_result().ok_or(Lack::Register)?;
        value.to_u64(self.program.arch.wrap(u64::MAX)).map_err(malformed)
    }
}
