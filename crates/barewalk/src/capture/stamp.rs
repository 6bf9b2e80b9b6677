//! What tells a library from any other that was or will be loaded at its address.

use crate::sys;

/// A 32-bit signature of the module's headers, above the low 32 bits of where it was read.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct Stamp(pub(super) u64);

impl Stamp {
    /// For a module that is never unloaded.
    pub(super) const LASTING: Self = Self(0);

    /// `None` for a module that nothing identifies.
    pub(super) fn of(memory: &dyn barewalk_unwind::Memory, module: &sys::Module) -> Option<Self> {
        if module.is_lasting {
            return Some(Self::LASTING);
        }
        u32::try_from(module.end - module.start).ok()?;
        let (address, signature) = sys::signature(memory, module.start)?;
        Some(Self(u64::from(signature) << 32 | u64::from(address as u32)))
            .filter(|&stamp| stamp != Self::LASTING)
    }

    /// Whether that library is the one now at `pc`. It never faults, even if `pc` is a stale word.
    pub(super) fn holds_at(self, pc: usize) -> bool {
        let distance = (pc as u32).wrapping_sub(self.0 as u32);
        self == Self::LASTING
            || sys::has_signature(pc.wrapping_sub(distance as usize), (self.0 >> 32) as u32)
    }
}
