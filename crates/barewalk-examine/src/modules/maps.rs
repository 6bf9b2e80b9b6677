//! The lines of `/proc/PID/maps`.

use core::ops::Range;

/// The path that the kernel's own module has in a report.
pub const VDSO: &str = "[vdso]";
const DELETED: &[u8] = b" (deleted)";

/// One mapping.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct MapsEntry<'a> {
    /// What it covers.
    pub addresses: Range<u64>,
    /// As in `r-xp`; empty where unknown.
    pub permissions: &'a [u8],
    /// Where in its file it begins.
    pub file_offset: u64,
    /// Empty for anonymous memory.
    pub path: &'a [u8],
}

impl<'a> MapsEntry<'a> {
    /// `None` for a line that makes no sense.
    pub fn parse(line: &'a [u8]) -> Option<Self> {
        let mut columns = line.splitn(6, |&byte| byte == b' ');
        let hex = |text| u64::from_str_radix(text, 16).ok();
        let (start, end) = str::from_utf8(columns.next()?).ok()?.split_once('-')?;
        Some(Self {
            addresses: hex(start)?..hex(end)?,
            permissions: columns.next()?,
            file_offset: hex(str::from_utf8(columns.next()?).ok()?)?,
            path: columns.nth(2).unwrap_or_default().trim_ascii_start(),
        })
    }

    /// The entries of a whole file.
    pub fn all_in(text: &'a [u8]) -> impl Iterator<Item = Self> {
        text.split(|&byte| byte == b'\n').filter_map(Self::parse)
    }

    /// Whether it is known to be executable.
    pub fn is_code(&self) -> bool {
        self.permissions.get(2) == Some(&b'x')
    }

    /// Whether every access to it faults.
    pub fn is_guard(&self) -> bool {
        self.permissions.starts_with(b"---")
    }

    /// Whether reading it may have effects.
    pub fn is_device(&self) -> bool {
        let name = self.path.strip_prefix(b"/dev/");
        name.is_some_and(|name| !name.starts_with(b"shm/") && !name.starts_with(b"zero"))
    }

    /// Whether its path no longer leads to its file.
    pub fn is_deleted(&self) -> bool {
        self.path.ends_with(DELETED)
    }
}

/// A path from `/proc` as it was before the file was removed.
pub fn without_deleted(path: &[u8]) -> &[u8] {
    path.strip_suffix(DELETED).unwrap_or(path)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_path_keeps_its_spaces_and_bytes() {
        let line = b"00400000-00452000 r-xp 00001000 08:02 173521      /a b/\xff (deleted)";
        let entry = MapsEntry::parse(line).unwrap();
        assert_eq!((entry.addresses.clone(), entry.file_offset), (0x40_0000..0x45_2000, 0x1000));
        assert!(entry.is_code() && entry.is_deleted());
        assert_eq!(without_deleted(entry.path), b"/a b/\xff");
        let paths =
            MapsEntry::all_in(b"nonsense\n1000-2000 rw-p 00000000 00:00 0\n").map(|it| it.path);
        assert!(paths.eq([b""]));
    }
}
