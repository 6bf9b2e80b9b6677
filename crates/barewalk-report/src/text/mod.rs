//! The text report. Every line can be recognized alone, so it reads back from mail and logs.

mod check;
mod closing;
pub mod fold;
mod stack;

use core::fmt::{self, Display, Write};

use crate::{Harmless, Os, Report, Thread, fault};

/// Writes a stack's rows.
type Rows<'a> = &'a dyn Fn(&mut dyn Write, &Thread<'_>) -> fmt::Result;

/// A report as text. It displays whole; a handler can instead write [`Text::heading`], [`Text::cause`],
/// [`Text::stack`] for each thread, then [`Text::modules`], each as soon as its facts are known.
#[derive(Clone, Copy, Debug)]
pub struct Text<'r, 'a> {
    report: &'r Report<'a>,
    coloured: bool,
}

/// The parameters of a terminal's "select graphic rendition" sequence.
#[derive(Clone, Copy)]
struct Colour(&'static str);

impl Colour {
    const FAULT: Self = Self("1;31");
    const TITLE: Self = Self("1");
    const FUNCTION: Self = Self("1;36");
    const SOURCE: Self = Self("32");
    const CAUTION: Self = Self("33");
    const ASIDE: Self = Self("2");
}

impl<'r, 'a> Text<'r, 'a> {
    /// Plain text, with names for the frames that have them.
    pub const fn new(report: &'r Report<'a>) -> Self {
        Self { report, coloured: false }
    }

    /// Turns a terminal's colours on or off.
    pub const fn coloured(self, coloured: bool) -> Self {
        Self { coloured, ..self }
    }

    /// Writes what the fault was. It needs only the report's `os` and `crash`.
    #[doc(hidden)]
    pub fn heading(&self, out: &mut dyn Write) -> fmt::Result {
        let Some(crash) = &self.report.crash else { return Ok(()) };
        let os = self.report.os;
        let line = fmt::from_fn(|out| {
            match (os, crash.meaning(os)) {
                (Os::Windows, meaning) => {
                    let words = meaning.map_or("unknown exception", |known| known.description);
                    write!(out, "Exception code: [{:08x}] {words}", crash.code)?;
                }
                (_, Some(known)) => {
                    write!(out, "Signal: {} [{}] {}", known.name, crash.code, known.description)?;
                }
                (_, None) => write!(out, "Signal: [{}] unknown signal", crash.code)?,
            }
            if let Some(cause) = crash.cause(os) {
                write!(out, ": {} ({})", cause.description, cause.name)?;
            } else if let Some(subcode) = crash.subcode
                && fault::causes(os, crash.code).next().is_some()
            {
                write!(out, " (subcode {subcode})")?;
            }
            crash.fault_address.map_or(Ok(()), |address| write!(out, " at {address:#x}"))
        });
        writeln!(out, "{}", self.paint(Colour::FAULT, &line))?;
        self.message(out)
    }

    /// Writes the heading's last part, for a message that was found after the rest was written.
    #[doc(hidden)]
    pub fn message(&self, out: &mut dyn Write) -> fmt::Result {
        let message = self.report.crash.iter().flat_map(|crash| &crash.message);
        message
            .flat_map(|message| message.split('\n'))
            .try_for_each(|line| writeln!(out, "Message: {}", Harmless(line)))
    }

    /// Writes why the report was made, if that is known.
    #[doc(hidden)]
    pub fn cause(&self, out: &mut dyn Write) -> fmt::Result {
        let sentence = self.report.cause_text();
        let sentence = Harmless(&sentence as &dyn Display);
        self.report
            .cause
            .iter()
            .try_for_each(|_| writeln!(out, "Cause: {}", self.paint(Colour::TITLE, &sentence)))
    }

    /// Writes every stack, the crashed thread's first.
    #[doc(hidden)]
    pub fn stacks(&self, out: &mut dyn Write, rows: Rows<'_>) -> fmt::Result {
        let threads = &*self.report.threads;
        self.report.crashed_thread().map_or(Ok(()), |thread| rows(out, thread))?;
        for (index, thread) in threads.iter().enumerate().filter(|(_, one)| !self.crashed(one)) {
            if !threads.iter().take(index).any(|earlier| self.same_stack(earlier, thread)) {
                self.introduce(out, thread, threads.get(index + 1..).unwrap_or_default())?;
                rows(out, thread)?;
            }
        }
        Ok(())
    }

    /// Writes one stack and the blank line after it. It needs the report's `modules`; `thread`
    /// need not be among its `threads` yet.
    #[doc(hidden)]
    pub fn stack(&self, out: &mut dyn Write, thread: &Thread<'_>) -> fmt::Result {
        // The crashed thread's rows follow the heading at once, and it is introduced at the end.
        if !self.crashed(thread) {
            self.introduce(out, thread, &[])?;
        }
        self.rows(out, thread)
    }

    /// Writes the modules that the report's threads name, and the closing facts about the process.
    #[doc(hidden)]
    pub fn modules(&self, out: &mut dyn Write) -> fmt::Result {
        self.named_modules(out)?;
        self.closing_facts(out)
    }

    /// Names `thread`, and those of `later` that have the same stack.
    fn introduce(
        &self,
        out: &mut dyn Write,
        thread: &Thread<'_>,
        later: &[Thread<'_>],
    ) -> fmt::Result {
        self.thread_line(out, "Thread", thread)?;
        for twin in later.iter().filter(|other| self.same_stack(thread, other)) {
            self.thread_line(out, "Same stack: thread", twin)?;
        }
        if let Some(state) = thread.state {
            write!(out, "State: {}", state.name())?;
            thread.waits_for.map_or(Ok(()), |id| {
                write!(out, ", and waits for a mutex that thread {id} holds")
            })?;
            writeln!(out)?;
        }
        self.methods(out, thread)
    }

    fn thread_line(&self, out: &mut dyn Write, label: &str, thread: &Thread<'_>) -> fmt::Result {
        write!(out, "{}", self.paint(Colour::TITLE, &format_args!("{label} {}", thread.id)))?;
        match &thread.name {
            Some(name) => writeln!(out, " \"{}\"", Harmless(name)),
            None => writeln!(out),
        }
    }

    /// A dump may give several threads one id, and then the first is meant.
    fn crashed(&self, thread: &Thread<'_>) -> bool {
        self.report.crash.as_ref().is_some_and(|crash| crash.thread == thread.id)
            && self.report.crashed_thread().is_none_or(|first| core::ptr::addr_eq(first, thread))
    }

    fn same_stack(&self, one: &Thread<'_>, other: &Thread<'_>) -> bool {
        let mut pairs = one.frames.iter().zip(other.frames.iter());
        (one.frames.len(), one.end) == (other.frames.len(), other.end)
            && (one.state, one.waits_for) == (other.state, other.waits_for)
            && pairs.all(|(one, other)| fold::alike(one, other) && one.omitted == other.omitted)
            && !self.crashed(one)
            && !self.crashed(other)
    }

    fn digits(&self) -> usize {
        self.report.arch.word_bytes() as usize * 2
    }

    fn paint(&self, colour: Colour, text: &dyn Display) -> impl Display {
        fmt::from_fn(move |out| match self.coloured {
            true => write!(out, "\x1b[{}m{text}\x1b[0m", colour.0),
            false => write!(out, "{text}"),
        })
    }
}

impl Display for Text<'_, '_> {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.heading(out)?;
        self.cause(out)?;
        self.stacks(out, &|out, thread| self.rows(out, thread))?;
        self.modules(out)
    }
}
