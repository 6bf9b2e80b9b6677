//! A rule packed into two words, so that a capture can keep it in a table and follow it unaided.

use crate::{Os, Register, Registers, Rule, program::Program, rule::Ending, term::Term};

/// Where a frame keeps its return address and its caller's registers.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Shortcut {
    /// The return address, the stack pointer and the frame pointer.
    pub layout: Layout,
    /// A place of `PLACE_BITS` for each other callee-saved register, and `DROPS_REGISTERS`.
    pub saves: u64,
}

/// From the lowest bit: `offset` (32 bits), the form (3), the `base` register (5), `above` (16) and
/// the frame pointer's place (8). It is never 0. The next frame waits for `offset`, so that needs no shift.
///
/// A place counts words from the form's `anchor`. 0 means that the register is unchanged.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Layout(pub u64);

/// `anchor = base + offset`, return address = `[anchor]`, caller's sp = `anchor + above` words.
const SLOT: u8 = 1;
/// A [`SLOT`] at or above `base`.
const PLAIN: u8 = 2;
/// Caller's sp = `[base + offset] + above` words, with the return address and `anchor` just below.
const REALIGNED: u8 = 3;
/// As [`REALIGNED`], but `anchor = base + offset`.
const REALIGNED_BEFORE_SAVING: u8 = 4;
/// Caller's sp = `anchor = base + offset`, and the return address is in register number `above`.
const IN_REGISTER: u8 = 5;
const FORM_BITS: u32 = 3;

const PLACE_BITS: u32 = 6;
const UNKNOWN_PLACE: i64 = -1 << (PLACE_BITS - 1);
const DROPS_REGISTERS: u64 = 1 << 63;

impl Layout {
    /// The thread's first frame.
    pub const ROOT: Self = Self(6 << 32);
    /// No call precedes the address, so no frame returns there.
    pub const NO_FRAME: Self = Self(7 << 32);

    /// Whether the return address is at `base + offset_bytes`, which is not below `base`.
    #[inline(always)]
    pub fn is_plain(self, base: Register) -> bool {
        self.base_and_form() == base.0 << FORM_BITS | PLAIN
    }

    #[inline(always)]
    fn base_and_form(self) -> u8 {
        (self.0 >> 32) as u8
    }

    /// In a plain frame, from the base up to the return address.
    #[inline(always)]
    pub fn offset_bytes(self) -> u32 {
        self.0 as u32
    }

    /// In a plain frame, from the return address up to the caller's stack pointer.
    #[inline(always)]
    pub fn above_words(self) -> u16 {
        (self.0 >> 40) as u16
    }

    /// In a plain frame, from the return address to the saved frame pointer; 0 if it is unchanged.
    #[inline(always)]
    pub fn fp_words(self) -> i8 {
        (self.0 >> 56) as i8
    }
}

impl Shortcut {
    pub(crate) const ROOT: Self = Self { layout: Layout::ROOT, saves: 0 };

