//! A rule cut down to the stack pointer, the frame pointer and the return address, which is all
//! that a capture follows from frame to frame.

use crate::{Rule, program::Program, rule::Ending, term::Term};

/// Distances are in words.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Shortcut {
    /// Where the return address's slot is counted from.
    pub base: Base,
    /// `slot = base + to_slot`, but see [`Base::BelowFp`].
    pub to_slot: u16,
    /// `caller's sp = slot + to_caller`.
    pub to_caller: u16,
    /// `caller's fp = [slot - to_fp]`; 0 if the frame left the register alone.
    pub to_fp: u8,
}

/// What a [`Shortcut`] starts from.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Base {
    /// The stack pointer.
    Sp,
    /// The frame pointer.
    Fp,
    /// A realigned frame: `caller's sp = [fp - to_slot]`, `slot = caller's sp - 1`, and
    /// `caller's fp = [fp]`.
    BelowFp,
    /// Nothing: this is the thread's first frame.
    Root,
}

impl Shortcut {
    pub(crate) const ROOT: Self = Self { base: Base::Root, to_slot: 0, to_caller: 0, to_fp: 0 };

    pub(crate) fn of(program: &Program, rule: &Rule) -> Option<Self> {
        let (sp, fp, word_bytes) =
            (program.sp(), Term::of(program.arch.fp()), program.word_bytes());
        let words = |from: Term, to: Term| -> Option<u16> {
            let bytes = to.minus(from).filter(|bytes| bytes % word_bytes == 0)?;
            (bytes / word_bytes).try_into().ok()
        };
        if matches!(rule.ending, Ending::Rebuilt | Ending::Lost) {
            return None;
        }
        let slot = rule.return_address.slot()?;
        let to_caller = words(slot, rule.cfa).filter(|&words| words > 0)?;
        if let Some(pointer) = rule.cfa.slot() {
            let to_slot =
                words(pointer, fp).filter(|_| to_caller == 1 && rule.caller_fp() == fp.load())?;
            return Some(Self { base: Base::BelowFp, to_slot, to_caller, to_fp: 0 });
        }
        let from_sp = words(sp, slot).map(|to_slot| (Base::Sp, to_slot));
        let (base, to_slot) = from_sp.or(words(fp, slot).map(|to_slot| (Base::Fp, to_slot)))?;
        let to_fp = match rule.caller_fp() {
            same if same == fp => 0,
            // Only slots from the base up to the return address's are known to be on the stack.
            saved => words(saved.slot()?, slot)
                .filter(|words| (1..=to_slot).contains(words))?
                .try_into()
                .ok()?,
        };
        Some(Self { base, to_slot, to_caller, to_fp })
    }
}
