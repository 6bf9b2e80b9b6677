//! The walk from frame to frame.

use core::fmt;

use crate::{End, Frame, Method, Registers, Target};

/// Where a frame keeps its caller's stack pointer, return address and saved registers.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Rule(());

/// The walker's working memory: about 300 KB, so keep it off small stacks.
///
/// It remembers nothing from one walk to the next.
pub struct Scratch(());

impl Scratch {
    /// Fresh working memory.
    #[expect(clippy::new_without_default, reason = "too large to be made unawares")]
    pub const fn new() -> Self {
        Self(())
    }
}

/// Hears why each frame was chosen, and why other methods failed.
pub trait Witness {
    /// One line on how the frame at `depth` (0 is the innermost) was sought. Lines one past the
    /// last frame tell why the walk ended.
    fn note(&self, depth: usize, line: fmt::Arguments<'_>);
}

/// One thread's frames, innermost first.
pub struct Walk<'a> {
    _target: &'a dyn Target,
    registers: Option<Registers>,
}

impl<'a> Walk<'a> {
    /// Starts from an interrupted thread's registers.
    pub fn new(target: &'a dyn Target, _scratch: &'a mut Scratch, registers: Registers) -> Self {
        Self { _target: target, registers: Some(registers) }
    }

    /// Tells `witness` the reasons for each frame.
    pub fn explained_to(self, _witness: &'a dyn Witness) -> Self {
        self
    }

    /// Why the walk ended; [`End::Interrupted`] while frames remain.
    pub fn end(&self) -> End {
        End::NoCaller
    }
}

impl Iterator for Walk<'_> {
    type Item = Frame;

    fn next(&mut self) -> Option<Frame> {
        let pc = self.registers.take()?.pc();
        Some(Frame { pc, frame: None, method: Method::Context, guess: false })
    }
}