    pub(crate) fn of(program: &Program, rule: &Rule) -> Option<Self> {
        if matches!(rule.ending, Ending::Rebuilt | Ending::Lost) {
            return None;
        } else if rule.is_outermost() {
            return Some(Self::ROOT);
        }
        let words = |from, to| words_between(program, from, to);
        let (cfa, return_address) = (rule.cfa, rule.return_address);
        let (form, start, above, anchor) = match return_address.slot() {
            None => {
                let link = return_address.register().filter(|&r| Term::of(r) == return_address)?;
                (IN_REGISTER, cfa, link.0.into(), cfa)
            }
            Some(slot) if !cfa.is_loaded() => (SLOT, slot, words(slot, cfa)?, slot),
            Some(slot) => {
                let loaded = cfa.plus(-cfa.offset());
                let pointer = loaded.slot().filter(|_| words(slot, cfa) == Some(1))?;
                match rule.caller_fp().slot().and_then(|saved| words(pointer, saved)) {
                    Some(_) => (REALIGNED_BEFORE_SAVING, pointer, words(loaded, cfa)?, pointer),
                    None => (REALIGNED, pointer, words(loaded, cfa)?, slot),
                }
            }
        };
        let base = start.register().filter(|base| base.0 < 32 && !start.is_loaded())?;
        let (offset, above) = (i32::try_from(start.offset()).ok()?, u16::try_from(above).ok()?);

        let place = |register: Register, term: Term, limit: i64| {
            let saved = term.slot().and_then(|slot| words(anchor, slot));
            let fits = |words: &i64| (1..limit).contains(&words.abs());
            saved.filter(fits).or((term == Term::of(register)).then_some(0))
        };
        // Too many frames need the frame pointer for it to be left out.
        let fp_place = place(program.arch.fp(), rule.caller_fp(), i8::MAX.into())?;
        let mut saves = 0;
        let others = program.callee_saved().zip(rule.saved).skip(1);
        for (index, (register, term)) in (0..).zip(others) {
            let place = place(register, term, -UNKNOWN_PLACE);
            if place.is_none() && term != Term::UNKNOWN {
                saves |= DROPS_REGISTERS;
            }
            let bits = place.unwrap_or(UNKNOWN_PLACE) as u64 % (1 << PLACE_BITS);
            saves |= bits << (index * PLACE_BITS);
        }
        let is_plain = form == SLOT && offset >= 0 && above > 0;
        let head = base.0 << FORM_BITS | if is_plain { PLAIN } else { form };
        let high = u64::from(head) | u64::from(above) << 8 | (fp_place as u64) << 24;
        Some(Self { layout: Layout(high << 32 | u64::from(offset.cast_unsigned())), saves })
    }

    /// Whether the rule knew of a saved register that did not fit.
    pub fn drops_registers(self) -> bool {
        self.saves & DROPS_REGISTERS != 0
    }

    /// The caller's registers, with `word` to read the stack. The pc may still bear a signature.
    #[inline]
    pub fn caller(
        self,
        os: Os,
        registers: &Registers,
        mut word: impl FnMut(u64) -> Option<u64>,
    ) -> Option<Registers> {
        let (arch, layout) = (registers.arch(), self.layout);
        let plus = |address: u64, words: i64| {
            arch.wrap(address.wrapping_add_signed(words * arch.word_bytes() as i64))
        };
        let (form, above) = (layout.base_and_form() % (1 << FORM_BITS), layout.above_words());
        let base = registers.get(Register(layout.base_and_form() >> FORM_BITS))?;
        let start = arch.wrap(base.wrapping_add_signed(layout.offset_bytes().cast_signed().into()));
        let (pc, sp, anchor) = match form {
            SLOT | PLAIN => (word(start)?, plus(start, above.into()), start),
            IN_REGISTER => (registers.get(Register(above as u8))?, start, start),
            REALIGNED | REALIGNED_BEFORE_SAVING => {
                let sp = plus(word(start)?, above.into());
                (word(plus(sp, -1))?, sp, if form == REALIGNED { plus(sp, -1) } else { start })
            }
            _ => return None,
        };
        let mut caller = Registers::new(arch, pc);
        caller.set(arch.sp(), sp);
        for (index, &number) in (0..).zip(arch.cpu().convention(os).callee_saved) {
            let place = match index {
                0 => layout.fp_words().into(),
                _ => (self.saves << (64 - index * PLACE_BITS)) as i64 >> (64 - PLACE_BITS),
            };
            let value = match place {
                0 => registers.get(Register(number)),
                UNKNOWN_PLACE if index > 0 => None,
                _ => word(plus(anchor, place)),
            };
            if let Some(value) = value {
                caller.set(Register(number), value);
            }
        }
        Some(caller)
    }
}

// Out of line for size.
#[inline(never)]
fn words_between(program: &Program, from: Term, to: Term) -> Option<i64> {
    let bytes = to.minus(from).filter(|bytes| bytes % program.word_bytes() == 0)?;
    Some(bytes / program.word_bytes())
}
