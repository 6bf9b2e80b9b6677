//! The frames of a zstd file. Of one that is cut short, all that it holds is saved.

use std::{
    fs::File,
    io::{self, BufRead, BufReader, Read},
};

use ruzstd::decoding::{BlockDecodingStrategy, StreamingDecoder};

use super::packed::{MAX_UNPACKED_BYTES, Sparse, Stop};
use crate::bytes::Fields;

const FRAME_MAGIC: u32 = 0xfd2f_b528;
/// The last four bits are free. `pzstd` begins its files with such a frame.
const SKIPPABLE_MAGIC: u32 = 0x184d_2a50;
/// An empty last block, and room for a checksum.
const END_OF_FRAME: &[u8] = &[1, 0, 0, 0, 0, 0, 0];

pub(super) fn is_compressed(bytes: &[u8]) -> bool {
    bytes.u32_at(0).is_some_and(|magic| magic == FRAME_MAGIC || magic & !0xf == SKIPPABLE_MAGIC)
}

pub(super) fn unpack(input: &mut BufReader<File>, output: &mut Sparse) -> Result<(), Stop> {
    while !input.fill_buf().map_err(Stop::Input)?.is_empty() {
        let mut head = [0; 8];
        input.read_exact(&mut head).map_err(Stop::Input)?;
        if let (Some(magic), Some(length)) = (head.u32_at(0), head.u32_at(4))
            && magic & !0xf == SKIPPABLE_MAGIC
        {
            input.seek_relative(length.into()).map_err(Stop::Input)?;
            continue;
        }
        let mut frame = StreamingDecoder::new(Read::chain(&head[..], &mut *input))
            .map_err(|cause| Stop::Input(io::Error::other(cause.to_string())))?;
        // Zero where the writer did not know.
        if frame.decoder.content_size() > MAX_UNPACKED_BYTES {
            return Err(Stop::TooLarge);
        }
        let outcome = output.append_all(&mut frame);
        // The decoder holds back a window of output until its frame ends.
        if let Err(Stop::Input(_)) = outcome
            && frame.decoder.decode_blocks(END_OF_FRAME, BlockDecodingStrategy::All).is_ok()
        {
            output.append(&frame.decoder.collect().unwrap_or_default())?;
        }
        outcome?;
    }
    Ok(())
}
