//! A few lines of source at a crash.

use std::io::{BufRead, BufReader, Read};

use barewalk_files::file::{local_path, open_regular};
use barewalk_report::signature::is_system_module;
use barewalk_report::{Harmless, Place, Report};

use crate::triage::plumbing;

const CONTEXT_LINES: u32 = 2;
const MAX_SHOWN_LETTERS: usize = 200;
const MAX_SOURCE_BYTES: u64 = 256 << 20;

/// The source around the innermost line of the program's own, where that file is present.
pub(crate) fn at_crash(report: &Report<'_>, coloured: bool) -> Option<String> {
    let frames = report.crashed_thread()?.frames.iter().filter(|frame| !frame.guess);
    let own =
        frames.filter_map(|frame| Some((report.module_at(frame.pc)?, frame.symbol.as_ref()?)));
    let mut own = own.filter(|(module, _)| !is_system_module(module.name(report.os)));
    let (module, place) = own.find_map(|(module, symbol)| {
        let is_own = |place: &&Place| place.line.is_some() && !plumbing::is_library_code(place);
        Some((module, symbol.places().find(is_own)?))
    })?;
    let (name, line) = (place.file.as_ref()?, place.line?);
    let file = open_regular(&local_path(name)?).ok()?;
    let built = local_path(&module.path).and_then(|path| path.metadata().ok()?.modified().ok());
    let is_newer = built.is_some() && file.metadata().and_then(|file| file.modified()).ok() > built;
    let doubt = if is_newer { " (the file is newer than the program)" } else { "" };

    let mut text = format!("\nSource at {}:{line}{doubt}\n", Harmless(name));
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
    has_line.then_some(text)
}
