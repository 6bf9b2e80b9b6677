//! Tries the methods in order, and checks what each one finds.

use super::{Scratch, recent::RecentRules};
use crate::{
    Arch, End, Method, Rule,
    call_site::Site,
    code::{self, Finding},
    cpu::aarch64::leaf as aarch64,
    first_frame::{is_aarch64_root, is_thread_start, may_end_chain},
    frame_pointer::{self, Chain},
    position::{Pc, Position, Step, Trust},
    program::{Program, note},
    scan,
    shortcut::Shortcut,
    signal,
    table::{self, Answer, EntryBuffer},
    term::Lack,
};

/// Why a frame has no caller, and that frame's address if it is known.
pub(super) struct Stop {
    pub(super) end: End,
    pub(super) frame: Option<u64>,
    /// What the proved rule that led to no caller comes down to.
    pub(super) shortcut: Option<Shortcut>,
    /// Whether a table marks the frame as the thread's first, which takes no register to see.
    pub(super) is_by_table: bool,
}

impl From<End> for Stop {
    fn from(end: End) -> Self {
        let shortcut = (end == End::Root).then_some(Shortcut::ROOT);
        Self { end, frame: None, shortcut, is_by_table: false }
    }
}

impl Stop {
    /// The rule of `step` holds, and the stack ends there.
    fn after(program: &Program, step: &Step, end: End) -> Self {
        Self { end, frame: step.frame, shortcut: step.shortcut(program), is_by_table: false }
    }

    fn root(is_by_table: bool) -> Self {
        Self { is_by_table, ..End::Root.into() }
    }

    fn end_of_chain(frame: Option<u64>) -> Self {
        Self { frame, shortcut: None, ..End::Root.into() }
    }
}

pub(super) fn find_caller(
    program: &Program,
    scratch: &mut Scratch,
    position: &Position,
) -> Result<Step, Stop> {
    if position.registers.sp().is_none() {
        return Err(End::NoRegisters.into());
    }
    let may_share = position.fits_rules();
    if may_share && let Some(rule) = &scratch.recent.get(program, position.pc) {
        if rule.is_outermost() {
            explain_known(program, scratch, position, rule);
            return Err(Stop::root(true));
        }
        if let Ok(step) = &rule.apply(program, position)
            && fits(program, position, step)
        {
            explain_known(program, scratch, position, rule);
            return Ok(*step);
        }
    }
    let found = work_out(program, scratch, position);
    match &found {
        Ok(Step { rule: Some(rule), trust: Trust::Proved, .. }) if may_share => {
            scratch.recent.keep(program, position.pc, rule)
        }
        Err(stop) => note!(program, "end: {}", stop.end.description()),
        Ok(_) => {}
    }
    found
}

/// Works a known rule out again for its reasons, which must not change the walk.
fn explain_known(program: &Program, scratch: &mut Scratch, position: &Position, rule: &Rule) {
    if !program.is_explaining() {
        return;
    }
    let afresh = work_out(program, scratch, position);
    if rule.is_outermost() {
        note!(program, "end: {}", End::Root.description());
    } else if !afresh.is_ok_and(|step| step.rule == Some(*rule)) {
        note!(program, "an earlier frame here proved this instead: {}", rule.display(program));
    }
}

fn work_out(program: &Program, scratch: &mut Scratch, position: &Position) -> Result<Step, Stop> {
    if let Some(step) =
        signal::resume(program, position).or_else(|| after_wild_call(program, position))
    {
        return Ok(step);
    }
    let Scratch { code, entry, recent } = scratch;
    let mut machine = code::Machine::new(program, code);
    // What a proved rule gave, if that failed its check. A checked result of a later method wins.
    let mut unchecked = None;
    let (mut guessed, mut table_lacks_register) = (None, false);
    // MinGW's 32-bit tables have no index to search, and are exact at calls only.
    let is_code_first = !program.convention.has_exact_tables;
    let order =
        if is_code_first { [Method::Code, Method::Table] } else { [Method::Table, Method::Code] };
    for method in order {
        let finding = match method {
            Method::Code => code::find_caller(&mut machine, position),
            _ => by_table(program, entry, recent, position),
        };
        match finding {
            Finding::Caller(step) if step.trust == Trust::Proved => return Ok(step),
            Finding::Caller(step) => guessed = Some(step),
            // The table knows of a caller, and the code may only take that register for zero.
            Finding::Root if table_lacks_register => {}
            Finding::Root => return Err(Stop::root(method == Method::Table)),
            Finding::Unchecked(Ok(step)) if is_thread_start(program, position, &step) => {
                return Err(Stop::after(program, &step, End::Root));
            }
            Finding::Unchecked(Err(Lack::Register)) => {
                table_lacks_register |= method == Method::Table
            }
            Finding::Unchecked(result) => unchecked = unchecked.or(Some(result)),
            Finding::Nothing => {}
        }
    }
    if let Some(result) = unchecked {
        return judge_unchecked(program, position, result);
    }
    if program.arch != Arch::Aarch64 && !is_near_a_stack(program, position) {
        return Err(End::UnreadableStack.into());
    }
    if let Some(step) = guessed {
        return Ok(step);
    }
    if let Some(step) = aarch64::by_link_register(program, position) {
        return Ok(step);
    }
    let by_chain = match frame_pointer::step(program, position) {
        // The table shows that the frame made no record, so the chain would skip its caller.
        Ok(_) if table_lacks_register && program.arch == Arch::Aarch64 => None,
        Ok(step) if step.trust == Trust::Proved => return Ok(step),
        Err(Chain::Ends) if may_end_chain(program, position) => {
            return Err(Stop::end_of_chain(position.fp()));
        }
        result => result.ok(),
    };
    if is_aarch64_root(program, position) {
        return Err(Stop::end_of_chain(position.registers.sp()));
    }
    if program.is_running {
        return Err(End::NoCaller.into());
    }
    by_chain
        .or_else(|| {
            scan::step(program, position, |candidate| {
                code::could_lead_to(&mut machine, candidate, position)
            })
        })
        .ok_or_else(|| why_none(program, position).into())
}

