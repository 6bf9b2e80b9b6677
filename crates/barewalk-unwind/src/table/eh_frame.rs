//! Finds an `.eh_frame` entry in the target's memory. gimli parses slices only, and memory can
//! vanish, so each entry is copied first.

use core::ops::Range;

use gimli::{BaseAddresses, EhFrame, EhFrameHdr, EhFrameOffset, LittleEndian, UnwindSection};

use super::{Answer, cfi};
use crate::{position::Position, program::Program};

const MAX_CIE_BYTES: usize = 256;
const MAX_FDE_BYTES: usize = 32 * 1024;
/// Enough of an FDE to learn which addresses it covers.
const FDE_HEAD_BYTES: usize = 64;
/// In a CIE, after its length, its id and its version.
const AUGMENTATION_AT: usize = 9;
const MAX_SEARCHED_ENTRIES: usize = 1 << 20;

/// Room for one CIE, and one FDE behind it.
pub(crate) struct EntryBuffer {
    bytes: [u8; MAX_CIE_BYTES + MAX_FDE_BYTES],
}

impl EntryBuffer {
    pub(crate) const fn new() -> Self {
        Self { bytes: [0; MAX_CIE_BYTES + MAX_FDE_BYTES] }
    }

    /// Copies at most `limit` bytes of the FDE at `address`, and its CIE, as a section of two
    /// entries. If the FDE covers `pc`, returns that section with the parsed FDE.
    fn covering(
        &mut self,
        program: &Program,
        address: u64,
        limit: usize,
        pc: u64,
    ) -> Option<(EhFrame<cfi::Bytes<'_>>, BaseAddresses, cfi::Fde<'_>)> {
        let memory = program.memory();
        let length = (memory.u32(address)? as usize).checked_add(4)?.min(limit);
        let (cie, fde) = self.bytes.split_at_mut(MAX_CIE_BYTES);
        let fde = fde.get_mut(..length).filter(|fde| fde.len() > 8)?;
        if memory.read(address, fde) != length {
            return None;
        }
        let to_cie = u32::from_le_bytes(*fde[4..].first_chunk()?);
        let cie_address = address.wrapping_add(4).wrapping_sub(to_cie.into());
        let cie_length = (memory.u32(cie_address)? as usize).checked_add(4)?;
        if to_cie == 0 || memory.read(cie_address, cie.get_mut(..cie_length)?) != cie_length {
            return None;
        }
        drop_flag_augmentations(&mut cie[..cie_length]);
        fde[..4].copy_from_slice(&(length as u32 - 4).to_le_bytes());
        fde[4..8].copy_from_slice(&(MAX_CIE_BYTES as u32 + 4).to_le_bytes());

        let mut section = EhFrame::new(&self.bytes[..MAX_CIE_BYTES + length], LittleEndian);
        section.set_address_size(program.arch.word_bytes() as u8);
        section.set_vendor(program.cpu.formats.dwarf_vendor);
        let bases =
            BaseAddresses::default().set_eh_frame(address.wrapping_sub(MAX_CIE_BYTES as u64));
        let offset = EhFrameOffset(MAX_CIE_BYTES);
        let fde = section.fde_from_offset(&bases, offset, EhFrame::cie_from_offset).ok()?;
        fde.contains(pc).then_some((section, bases, fde))
    }

    fn answer(&mut self, program: &Program, address: u64, position: &Position) -> Option<Answer> {
        let pc = position.pc.in_tables(program.cpu);
        let (section, bases, fde) = self.covering(program, address, usize::MAX, pc)?;
        cfi::answer(program, &section, &bases, &fde, pc, position)
    }
}

/// gimli refuses `B`, for return addresses signed with the second key, and `G`, for a tagged
/// stack. Neither has data or changes a rule.
fn drop_flag_augmentations(cie: &mut [u8]) {
    let Some([b'z', rest @ ..]) = cie.get_mut(AUGMENTATION_AT..) else { return };
    let is_unknown = |letter: &u8| matches!(letter, b'B' | b'G');
    while let Some(at) = rest.iter().take_while(|&&letter| letter != 0).position(is_unknown) {
        // The letter's place goes to the end of the instructions.
        rest.copy_within(at + 1.., at);
        rest[rest.len() - 1] = gimli::DW_CFA_nop.0;
    }
}

/// Looks in the sorted index of `.eh_frame_hdr`.
pub(super) fn look_up(
    program: &Program,
    buffer: &mut EntryBuffer,
    header: u64,
    position: &Position,
) -> Option<Answer> {
    // Version 1; a 4-byte section pointer, a 4-byte count, pairs of 4-byte offsets from the header.
    // Linkers write this form unless the offsets do not fit, or they could make no index at all.
    let memory = program.memory();
    let mut bytes: [u8; 12] = memory.array(header)?;
    let [1, 0x1b, 0x03, 0x3b, _, _, _, _, count @ ..] = bytes else {
        // Given a count, gimli would want the whole index.
        bytes[2] = gimli::DW_EH_PE_omit.0;
        let bases = BaseAddresses::default().set_eh_frame_hdr(header);
        let parsed =
            EhFrameHdr::new(&bytes, LittleEndian).parse(&bases, program.word_bytes() as u8);
        let start = parsed.ok()?.eh_frame_ptr().direct().ok()?;
        return search(program, buffer, &(start..u64::MAX), position);
    };
    let column = |row: u64, column: u64| -> Option<u64> {
        let offset = memory.u32(header.wrapping_add(12 + 8 * row + 4 * column))? as i32;
        Some(program.arch.wrap(header.wrapping_add_signed(offset.into())))
    };
    let pc = position.pc.in_tables(program.cpu);
    let row =
        super::last_where(u32::from_le_bytes(count).into(), |row| Some(column(row, 0)? <= pc))?;
    buffer.answer(program, column(row, 1)?, position)
}

/// Looks at each entry of a section that has no index.
pub(super) fn search(
    program: &Program,
    buffer: &mut EntryBuffer,
    section: &Range<u64>,
    position: &Position,
) -> Option<Answer> {
    let mut address = section.start;
    for _ in 0..MAX_SEARCHED_ENTRIES {
        let length = program.memory().u32(address).filter(|&length| length != 0)?;
        if buffer
            .covering(program, address, FDE_HEAD_BYTES, position.pc.in_tables(program.cpu))
            .is_some()
        {
            return buffer.answer(program, address, position);
        }
        address =
            address.checked_add(4 + u64::from(length)).filter(|next| section.contains(next))?;
    }
    None
}
