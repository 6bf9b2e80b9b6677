//! The list that the dynamic loader keeps for debuggers.

use barewalk_unwind::{Image, Memory};

use crate::dynamic_symbol;

const DT_DEBUG: u64 = 21;
/// Ends a list that damage has made a loop. It is a few more than any report holds.
const MAX_LINKS: usize = 16_400;

/// A `struct link_map`.
#[derive(Clone, Copy, Debug)]
pub struct Link {
    /// What is added to the addresses in the module's file. For a library it is nearly always the base.
    pub bias: u64,
    /// The address of the path by which it was loaded.
    pub name: u64,
    /// The address of its dynamic section.
    pub dynamic: u64,
}

/// The start of the loader's list.
#[derive(Clone, Copy, Debug, Default)]
pub struct Loader {
    first: u64,
    word_bytes: u64,
}

impl Loader {
    /// The list that a program points to. It is empty for a static program.
    pub fn of_program(memory: &dyn Memory, program: &Image) -> Option<Self> {
        Self::at(memory, program, program.dynamic_value(memory, DT_DEBUG)?)
    }

    /// The list of a loader that was itself started as the program, as by `ld.so PROGRAM`.
    pub fn of_itself(memory: &dyn Memory, loader: &Image) -> Option<Self> {
        Self::at(memory, loader, dynamic_symbol(memory, loader, "_r_debug")?)
    }

    fn at(memory: &dyn Memory, image: &Image, r_debug: u64) -> Option<Self> {
        let word_bytes = image.arch().word_bytes();
        Some(Self { first: memory.word(word_bytes, r_debug.wrapping_add(word_bytes))?, word_bytes })
    }

    /// The program comes first. No link is read before it is asked for, since `dlclose` may be
    /// freeing it.
    pub fn links(self, memory: &dyn Memory) -> impl Iterator<Item = Link> {
        let mut next = self.first;
        core::iter::from_fn(move || self.read(memory, &mut next)).take(MAX_LINKS)
    }

    // Out of line for size.
    #[inline(never)]
    fn read(self, memory: &dyn Memory, next: &mut u64) -> Option<Link> {
        let at = Some(*next).filter(|&at| at != 0)?;
        let field = |index| memory.word(self.word_bytes, at.wrapping_add(index * self.word_bytes));
        *next = field(3)?;
        Some(Link { bias: field(0)?, name: field(1)?, dynamic: field(2)? })
    }
}