fn by_table(
    program: &Program,
    buffer: &mut EntryBuffer,
    recent: &mut RecentRules,
    position: &Position,
) -> Finding {
    let result = match table::look_up(program, buffer, position) {
        None => {
            note!(program, "table: no entry covers {:#x}", position.pc.inside());
            return Finding::Nothing;
        }
        Some(Answer::Rule(rule)) if rule.is_outermost() => {
            note!(program, "table: it marks this frame as the thread's first");
            recent.keep(program, position.pc, &rule);
            return Finding::Root;
        }
        Some(Answer::Rule(rule)) if rule.returns_through_dead_stack(program) => {
            note!(program, "table: it is wrong, with a return address below the stack pointer");
            return Finding::Nothing;
        }
        Some(Answer::Rule(rule)) => {
            note!(program, "table: {}", rule.display(program));
            rule.apply(program, position)
        }
        Some(Answer::Direct(result)) => {
            note!(program, "table: its entry is a DWARF expression");
            result
        }
    };
    match result {
        Ok(step) if passes(program, position, &step) => return Finding::Caller(step),
        Err(Lack::Register) => note!(program, "table: it needs a register that is unknown"),
        Err(Lack::Memory) => note!(program, "table: it needs memory that cannot be read"),
        Ok(_) => {}
    }
    Finding::Unchecked(result)
}

/// Whether the step climbs the stack to an address that a call could have pushed.
fn fits(program: &Program, position: &Position, step: &Step) -> bool {
    step.method == Method::Signal
        || Site::before(program, step.return_address()).is_possible() && step.climbs_from(position)
}

/// As [`fits`], with its reason.
fn passes(program: &Program, position: &Position, step: &Step) -> bool {
    if step.method != Method::Signal {
        let address = step.return_address();
        note!(program, "check: {address:#x} {}", Site::before(program, address).description());
    }
    fits(program, position, step)
}

/// A proved rule that leads to no call means a damaged stack, or a return address made by hand.
fn judge_unchecked(
    program: &Program,
    position: &Position,
    result: Result<Step, Lack>,
) -> Result<Step, Stop> {
    let step = result.map_err(|_| End::UnreadableStack)?;
    // makecontext and language runtimes start a stack so.
    if program.may_be_code(step.return_address()) && step.climbs_from(position) {
        return Ok(Step { trust: Trust::Guess, ..step });
    }
    Err(Stop::after(program, &step, End::BadReturnAddress))
}

/// After a call through a bad pointer nothing has run yet, so the return address is at hand.
fn after_wild_call(program: &Program, position: &Position) -> Option<Step> {
    /// No system maps code this low.
    const NULL_PAGES_END: u64 = 0x1000;
    let Pc::Interrupted(pc) = position.pc else { return None };
    let is_wild = match program.is_executable(pc) {
        Some(executable) => !executable,
        None => pc < NULL_PAGES_END,
    };
    if !is_wild {
        return None;
    }
    let sp = position.sp();
    let (return_address, caller_sp, frame) = match program.cpu.link {
        Some(link) => (position.registers.get(link)?, sp, sp),
        _ => (program.word(sp)?, program.words_from(sp, 1), program.words_from(sp, -1)),
    };
    let return_address = program.strip_signature(return_address);
    let site = Site::before(program, return_address);
    note!(program, "code: {pc:#x} is not executable; {return_address:#x} {}", site.description());
    // A return through a smashed slot leaves the pc just below the stack pointer.
    let may_have_returned =
        program.arch != Arch::Aarch64 && pc != 0 && program.word(frame) == Some(pc);
    let trust =
        if may_have_returned && site != Site::IndirectCall { Trust::Guess } else { Trust::Proved };
    let caller = position.untouched_caller(program, return_address, caller_sp);
    site.is_possible().then_some(Step {
        caller,
        frame: Some(frame),
        method: Method::Code,
        trust,
        rule: None,
    })
}

/// An overflow leaves the stack pointer below the stack, but not far. With any other unreadable
/// one, no guess could be checked.
fn is_near_a_stack(program: &Program, position: &Position) -> bool {
    const MAX_OVERFLOW_BYTES: u64 = 256 * 1024;
    let sp = position.sp();
    let is_below_fp = position.fp().is_some_and(|fp| fp.wrapping_sub(sp) < MAX_OVERFLOW_BYTES);
    is_below_fp || program.is_readable(sp)
}

fn why_none(program: &Program, position: &Position) -> End {
    let pc = position.pc.inside();
    if !program.is_readable(position.sp()) {
        End::UnreadableStack
    } else if program.may_be_code(pc) && !program.is_readable(pc) {
        End::MissingCode
    } else {
        End::NoCaller
    }
}
