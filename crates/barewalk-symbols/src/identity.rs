//! What a file is, and whether it belongs to a module.

use std::fmt;

use barewalk_report::{Module, Os};
use barewalk_unwind::{CodeId, DebugId};

use crate::file::base_name;

/// The granule to which the sizes of mapped modules are known.
const PAGE_BYTES: u64 = 4096;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Format {
    Elf,
    Pe,
    Pdb,
    Breakpad,
}

/// What a file says of itself. Identifiers are spelled as symbol servers spell them.
#[derive(Clone, Debug)]
pub(crate) struct Identity {
    pub(crate) format: Format,
    pub(crate) code_id: Option<String>,
    pub(crate) debug_id: Option<String>,
    /// The size in memory. MinGW's debug sections count in a PE file's size; here they do not.
    pub(crate) stripped_size: u64,
    /// Whether the file holds the module's machine code.
    pub(crate) has_code: bool,
}

/// A module to be named, wherever it was loaded.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Wanted {
    pub(crate) os: Os,
    /// This and the next three are safe as parts of a path.
    pub(crate) name: Option<String>,
    pub(crate) debug_name: Option<String>,
    pub(crate) code_id: Option<String>,
    pub(crate) debug_id: Option<String>,
    pub(crate) size: u64,
}

impl Wanted {
    pub(crate) fn of(module: &Module<'_>, os: Os) -> Self {
        let id = |id: Option<&str>| {
            let digits = id?.replace('-', "");
            let is_hex = digits.bytes().all(|digit| digit.is_ascii_hexdigit());
            (is_hex && digits.bytes().any(|digit| digit != b'0')).then_some(digits)
        };
        let mut code_id = id(module.code_id.as_deref());
        let mut debug_id = id(module.debug_id.as_deref());
        if os != Os::Windows {
            code_id = code_id.filter(|id| id.len() > 2).map(|id| id.to_ascii_lowercase());
            debug_id = debug_id.or_else(|| {
                let id = code_id.as_ref()?;
                let byte = |at| u8::from_str_radix(id.get(at..at + 2)?, 16).ok();
                let bytes: Vec<_> = (0..).step_by(2).map_while(byte).collect();
                Some(DebugId::of_build_id(&bytes).to_string())
            });
        }
        let debug_name = module.debug_file.as_deref().and_then(base_name).map(String::from);
        let name = base_name(&module.path).map(String::from);
        Self { os, name, debug_name, code_id, debug_id, size: module.size }
    }

    /// Whether only a size tells this module's files from those of another build.
    pub(crate) fn is_weak(&self) -> bool {
        let has_no_timestamp = |id: &String| self.os == Os::Windows && id.starts_with("00000000");
        self.debug_id.is_none() && self.code_id.as_ref().is_none_or(has_no_timestamp)
    }

    /// `None` where the two have no kind of identifier in common.
    pub(crate) fn agrees_with(&self, file: &Identity) -> Option<bool> {
        let same = |one: &Option<String>, other: &Option<String>| {
            Some(one.as_ref()?.eq_ignore_ascii_case(other.as_ref()?))
        };
        let (code, debug) =
            (same(&self.code_id, &file.code_id), same(&self.debug_id, &file.debug_id));
        match (file.format, self.os == Os::Windows) {
            (Format::Elf, false) => code.or(debug),
            (Format::Pe, true) => debug.or(code.map(|same| same || self.is_stripped_from(file))),
            (Format::Pdb, true) => debug,
            (Format::Breakpad, _) => debug.or(code),
            _ => Some(false),
        }
    }

    pub(crate) fn check(&self, file: &Identity) -> Result<(), String> {
        if self.agrees_with(file) == Some(true) { Ok(()) } else { Err(self.mismatch(file)) }
    }

    fn is_stripped_from(&self, file: &Identity) -> bool {
        let timestamp =
            file.code_id.as_ref().and_then(|id| u32::from_str_radix(id.get(..8)?, 16).ok());
        let stripped =
            timestamp.map(|time| CodeId::pe(time, file.stripped_size as u32).to_string());
        stripped
            .zip(self.code_id.as_ref())
            .is_some_and(|(one, other)| one.eq_ignore_ascii_case(other))
    }

    /// Whether `file` lacks an identity just as the module does, and has the module's size.
    pub(crate) fn resembles(&self, file: &Identity) -> bool {
        (self.os, file.format) == (Os::Linux, Format::Elf)
            && (&self.debug_id, &file.debug_id) == (&None, &None)
            && self.size.div_ceil(PAGE_BYTES) == file.stripped_size.div_ceil(PAGE_BYTES)
    }

    /// Why `file` is not this module's.
    pub(crate) fn mismatch(&self, file: &Identity) -> String {
        let by_debug_id = matches!(file.format, Format::Pdb | Format::Breakpad)
            || (file.format == Format::Pe && file.debug_id.is_some() && self.debug_id.is_some());
        let ids = if by_debug_id {
            [&file.debug_id, &self.debug_id]
        } else {
            [&file.code_id, &self.code_id]
        };
        let [found, wanted] = ids.map(|id| id.as_deref().unwrap_or("none"));
        let name = self.name.as_deref().unwrap_or("the module");
        format!("its identity ({found}) does not match that of {name} ({wanted})")
    }
}

impl fmt::Display for Wanted {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let name = self.name.as_deref().unwrap_or("a nameless module");
        match (&self.debug_name, &self.debug_id, &self.code_id) {
            (Some(pdb), Some(id), _) if self.os == Os::Windows => {
                write!(out, "{name} ({pdb} {id})")
            }
            (_, _, Some(id)) | (_, Some(id), _) => write!(out, "{name} ({id})"),
            _ => write!(out, "{name} (no identity)"),
        }
    }
}
