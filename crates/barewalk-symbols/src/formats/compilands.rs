//! Whether a PDB's records for one object file are sound.
//!
//! A PDB has no checksum. Where a compiland's records break off, the reader would take its code for
//! the nearest public function's, and give that function's last line.

use std::{collections::HashMap, io::Cursor, ops::Range};

use memmap2::Mmap;
use pdb_addr2line::pdb::{AddressMap, DebugInformation, FallibleIterator, PDB, Rva};

use super::Result;

pub(super) struct Compilands {
    pdb: PDB<'static, Cursor<Mmap>>,
    information: DebugInformation<'static>,
    addresses: AddressMap<'static>,
    /// Each piece's section, its offsets there and its compiland. Ascending.
    pieces: Vec<(u16, Range<u32>, usize)>,
    checked: HashMap<usize, bool>,
}

impl Compilands {
    pub(super) fn of(bytes: Mmap) -> Result<Self> {
        let mut pdb = PDB::open(Cursor::new(bytes))?;
        let (information, addresses) = (pdb.debug_information()?, pdb.address_map()?);
        let pieces = information.section_contributions()?.map(|piece| {
            let start = piece.offset.offset;
            Ok((piece.offset.section, start..start.saturating_add(piece.size), piece.module))
        });
        let mut pieces: Vec<_> = pieces.filter(|piece| Ok(!piece.1.is_empty())).collect()?;
        pieces.sort_unstable_by_key(|(section, offsets, _)| (*section, offsets.start));
        Ok(Self { pdb, information, addresses, pieces, checked: HashMap::new() })
    }

    pub(super) fn is_damaged_at(&mut self, offset: u32) -> bool {
        let Some(at) = Rva(offset).to_internal_offset(&self.addresses) else { return false };
        let after = self.pieces.partition_point(|(section, offsets, _)| {
            (*section, offsets.start) <= (at.section, at.offset)
        });
        let Some(&(_, _, index)) = self.pieces[..after].last() else { return false };
        if !self.checked.contains_key(&index) {
            let is_damaged = self.check(index).is_err();
            self.checked.insert(index, is_damaged);
        }
        self.checked[&index]
    }

    fn check(&mut self, index: usize) -> Result<()> {
        let module = self.information.modules()?.nth(index)?.ok_or("no such compiland")?;
        // A public PDB leaves these records out.
        let Some(records) = self.pdb.module_info(&module)? else { return Ok(()) };
        records.symbols()?.count()?;
        // Zeros within a table break no frame, but no compiler writes such entries.
        let is_blank = records.inlinees()?.any(|inlinee| Ok(inlinee.index().0 == 0))?
            || records.line_program()?.lines().any(|line| {
                Ok(line.line_start == 0
                    && line.length == Some(0)
                    && line.kind == pdb_addr2line::pdb::LineInfoKind::Expression)
            })?;
        if is_blank { Err("a table has a hole".into()) } else { Ok(()) }
    }
}
