//! What the walker asks of the program that it walks.

use core::{fmt, ops::Range};

use crate::{Os, Rule};

/// Memory that can be copied from. Any address may be asked for.
pub trait Memory {
    /// Copies the bytes at `address`, and returns how many leading ones could be read.
    fn read(&self, address: u64, into: &mut [u8]) -> usize;
}

/// A program's memory and modules: this process, another one, or a dump.
///
/// Modules must read as the loader left them: headers at the base, segments at their addresses,
/// relocations applied and imports bound.
pub trait Target: Memory {
    /// The system whose conventions the program follows.
    fn os(&self) -> Os;

    /// The addresses of the loaded module that holds `address`, starting at its file header.
    fn module(&self, address: u64) -> Option<Range<u64>>;

    /// Whether `address` may be executed. With `None` the module's headers decide.
    fn is_executable(&self, address: u64) -> Option<bool>;

    /// Where the `.eh_frame` of an ELF module without `PT_GNU_EH_FRAME` is mapped. Static
    /// executables are linked so, and only their file's section headers tell.
    fn unindexed_eh_frame(&self, _module_base: u64) -> Option<Range<u64>> {
        None
    }

    /// A module's `.debug_frame` section, which is in its file but never in memory.
    fn debug_frame(&self, _module_base: u64) -> Option<&[u8]> {
        None
    }

    /// The rule at `address` by a symbol file, for a module whose own tables are not at hand.
    /// `callee` is an address in the function that the frame has called, if there is one.
    #[doc(hidden)]
    fn stated_rule(&self, _address: u64, _callee: Option<u64>) -> Option<StatedRule> {
        None
    }

    /// What [`Target::keep_rule`] was given for the same place in a module with the same code.
    #[doc(hidden)]
    fn kept_rule(&self, _module_base: u64, _key: RuleKey) -> Option<Rule> {
        None
    }

    /// Offers a rule that depends on the module's code alone, for later walks.
    #[doc(hidden)]
    fn keep_rule(&self, _module_base: u64, _key: RuleKey, _rule: &Rule) {}
}

/// A rule from a symbol file.
#[derive(Clone, Copy, Debug)]
pub struct StatedRule {
    /// The rule.
    pub rule: Rule,
    /// Whether it may be off by some arguments that the function has pushed.
    pub is_estimate: bool,
}

/// A place within a module, wherever that module is loaded.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct RuleKey(pub(crate) u64);

/// Hears why each frame was chosen, and why other methods failed.
pub trait Witness {
    /// One line on how the frame at `depth` (0 is the innermost) was sought. Lines one past the
    /// last frame tell why the walk ended.
    fn note(&self, depth: usize, line: fmt::Arguments<'_>);
}

#[doc(hidden)]
impl dyn Memory + '_ {
    pub fn array<const N: usize>(&self, address: u64) -> Option<[u8; N]> {
        let mut bytes = [0; N];
        (self.read(address, &mut bytes) == N).then_some(bytes)
    }

    pub fn u16(&self, address: u64) -> Option<u16> {
        self.array(address).map(u16::from_le_bytes)
    }

    pub fn u32(&self, address: u64) -> Option<u32> {
        self.array(address).map(u32::from_le_bytes)
    }

    pub fn word(&self, word_bytes: u64, address: u64) -> Option<u64> {
        match word_bytes {
            4 => self.u32(address).map(u64::from),
            _ => self.array(address).map(u64::from_le_bytes),
        }
    }
}
