//! `/proc/PID/maps`, and the modules among a process's mappings.

use std::ops::Range;

use crate::snapshot::Mapping;

pub(crate) const VDSO: &str = "[vdso]";
const DELETED: &[u8] = b" (deleted)";
/// More than the segments of a module and the gaps between them.
pub(crate) const MAX_MAPPINGS_OF_MODULE: usize = 64;

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct MapsEntry<'a> {
    pub(crate) addresses: Range<u64>,
    /// As in `r-xp`; empty where unknown.
    pub(crate) permissions: &'a [u8],
    pub(crate) file_offset: u64,
    /// Empty for anonymous memory.
    pub(crate) path: &'a [u8],
}

impl MapsEntry<'_> {
    pub(crate) fn mapping(&self) -> Mapping {
        Mapping { addresses: self.addresses.clone(), executable: self.permissions.contains(&b'x') }
    }

    pub(crate) fn module_path(&self) -> String {
        let path = self.path.strip_suffix(DELETED).unwrap_or(self.path);
        String::from_utf8_lossy(path).into_owned()
    }

    pub(crate) fn is_deleted(&self) -> bool {
        self.path.ends_with(DELETED)
    }

    pub(crate) fn is_guard(&self) -> bool {
        self.permissions.starts_with(b"---")
    }

    fn may_be_code(&self) -> bool {
        self.permissions.is_empty() || self.permissions.contains(&b'x')
    }
}

/// Lines that make no sense are left out.
pub(crate) fn parse(text: &[u8]) -> impl Iterator<Item = MapsEntry<'_>> {
    text.split(|&byte| byte == b'\n').filter_map(|line| {
        let hex = |field: &str| u64::from_str_radix(field, 16).ok();
        let mut fields = line.splitn(6, |&byte| byte == b' ');
        let (start, end) = str::from_utf8(fields.next()?).ok()?.split_once('-')?;
        Some(MapsEntry {
            addresses: hex(start)?..hex(end)?,
            permissions: fields.next()?,
            file_offset: hex(str::from_utf8(fields.next()?).ok()?)?,
            path: fields.nth(2).unwrap_or_default().trim_ascii_start(),
        })
    })
}

/// Offers `load` each mapping that may begin a module; it answers with the module's size. Files
/// without code are not offered, since reading their pages could mean waiting for a device.
pub(crate) fn for_each_module(
    entries: &[MapsEntry<'_>],
    mut load: impl FnMut(&MapsEntry<'_>) -> Option<u64>,
) {
    let mut last_module = (&b""[..], 0);
    for (index, entry) in entries.iter().enumerate() {
        let is_file = entry.path.starts_with(b"/") || entry.path == VDSO.as_bytes();
        // In a small file, several segments begin in the first page.
        let continues = entry.path == last_module.0 && entry.addresses.start < last_module.1;
        let mut parts = entries[index..]
            .iter()
            .take(MAX_MAPPINGS_OF_MODULE)
            .take_while(|part| part.path == entry.path || part.path.is_empty());
        if is_file
            && entry.file_offset == 0
            && !continues
            && parts.any(MapsEntry::may_be_code)
            && let Some(size) = load(entry)
        {
            last_module = (entry.path, entry.addresses.start.saturating_add(size));
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const MAPS: &[u8] = b"\
1000-2000 r--p 00000000 fe:00 11                 /opt/my app (deleted)
2000-3000 r-xp 00000000 fe:00 11                 /opt/my app (deleted)
3000-4000 rw-p 00000000 00:00 0
nonsense
5000-9000 r--p 00000000 fe:00 12                 /usr/lib/locale/locale-archive
a000-b000 r-xp 00000000 00:00 0                  [vdso]
";

    #[test]
    fn a_module_begins_once_and_data_files_are_none() {
        let entries: Vec<_> = parse(MAPS).collect();
        assert_eq!(entries.len(), 5);
        let mut modules = Vec::new();
        for_each_module(&entries, |entry| {
            modules.push((entry.addresses.start, entry.module_path()));
            Some(0x2800)
        });
        assert_eq!(modules, [(0x1000, "/opt/my app".into()), (0xa000, "[vdso]".into())]);
    }
}
