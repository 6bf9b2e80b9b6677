//! The export directory.

use super::Pe;
use crate::{
    binary::Layout,
    bytes::{Fields, partition_point},
};

const EXPORT_DIRECTORY: usize = 0;

#[derive(Clone, Copy)]
pub(crate) enum ExportName<'a> {
    Name(&'a [u8]),
    Ordinal(u16),
}

pub(crate) enum Export<'a> {
    /// Counted from the module's base.
    Offset(u64),
    /// The library's name may lack its `.dll`.
    Forwarded { library: &'a [u8], name: ExportName<'a> },
}

impl Pe {
    pub(crate) fn export<'a>(
        &self,
        layout: &'a Layout,
        name: ExportName<'_>,
    ) -> Option<Export<'a>> {
        let offsets = self.directory(EXPORT_DIRECTORY)?;
        let directory = layout.rest(offsets.start);
        let table = |at| directory.size_at(at).map(|offset| layout.rest(offset));
        let index = match name {
            ExportName::Ordinal(ordinal) => {
                u64::from(ordinal).checked_sub(directory.size_at(16)?)?
            }
            ExportName::Name(wanted) => {
                let (count, names) = (directory.size_at(24)?, table(32)?);
                let name = |index| names.size_at(4 * index).map(|at| layout.string_at(at));
                let found = partition_point(count, |index| name(index) < Some(wanted));
                let is_there = found < count && name(found) == Some(wanted);
                table(36)?.u16_at(2 * found).filter(|_| is_there)?.into()
            }
        };
        let is_listed = index < directory.size_at(20)?;
        let offset = table(28)?.size_at(4 * index).filter(|&offset| is_listed && offset != 0)?;
        if !offsets.contains(&offset) {
            return Some(Export::Offset(offset));
        }
        // `LIBRARY.name` or `LIBRARY.#ordinal`
        let (library, name) = str::from_utf8(layout.string_at(offset)).ok()?.rsplit_once('.')?;
        let name = match name.strip_prefix('#') {
            Some(ordinal) => ExportName::Ordinal(ordinal.parse().ok()?),
            None => ExportName::Name(name.as_bytes()),
        };
        Some(Export::Forwarded { library: library.as_bytes(), name })
    }
}
