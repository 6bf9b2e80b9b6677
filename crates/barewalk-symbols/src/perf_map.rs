//! Names for generated code, from the `perf-PID.map` that runtimes write for profilers.

use std::{
    collections::BTreeMap,
    io::{BufRead, BufReader, Read},
};

use barewalk_report::Report;

/// Of a longer map, only so much is read. Later lines would overrule earlier ones, so none is used.
const MAX_MAP_BYTES: u64 = 1 << 30;
const MAX_NAME_BYTES: usize = 4096;

/// Names the frames that lie in no module. Returns false if the map is too long or unreadable.
pub fn name_generated_code(report: &mut Report<'_>, map: impl Read) -> bool {
    let frames = report.threads.iter().flat_map(|thread| thread.frames.iter());
    let outside = frames.filter(|frame| report.module_at(frame.pc).is_none());
    let mut names: BTreeMap<_, _> = outside.map(|frame| (frame.instruction(), None)).collect();
    let (mut map, mut line) = (BufReader::new(map.take(MAX_MAP_BYTES)), Vec::new());
    while !names.is_empty() {
        line.clear();
        match map.read_until(b'\n', &mut line) {
            Ok(0) if map.get_ref().limit() > 0 => break,
            Ok(0) | Err(_) => return false,
            // The runtime may be in the middle of the last line.
            Ok(_) if !line.ends_with(b"\n") => continue,
            Ok(_) => {}
        }
        let text = String::from_utf8_lossy(&line[..line.len().min(MAX_NAME_BYTES)]);
        // Memory is reused, so the latest entry for an address holds.
        if let Some((start, end, name)) = entry(&text) {
            names.range_mut(start..end).for_each(|(_, known)| *known = Some(name.to_owned()));
        }
    }
    for frame in report.threads.to_mut().iter_mut().flat_map(|thread| thread.frames.to_mut()) {
        if let Some(name @ Some(_)) = names.get(&frame.instruction()) {
            frame.symbol.get_or_insert_default().place.function.clone_from(name);
        }
    }
    true
}

/// `START SIZE NAME`
fn entry(line: &str) -> Option<(u64, u64, &str)> {
    let mut fields = line.trim().splitn(3, ' ');
    let mut number = || u64::from_str_radix(fields.next()?.trim_start_matches("0x"), 16).ok();
    let (start, size) = (number()?, number()?);
    Some((start, start.checked_add(size)?, fields.next()?))
}
