//! The walk from frame to frame.

mod recent;
mod vectors;

use crate::{
    Decoder, End, Frame, Method, Registers, Rule, Target, Witness,
    call_site::Site,
    code::{Machine, Workspace},
    evidence::Record,
    find::{self, Inquiry, NoCaller},
    position::{Pc, Position, Step},
    program::Program,
    shortcut::Shortcut,
    signal,
    table::EntryBuffer,
};

/// Far more than the largest common stack holds of the smallest frames.
const MAX_FRAMES: usize = 1 << 24;
/// Signal frames and frame-building helpers need not climb the stack, but they are few.
const MAX_STEPS_WITHOUT_CLIMBING: usize = 256;
/// A damaged table can lead from frame to frame without ever reading the stack.
const FRAMES_BETWEEN_STACK_CHECKS: usize = 256;
/// Each guess makes the next less likely.
const MAX_SCANNED_FRAMES: usize = 256;

/// The walker's working memory: about 500 KB, so keep it off small stacks.
///
/// A new one is all zero bytes, so a `static` one takes no room in the executable. No walk depends
/// on what an earlier one left in it.
pub struct Scratch {
    code: Workspace,
    pub(crate) entry: EntryBuffer,
    recent: recent::RecentRules,
    record: Record,
}

impl Scratch {
    /// Fresh working memory.
    #[expect(clippy::new_without_default, reason = "too large to be made unawares")]
    pub const fn new() -> Self {
        Self {
            code: Workspace::new(),
            entry: EntryBuffer::new(),
            recent: recent::RecentRules::new(),
            record: Record::new(),
        }
    }

    fn find_caller(&mut self, program: &Program, position: &Position) -> Result<Step, NoCaller> {
        if position.registers.sp().is_none() {
            return Err(End::NoRegisters.into());
        }
        if position.is_first {
            return Err(End::Root.into());
        }
        let known = self.recent.get(program, position.pc).filter(|rule| position.shares(rule));
        if known.is_none()
            && let Some(step) = signal::resume(program, position)
        {
            return Ok(step);
        }
        let afresh = program.is_explaining().then(|| self.inquire(program, position, None));
        let found = match (afresh, &known) {
            (Some(afresh), None) => afresh,
            // The reasons for a known rule are worked out again, which must not change the walk.
            (Some(afresh), Some(known))
                if rule_of(&afresh).is_some_and(|rule| rule.is_like(known)) =>
            {
                afresh
            }
            _ => self.inquire(program, position, known.as_ref()),
        };
        if let Some(rule) =
            rule_of(&found).filter(|&rule| position.shares(rule) && Some(rule) != known.as_ref())
        {
            self.recent.keep(program, position.pc, rule);
        }
        found
    }

    fn inquire(
        &mut self,
        program: &Program,
        position: &Position,
        known: Option<&Rule>,
    ) -> Result<Step, NoCaller> {
        vectors::at_any_length(program, position, &mut |at| {
            let machine = Machine::new(program, &mut self.code);
            Inquiry::new(machine, &mut self.entry, &mut self.record, at)
                .find_caller(known.filter(|_| at.pc == position.pc))
        })
    }
}

/// The proved rule behind a result, if it holds for every frame at that instruction.
fn rule_of(found: &Result<Step, NoCaller>) -> Option<&Rule> {
    match found {
        Ok(step) => step.rule.as_ref(),
        Err(none) => {
            none.rule.as_ref().filter(|rule| rule.is_outermost() && rule.method == Method::Table)
        }
    }
}

/// One thread's frames, innermost first.
pub struct Walk<'a> {
    program: Program<'a>,
    scratch: &'a mut Scratch,
    /// The next frame to yield, or why there is none.
    next: Result<Found, End>,
    steps_without_climbing: usize,
    scanned_frames: usize,
    shortcut: Option<Shortcut>,
    is_ended_by_table: bool,
}

struct Found {
    position: Position,
    method: Method,
    /// Whether this frame and all before it are.
    is_proved: bool,
}

impl<'a> Walk<'a> {
    /// Starts from an interrupted thread's registers.
    pub fn new(target: &'a dyn Target, scratch: &'a mut Scratch, registers: Registers) -> Self {
        Self::by(registers.arch().decoder(), target, scratch, registers)
    }

    /// The same with the decoder of the registers' CPU, which leaves the others unlinked.
    #[doc(hidden)]
    pub fn by(
        decoder: &'static Decoder,
        target: &'a dyn Target,
        scratch: &'a mut Scratch,
        registers: Registers,
    ) -> Self {
        scratch.code.begin_walk();
        scratch.recent.clear();
        let position = Position::interrupted(registers);
        Self {
            program: Program::new(target, registers.arch(), decoder),
            scratch,
            next: Ok(Found { position, method: Method::Context, is_proved: true }),
            steps_without_climbing: 0,
            scanned_frames: 0,
            shortcut: None,
            is_ended_by_table: false,
        }
    }

    /// Tells `witness` the reasons for each frame.
    #[doc(hidden)]
    pub fn explained_to(mut self, witness: &'a dyn Witness) -> Self {
        self.program.witness = Some((witness, Record::explain));
        self
    }

