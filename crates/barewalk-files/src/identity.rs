//! What a file is, and whether it belongs to a module.
#![allow(missing_docs, reason = "public only for barewalk's other crates")]

use std::fmt;

use barewalk_report::{Module, Os};
use barewalk_unwind::{CodeId, DebugId};

use crate::{file::base_name, layout::stem};

/// The granule to which the sizes of mapped modules are known.
const PAGE_BYTES: u64 = 4096;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Format {
    Elf,
    Pe,
    Pdb,
    Breakpad,
}

/// What a file says of itself. Identifiers are spelled as symbol servers spell them.
#[derive(Clone, Debug)]
pub struct Identity {
    pub format: Format,
    pub code_id: Option<String>,
    pub debug_id: Option<String>,
    /// The debug id that Breakpad gives an ELF module whose build id it cannot read.
    pub(crate) text_hash: Option<String>,
    pub(crate) file_name: Option<String>,
    /// The name that a DLL was linked with.
    pub(crate) own_name: Option<String>,
    /// The size in memory. MinGW's debug sections count in a PE file's size; here they do not.
    pub stripped_size: u64,
    /// Whether the file holds the module's machine code.
    pub has_code: bool,
}

impl Identity {
    pub(crate) fn new(format: Format) -> Self {
        Self {
            format,
            code_id: None,
            debug_id: None,
            text_hash: None,
            file_name: None,
            own_name: None,
            stripped_size: 0,
            has_code: false,
        }
    }
}

/// Whether a file is a module's.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Verdict {
    Same,
    Different,
    /// The identities settle nothing, so it takes other evidence.
    Unknown,
}

/// A module whose files are sought, wherever it was loaded.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Wanted {
    pub os: Os,
    /// This and the next three are safe as parts of a path.
    pub name: Option<String>,
    pub debug_name: Option<String>,
    pub code_id: Option<String>,
    pub debug_id: Option<String>,
    pub size: u64,
}

impl Wanted {
    pub fn of(module: &Module<'_>, os: Os) -> Self {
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
    pub fn is_weak(&self) -> bool {
        let has_no_timestamp = |id: &String| self.os == Os::Windows && id.starts_with("00000000");
        self.debug_id.is_none() && self.code_id.as_ref().is_none_or(has_no_timestamp)
    }

    pub fn verdict(&self, file: &Identity) -> Verdict {
        let same = |one: &Option<String>, other: &Option<String>| {
            Some(one.as_ref()?.eq_ignore_ascii_case(other.as_ref()?))
        };
        let (code, debug) =
            (same(&self.code_id, &file.code_id), same(&self.debug_id, &file.debug_id));
        let is_same = match (file.format, self.os == Os::Windows) {
            (Format::Elf, false) if self.is_weak() => None,
            (Format::Elf, false) => Some(
                code.or(debug) == Some(true)
                    || same(&self.debug_id, &file.text_hash) == Some(true)
                        && file.code_id.is_none(),
            ),
            (Format::Pe, true) => debug.or_else(|| match code? || self.is_stripped_from(file) {
                true => self.has_name_of(file),
                false => Some(false),
            }),
            (Format::Pdb, true) => debug,
            (Format::Breakpad, _) => debug.or(code),
            _ => Some(false),
        };
        match is_same {
            Some(true) => Verdict::Same,
            Some(false) => Verdict::Different,
            None => Verdict::Unknown,
        }
    }

    /// Whether a file of any name is worth opening.
    pub fn may_be(&self, file: &Identity) -> bool {
        match self.verdict(file) {
            Verdict::Unknown => file.format == Format::Pe && self.code_id.is_some(),
            verdict => verdict == Verdict::Same,
        }
    }

    /// Says why `file` is not proved to be this module's.
    pub fn check(&self, file: &Identity) -> Result<(), String> {
        if self.verdict(file) == Verdict::Same { Ok(()) } else { Err(self.mismatch(file)) }
    }

    /// The DLLs of one build often share a timestamp, and small ones share a size. `None` for a
    /// file that has another name now, and does not tell its first one.
    fn has_name_of(&self, file: &Identity) -> Option<bool> {
        let own = self.name.as_deref().map(stem)?;
        // A debug file may have a second extension.
        let is_own = |name: &String| {
            [name, stem(name), stem(stem(name))].iter().any(|name| name.eq_ignore_ascii_case(own))
        };
        let is_named = file.file_name.iter().chain(&file.own_name).any(is_own);
        (is_named || file.own_name.is_some()).then_some(is_named)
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

    /// Whether an executable's size in memory is the module's, where the verdict is unknown.
    pub fn has_size_of(&self, file: &Identity) -> bool {
        match file.format {
            // It is part of the code id.
            Format::Pe => self.code_id.is_some(),
            Format::Elf => {
                self.size.div_ceil(PAGE_BYTES) == file.stripped_size.div_ceil(PAGE_BYTES)
            }
            Format::Pdb | Format::Breakpad => false,
        }
    }

    /// Why `file` is not this module's.
    pub fn mismatch(&self, file: &Identity) -> String {
        let by_debug_id = matches!(file.format, Format::Pdb | Format::Breakpad)
            || (file.format == Format::Pe && file.debug_id.is_some() && self.debug_id.is_some());
        let ids = if by_debug_id {
            [&file.debug_id, &self.debug_id]
        } else {
            [&file.code_id, &self.code_id]
        };
        let [found, wanted] = ids.map(|id| id.as_deref().unwrap_or("none"));
        let name = self.name.as_deref().unwrap_or("the module");
        if let Some(own) = file.own_name.as_ref().filter(|_| found.eq_ignore_ascii_case(wanted)) {
            return format!("it is {own}, and only shares its timestamp and size with {name}");
        }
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
