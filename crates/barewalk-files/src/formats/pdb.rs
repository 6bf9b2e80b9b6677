//! A PDB's identity.

use std::io::Cursor;

use pdb2::PDB;

use super::Result;
use crate::{Format, Identity};

/// Where the header has the size of a page, followed by the free list's page and the page count.
const PAGE_SIZE_AT: usize = 32;

pub(super) fn identify(bytes: &[u8]) -> Result<Identity> {
    let (words, _) = bytes.get(PAGE_SIZE_AT..).unwrap_or_default().as_chunks();
    let word = |index: usize| words.get(index).map_or(u32::MAX, |word| u32::from_le_bytes(*word));
    if u64::from(word(0)) * u64::from(word(2)) > bytes.len() as u64 {
        return Err("it is cut short".into());
    }
    let mut pdb = PDB::open(Cursor::new(bytes))?;
    let information = pdb.pdb_information()?;
    // Tools that edit a PDB raise the first age. The executable has the second.
    let age = pdb.debug_information()?.age().unwrap_or(information.age);
    let debug_id = Some(format!("{:X}{age:x}", information.guid.simple()));
    Ok(Identity { debug_id, ..Identity::new(Format::Pdb) })
}
