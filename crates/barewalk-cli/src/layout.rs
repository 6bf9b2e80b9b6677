//! The layout for reading: what matters first, then numbered frames with their functions first.

use std::fmt::{self, Write};

use barewalk_report::{
    Frame, Harmless, Method, Place, Report, Text, Thread,
    grouping::{blamed, is_library_code, is_of_system, program_name},
};

use crate::{excerpt, short_names::shortened};

/// Shorter runs of the runtime's frames are shown in full.
const MIN_FOLDED_FRAMES: usize = 2;
/// So many places go on one line.
const MAX_FOLDED_FRAMES: usize = 8;
const BOLD: &str = "1";
const FUNCTION: &str = "1;36";
const SOURCE: &str = "32";
const CAUTION: &str = "33";
const FAINT: &str = "2";

pub(crate) struct Layout<'r, 'a> {
    pub(crate) report: &'r Report<'a>,
    pub(crate) is_coloured: bool,
}

impl<'r, 'a> Layout<'r, 'a> {
    pub(crate) fn whole(&self) -> String {
        let mut out = String::new();
        self.write(&mut out).expect("a string takes any text");
        out
    }

    fn write(&self, out: &mut String) -> fmt::Result {
        let (report, text) = (self.report, self.text());
        if let Some(name) = program_name(report) {
            let title = format!("{name} {}", report.process.version.as_deref().unwrap_or_default());
            writeln!(out, "{}", self.paint(BOLD, Harmless(title.trim_end())))?;
        }
        text.heading(out)?;
        let mut cause = String::new();
        text.cause(&mut cause)?;
        let names_a_function = report.cause.as_ref().is_some_and(|cause| cause.origin.is_some());
        out.push_str(&if names_a_function { shortened(&cause).to_string() } else { cause });
        if let Some((_, place)) = blamed(report) {
            writeln!(out, "In {}", self.place(place))?;
            out.extend(excerpt::lines(report, self.is_coloured));
        }
        writeln!(out)?;
        text.stacks(out, &|out, thread| self.stack(out, thread))?;
        text.modules(out)
    }

    pub(crate) fn text(&self) -> Text<'r, 'a> {
        Text::new(self.report).coloured(self.is_coloured)
    }

    pub(crate) fn stack(&self, out: &mut dyn Write, thread: &Thread<'_>) -> fmt::Result {
        writeln!(out, "Frames, innermost first:")?;
        // Without any frame of the program's own, the runtime's are all there is to read.
        let may_fold = !thread.frames.iter().all(|frame| self.is_runtime(frame));
        self.text().framed(out, thread, &mut |out, frames| {
            let first =
                thread.frames.iter().position(|frame| std::ptr::eq(frame, &frames[0])).unwrap_or(0);
            let mut number =
                thread.frames[..first].iter().map(|frame| 1 + frame.omitted).sum::<u64>();
            let is_folded = |frame: &Frame| may_fold && self.is_runtime(frame);
            for run in frames
                .chunk_by(|one, next| is_folded(one) && is_folded(next))
                .flat_map(|run| run.chunks(MAX_FOLDED_FRAMES))
            {
                number += run[0].omitted;
                self.text().gap(out, &run[0])?;
                if run.len() >= MIN_FOLDED_FRAMES {
                    self.folded(out, number, run)
                } else {
                    self.frame(out, number, &run[0])
                }?;
                number += run.len() as u64;
            }
            Ok(())
        })
    }

    /// A frame with a mark is never folded away.
    fn is_runtime(&self, frame: &Frame) -> bool {
        let is_plain = !frame.guess
            && frame.omitted == 0
            && frame.method != Method::Signal
            && frame.explanation.is_empty();
        let is_library =
            frame.symbol.as_ref().is_some_and(|symbol| symbol.places().all(is_library_code));
        is_plain
            && (is_library
                || self.report.module_at(frame.pc).is_some_and(|it| is_of_system(self.report, it)))
    }

    /// The outermost is named, since that is the one which the program called.
    fn folded(&self, out: &mut dyn Write, number: u64, frames: &[Frame]) -> fmt::Result {
        let numbers = format!("#{number}-{}", number + frames.len() as u64 - 1);
        let outermost =
            frames.last().and_then(|frame| frame.symbol.as_ref()?.place.function.as_deref());
        let words = outermost.map_or("runtime".into(), |name| {
            format!("runtime, from {}", Harmless(shortened(name)))
        });
        let places =
            Vec::from_iter(frames.iter().map(|frame| self.report.location(frame.pc).to_string()));
        writeln!(
            out,
            "{}",
            self.paint(FAINT, format_args!("  {numbers:6} ({words})  @ {}", places.join(", ")))
        )
    }

    fn frame(&self, out: &mut dyn Write, number: u64, frame: &Frame) -> fmt::Result {
        let own = blamed(self.report).map(|(_, place)| place);
        let margin = |place: Option<&Place>| {
            if own.zip(place).is_some_and(|(own, it)| std::ptr::eq(own, it)) { '>' } else { ' ' }
        };
        let mut places = frame.symbol.iter().flat_map(|symbol| symbol.places());
        let innermost = places.next();
        write!(out, "{} {:6} ", margin(innermost), format!("#{number}"))?;
        for (is_marked, colour, mark) in [
            (frame.method == Method::Signal, FAINT, "(interrupted) "),
            (frame.guess, CAUTION, "(guess) "),
        ] {
            out.write_str(&if is_marked { self.paint(colour, mark) } else { String::new() })?;
        }
        let location = self.paint(FAINT, format_args!("@ {}", self.report.location(frame.pc)));
        writeln!(out, "{}  {location}", innermost.map_or("?".into(), |place| self.place(place)))?;
        places.try_for_each(|place| {
            writeln!(
                out,
                "{}        {} {}",
                margin(Some(place)),
                self.paint(FAINT, "inlined into"),
                self.place(place)
            )
        })?;
        frame.explanation.iter().try_for_each(|line| {
            writeln!(out, "         {}", self.paint(FAINT, format_args!("why: {}", Harmless(line))))
        })
    }

    fn place(&self, place: &Place) -> String {
        let mut text =
            self.paint(FUNCTION, Harmless(shortened(place.function.as_deref().unwrap_or("?"))));
        if let Some(file) = &place.file {
            let line = place.line.map(|line| format!(":{line}")).unwrap_or_default();
            text.extend([" at ", &self.paint(SOURCE, Harmless(file)), &line]);
        }
        text
    }

    fn paint(&self, colour: &str, text: impl fmt::Display) -> String {
        if self.is_coloured { format!("\x1b[{colour}m{text}\x1b[0m") } else { text.to_string() }
    }
}
