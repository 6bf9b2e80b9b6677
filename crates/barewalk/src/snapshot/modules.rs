//! A loaded module's identity, from its mapped headers.

use std::borrow::Cow;
use std::fmt::Display;

use barewalk_report::Module;
use barewalk_unwind::{Image, Memory};

use crate::sys::Arena;

/// In a CodeView record the PDB's path follows the signature, the GUID and the age.
const PDB_PATH_OFFSET: u64 = 24;
const MAX_PDB_PATH_BYTES: u64 = 1024;

/// `None` if no module's header is at `base`.
pub(super) fn describe<'a>(
    arena: &'a Arena,
    memory: &dyn Memory,
    base: u64,
    path: &'a str,
) -> Option<Module<'a>> {
    let image = Image::at(memory, base)?;
    let spell = |id: &dyn Display| Cow::from(arena.text(id));
    let debug_file = image.codeview(memory).and_then(|record| {
        let start = record.start + PDB_PATH_OFFSET;
        let length = record.end.checked_sub(start)?.min(MAX_PDB_PATH_BYTES);
        let bytes = arena.filled(length as usize, || 0);
        memory.read(start, bytes);
        let path = bytes.split(|&byte| byte == 0).next().filter(|path| !path.is_empty())?;
        Some(arena.lossy(path).into())
    });
    Some(Module {
        path: path.into(),
        base,
        size: image.size(),
        code_id: image.code_id(memory).map(|id| spell(&id)),
        debug_id: image.debug_id(memory).map(|id| spell(&id)),
        debug_file,
        version: cfg!(windows).then(|| image.file_version(memory)).flatten(),
        _later_fields: (),
    })
}
