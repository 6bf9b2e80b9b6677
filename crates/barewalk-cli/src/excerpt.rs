//! A few lines of source at a crash.

use std::io::{BufRead, BufReader, Read};

use barewalk_files::file::{local_path, open_regular};
use barewalk_report::{Harmless, Report, grouping::blamed};

const CONTEXT_LINES: u32 = 2;
const MAX_SHOWN_LETTERS: usize = 200;
const MAX_SOURCE_BYTES: u64 = 256 << 20;

/// With a title, for the end of a report in rows.
pub(crate) fn at_crash(report: &Report<'_>, coloured: bool) -> Option<String> {
    let (_, place) = blamed(report).filter(|_| report.crash.is_some())?;
    let (doubt, lines) = read(report, coloured)?;
    Some(format!("\nSource at {}:{}{doubt}\n{lines}", Harmless(place.file.as_ref()?), place.line?))
}

/// Without one.
pub(crate) fn lines(report: &Report<'_>, coloured: bool) -> Option<String> {
    let (doubt, lines) = read(report, coloured)?;
    Some(if doubt.is_empty() { lines } else { format!("{lines}{doubt}\n") })
}

/// The source around the innermost line of the program's own, where that file is present, and any
/// reason to doubt it.
fn read(report: &Report<'_>, coloured: bool) -> Option<(&'static str, String)> {
    let (frame, place) = blamed(report)?;
    let module = report.module_at(frame.pc)?;
    let (name, line) = (place.file.as_ref()?, place.line?);
    let file = open_regular(&local_path(name)?).ok()?;
    let built = local_path(&module.path).and_then(|path| path.metadata().ok()?.modified().ok());
    let is_newer = built.is_some() && file.metadata().and_then(|file| file.modified()).ok() > built;
    let doubt = if is_newer { " (the file is newer than the program)" } else { "" };

    let mut text = String::new();
    let (first, last) = (line.saturating_sub(CONTEXT_LINES), line.saturating_add(CONTEXT_LINES));
    let lines = BufReader::new(file.take(MAX_SOURCE_BYTES)).split(b'\n').map_while(Result::ok);
    let width = last.to_string().len();
    let mut has_line = false;
    for (number, bytes) in (1..=last).zip(lines).filter(|(number, _)| *number >= first) {
        let code = String::from_utf8_lossy(&bytes).replace('\t', "    ");
        let code: String =
            code.trim_matches('\u{feff}').trim_end().chars().take(MAX_SHOWN_LETTERS).collect();
        let mark = if number == line { '>' } else { ' ' };
        let row = format!("{mark} {number:width$} | {}", Harmless(code));
        let (bold, plain) =
            if coloured && number == line { ("\x1b[1m", "\x1b[0m") } else { ("", "") };
        text.extend([bold, row.trim_end(), plain, "\n"]);
        has_line |= number == line;
    }
    has_line.then_some((doubt, text))
}
