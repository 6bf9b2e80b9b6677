//! The rows of one stack.

use alloc::string::String;
use core::fmt::{self, Write};

use super::{Colour, Text, fold};
use crate::{End, Frame, Harmless, Method, Place, Thread};

const GAP: usize = 4;

impl Text<'_, '_> {
    /// Writes a stack's rows alone, without its thread or how they were found.
    #[doc(hidden)]
    pub fn rows(&self, out: &mut dyn Write, thread: &Thread<'_>) -> fmt::Result {
        let column = self.digits() + GAP;
        writeln!(out, "Callstack:\n{:column$}{:column$}Module", "Address", "Frame")?;
        self.framed(out, thread, &mut |out, frames| {
            frames.iter().try_for_each(|frame| self.row(out, frame))
        })
    }

    /// Has `rows` write the frames, and adds the remarks on recursion and on the stack's end.
    #[doc(hidden)]
    pub fn framed(
        &self,
        out: &mut dyn Write,
        thread: &Thread<'_>,
        rows: &mut dyn FnMut(&mut dyn Write, &[Frame]) -> fmt::Result,
    ) -> fmt::Result {
        let (mut plain, mut rest) = (0, &*thread.frames);
        for fold::Run { frames, repeats } in fold::runs(&thread.frames) {
            plain += frames.len();
            if repeats > 0 || plain == rest.len() {
                rows(out, rest.get(..plain).unwrap_or_default())?;
                rest = rest
                    .get(core::mem::take(&mut plain) + repeats * frames.len()..)
                    .unwrap_or_default();
            }
            match (frames.len(), repeats) {
                (_, 0) => {}
                (1, _) => {
                    self.remark(out, format_args!("the frame above repeats {repeats} more times"))?
                }
                (length, _) => self.remark(
                    out,
                    format_args!("the {length} frames above repeat {repeats} more times"),
                )?,
            }
        }
        if thread.end != End::Root {
            self.remark(out, format_args!("the stack ends early: {}", thread.end.description()))?;
        }
        self.explanation(out, &thread.end_explanation)?;
        writeln!(out)
    }

    /// How each row was found, which the rows themselves have no column for.
    pub(super) fn methods(&self, out: &mut dyn Write, thread: &Thread<'_>) -> fmt::Result {
        let rows = fold::runs(&thread.frames).flat_map(|run| run.frames);
        let mut methods = rows.map(|frame| frame.method).peekable();
        let mut before = "Found by: ";
        while let Some(method) = methods.next() {
            write!(out, "{before}{}", method.name())?;
            let more = core::iter::from_fn(|| methods.next_if_eq(&method)).count();
            if more > 0 {
                write!(out, " x{}", more + 1)?;
            }
            before = ", ";
        }
        if thread.frames.is_empty() { Ok(()) } else { writeln!(out) }
    }

    /// Writes how many frames are left out before this one, if any are.
    #[doc(hidden)]
    pub fn gap(&self, out: &mut dyn Write, frame: &Frame) -> fmt::Result {
        match frame.omitted {
            0 => Ok(()),
            1 => self.remark(out, format_args!("1 frame omitted")),
            count => self.remark(out, format_args!("{count} frames omitted")),
        }
    }

    fn row(&self, out: &mut dyn Write, frame: &Frame) -> fmt::Result {
        self.gap(out, frame)?;
        let digits = self.digits();
        write!(out, "{:0digits$x}{:GAP$}", frame.pc, "")?;
        match frame.frame {
            Some(address) => write!(out, "{address:0digits$x}{:GAP$}", "")?,
            None => write!(out, "{:-<digits$}{:GAP$}", "", "")?,
        }
        match self.report.module_at(frame.pc) {
            Some(module) => {
                write!(out, "{}+{:#x}", Harmless(&module.path), frame.pc - module.base)?
            }
            None => out.write_str("(no module)")?,
        }
        if frame.method == Method::Signal {
            write!(out, "  {}", self.paint(Colour::ASIDE, &"(interrupted)"))?;
        }
        if frame.guess {
            write!(out, "  {}", self.paint(Colour::CAUTION, &"(guess)"))?;
        }
        for (depth, place) in frame.symbol.iter().flat_map(|symbol| symbol.places()).enumerate() {
            if depth > 0 {
                writeln!(out)?;
                self.indent(out)?;
                write!(out, "{} ", self.paint(Colour::ASIDE, &"inlined into"))?;
                self.place(out, place)?;
            } else if place.function.is_some() || place.file.is_some() {
                out.write_str("  ")?;
                self.place(out, place)?;
            }
        }
        writeln!(out)?;
        self.explanation(out, &frame.explanation)
    }

    fn place(&self, out: &mut dyn Write, place: &Place) -> fmt::Result {
        let function = Harmless(place.function.as_deref().unwrap_or("?"));
        write!(out, "{}", self.paint(Colour::FUNCTION, &function))?;
        let Some(file) = &place.file else { return Ok(()) };
        write!(out, " at {}", self.paint(Colour::SOURCE, &Harmless(file)))?;
        place.line.map_or(Ok(()), |line| write!(out, ":{line}"))
    }

    fn explanation(&self, out: &mut dyn Write, lines: &[String]) -> fmt::Result {
        lines.iter().try_for_each(|line| {
            self.indent(out)?;
            writeln!(out, "{}", self.paint(Colour::ASIDE, &format_args!("why: {}", Harmless(line))))
        })
    }

    fn remark(&self, out: &mut dyn Write, words: fmt::Arguments<'_>) -> fmt::Result {
        writeln!(out, "{}", self.paint(Colour::CAUTION, &format_args!("... {words}")))
    }

    /// Moves to just inside the Module column.
    fn indent(&self, out: &mut dyn Write) -> fmt::Result {
        write!(out, "{:1$}", "", 2 * (self.digits() + GAP) + 2)
    }
}
