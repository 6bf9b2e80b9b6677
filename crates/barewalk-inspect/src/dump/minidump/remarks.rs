//! What Breakpad, Crashpad and Windows add to a minidump in words.

use std::{borrow::Cow, collections::BTreeMap};

use barewalk_unwind::Arch;

use super::{Stream, Streams, address};
use crate::{
    bytes::Fields,
    snapshot::{LoadedModule, MAX_MODULES},
};

/// Crashpad itself keeps 200 for each module.
const MAX_ANNOTATIONS: usize = 4096;
const ASSERTION_TEXT_BYTES: u64 = 256;
const STRING_ANNOTATION: u16 = 1;
const UNLOADED_MODULE_BYTES: u64 = 24;

/// From Breakpad's `MDRawAssertionInfo`.
pub(super) fn assertion(streams: &Streams<'_>) -> Option<String> {
    let record = streams.get(Stream::Assertion);
    let [expression, function, file] = [0, 1, 2].map(|index| {
        let units = record.up_to(index * ASSERTION_TEXT_BYTES, ASSERTION_TEXT_BYTES).as_chunks().0;
        let units =
            units.iter().map(|&unit| u16::from_le_bytes(unit)).take_while(|&unit| unit != 0);
        String::from_utf16_lossy(&Vec::from_iter(units))
    });
    let line = record.u32_at(3 * ASSERTION_TEXT_BYTES)?;
    let mut message = String::from(match record.u32_at(3 * ASSERTION_TEXT_BYTES + 4)? {
        1 => "invalid parameter passed to a library function",
        2 => "pure virtual function called",
        _ => "assertion failed",
    });
    let place = if file.is_empty() { file } else { format!("{file}:{line}") };
    for (joint, part) in [(": ", expression), (" in ", function), (" at ", place)] {
        message.extend([joint, &part].into_iter().filter(|_| !part.is_empty()));
    }
    Some(message)
}

/// The process's and the modules' annotations in Crashpad's `MinidumpCrashpadInfo`. Those without
/// a key are numbered.
pub(super) fn annotations(streams: &Streams<'_>) -> Vec<(Cow<'static, str>, Cow<'static, str>)> {
    let info = streams.get(Stream::Crashpad);
    let list = |record: &[u8], at, bytes: u64| {
        let list = streams.located(record, at);
        list.up_to(4, list.size_at(0).unwrap_or(0) * bytes).chunks_exact(bytes as usize)
    };
    let text = |record: &[u8], at| streams.utf8_string(record.size_at(at)?);
    let pair = |entry: &[u8]| Some((Some(text(entry, 0)?), text(entry, 4)?));
    let modules = list(info, 44, 12).take(MAX_MODULES).map(|link| streams.located(link, 4));
    let of_modules = modules.flat_map(|module| {
        let keyless = list(module, 4, 4).map(|entry| Some((None, text(entry, 0)?)));
        let typed = list(module, 20, 12).map(|entry| {
            entry.u16_at(4).filter(|&kind| kind == STRING_ANNOTATION)?;
            Some((Some(text(entry, 0)?), text(entry, 8)?))
        });
        list(module, 12, 8).map(pair).chain(typed).chain(keyless)
    });
    let mut all = list(info, 36, 8).map(pair).chain(of_modules);
    let (mut notes, mut numbers) = (BTreeMap::new(), 1..);
    for (key, value) in all.by_ref().take(MAX_ANNOTATIONS).flatten() {
        let key = key.unwrap_or_else(|| format!("annotation {}", numbers.next().unwrap_or(0)));
        notes.entry(key).or_insert(value);
    }
    streams.is_damaged.update(|before| before || all.next().is_some());
    notes.into_iter().map(|(key, value)| (key.into(), value.into())).collect()
}

/// The modules that the process had unloaded.
pub(super) fn unloaded_modules(streams: &Streams<'_>, arch: Arch) -> Vec<LoadedModule> {
    let list = streams.get(Stream::UnloadedModules);
    let [header_bytes, record_bytes, count] = [0, 4, 8].map(|at| list.size_at(at).unwrap_or(0));
    let record_bytes = record_bytes.max(UNLOADED_MODULE_BYTES);
    let records =
        list.up_to(header_bytes, count * record_bytes).chunks_exact(record_bytes as usize);
    let module = |record: &[u8]| {
        Some(LoadedModule {
            path: streams.string(record.size_at(20)?)?,
            base: address(record, 0, arch)?,
            size: record.size_at(8)?,
            ..LoadedModule::default()
        })
    };
    records.take(MAX_MODULES).filter_map(module).collect()
}