    /// Why the walk ended; [`End::Interrupted`] while frames remain.
    pub fn end(&self) -> End {
        self.next.as_ref().err().copied().unwrap_or(End::Interrupted)
    }

    /// Whether an unwind table marks the last frame as the thread's first.
    #[doc(hidden)]
    pub fn is_ended_by_table(&self) -> bool {
        self.is_ended_by_table
    }

    /// The work done so far, for those who bound the work of many walks.
    #[doc(hidden)]
    pub fn followed_instructions(&self) -> u32 {
        self.scratch.code.followed_instructions()
    }

    /// Follows no machine code, which would take nearly all the time of most fuzz targets.
    #[cfg(fuzzing)]
    pub fn without_analysis(self) -> Self {
        self.scratch.code.spend_everything();
        self
    }

    /// Goes on to the next frame's caller, and returns the address of the frame that it left.
    fn advance(&mut self) -> Option<u64> {
        let found = self.next.as_mut().ok()?;
        self.program.depth += 1;
        let result = self.scratch.find_caller(&self.program, &found.position);
        self.shortcut = match &result {
            _ if !self.program.is_running => None,
            Err(_) if found.position.is_first => Some(Shortcut::ROOT),
            Ok(Step { rule, .. }) | Err(NoCaller { rule, .. }) => {
                let shared = rule.as_ref().filter(|rule| found.position.shares(rule));
                shared.and_then(|rule| Shortcut::of(&self.program, rule))
            }
        };
        // A step is large, so it stays where it is.
        let step = match &result {
            Ok(step) => step,
            Err(none) => {
                self.program.note(format_args!("end: {}", none.end.description()));
                (self.next, self.is_ended_by_table) = (Err(none.end), rule_of(&result).is_some());
                return none.frame;
            }
        };
        self.steps_without_climbing += usize::from(step.caller.sp() <= found.position.sp());
        self.scanned_frames += usize::from(step.method == Method::Scan);
        let is_spent = self.program.depth >= MAX_FRAMES
            || self.steps_without_climbing > MAX_STEPS_WITHOUT_CLIMBING
            || self.scanned_frames > MAX_SCANNED_FRAMES;
        let has_left_the_stack = self.program.depth.is_multiple_of(FRAMES_BETWEEN_STACK_CHECKS)
            && step.method != Method::Signal
            && !self.program.is_readable(step.caller.sp().wrapping_sub(1));
        if is_spent {
            self.next = Err(End::Limit);
        } else if has_left_the_stack {
            self.next = Err(End::UnreadableStack);
        } else {
            found.method = signal::reported_method(&self.program, &found.position, step);
            (found.position, found.is_proved) = (step.caller, found.is_proved && step.is_proved);
        }
        step.frame
    }
}

/// For barewalk's `capture`, which mixes its own steps with the walker's.
#[doc(hidden)]
impl Walk<'_> {
    /// For a program whose other threads run on: makes no scan, follows no stray pointer, and
    /// gives each frame a small budget.
    pub fn in_running_program(mut self) -> Self {
        self.program.is_running = true;
        self
    }

    /// Takes the first pc for a return address. Returns false if the code shows that it is none.
    pub fn begin_at_return_address(&mut self) -> bool {
        let Ok(found) = &mut self.next else { return false };
        let address = found.position.pc.address();
        found.position.pc = Pc::Return(address);
        if Site::before(&self.program, address).is_possible() {
            return true;
        }
        found.position.is_first = self.program.may_be_code(address)
            && find::is_made_by_hand(&self.program, &mut self.scratch.entry, &found.position);
        found.position.is_first
    }

    /// How to get from any frame that stands where the last one did to its caller.
    pub fn shortcut(&self) -> Option<Shortcut> {
        self.shortcut
    }

    /// The next frame's registers and whether it is interrupted, unless it is a guess.
    pub fn upcoming_proved(&self) -> Option<(&Registers, bool)> {
        let Found { position, is_proved, .. } = self.next.as_ref().ok()?;
        let is_interrupted = matches!(position.pc, Pc::Interrupted(_));
        is_proved.then_some((&position.registers, is_interrupted))
    }

    /// The address of the context that Linux saved, if the next frame is that of a signal.
    pub fn upcoming_signal_context(&self) -> Option<u64> {
        signal::linux::saved_context(&self.program, &self.next.as_ref().ok()?.position)
    }

    /// The next frame's registers and whether it is interrupted, if shortcuts may start from it.
    pub fn upcoming(&self) -> Option<(&Registers, bool)> {
        let position = &self.next.as_ref().ok()?.position;
        self.upcoming_proved().filter(|_| position.sp_is_exact && position.has_usual_sp())
    }
}

impl Iterator for Walk<'_> {
    type Item = Frame;

    fn next(&mut self) -> Option<Frame> {
        let found = self.next.as_ref().ok()?;
        if self.program.depth == 0 {
            self.program.note(format_args!(
                "context: the thread's own registers, with sp = {:#x}",
                found.position.sp()
            ));
        }
        let (pc, method) = (self.program.cpu.unmarked(found.position.pc.address()), found.method);
        let guess = !found.is_proved;
        Some(Frame { pc, frame: self.advance(), method, guess })
    }
}
