//! Cores as systemd stores them. No compressed form can seek, so they are unpacked to a nameless file.

use std::{
    env,
    fs::File,
    io::{self, BufReader, Read, Seek, SeekFrom, Write},
    path::{Path, PathBuf},
};

use barewalk_files::file;
use memmap2::Mmap;

use super::zstd;
use crate::{Error, view::PAGE_BYTES};

const CHUNK_BYTES: u64 = 128 << 10;
pub(super) const MAX_UNPACKED_BYTES: u64 = 256 << 30;
/// `xz -9` needs 64 MiB.
const MAX_XZ_WINDOW_KILOBYTES: u32 = 256 << 10;

#[derive(Clone, Copy)]
pub(super) enum Packing {
    Zstd,
    Gzip,
    Xz,
    Lz4,
}

impl Packing {
    pub(super) fn of(bytes: &[u8]) -> Option<Self> {
        match bytes {
            [0x1f, 0x8b, ..] => Some(Self::Gzip),
            [0xfd, b'7', b'z', b'X', b'Z', ..] => Some(Self::Xz),
            [0x04, 0x22, 0x4d, 0x18, ..] => Some(Self::Lz4),
            _ => zstd::is_compressed(bytes).then_some(Self::Zstd),
        }
    }

    fn name(self) -> &'static str {
        ["zstd", "gzip", "xz", "lz4"][self as usize]
    }
}

/// Returns what could be unpacked, with a warning if that is not all. The file is read and not
/// mapped, since all of it would count as our memory.
pub(super) fn unpack(path: &Path, packing: Packing) -> Result<(Mmap, Option<String>), Error> {
    let folder = folder();
    let failed = |cause| Error::io(format_args!("unpack it into {}", folder.display()), &cause);
    let mut input = BufReader::new(File::open(path).map_err(failed)?);
    let mut output = Sparse { file: tempfile::tempfile_in(&folder).map_err(failed)?, length: 0 };
    let (name, outcome) = (
        packing.name(),
        match packing {
            Packing::Zstd => zstd::unpack(&mut input, &mut output),
            Packing::Gzip => output.append_all(flate2::bufread::MultiGzDecoder::new(input)),
            Packing::Xz => output.append_all(lzma_rust2::XzReader::new_mem_limit(
                input,
                true,
                MAX_XZ_WINDOW_KILOBYTES,
            )),
            Packing::Lz4 => output.append_all(lz4_flex::frame::FrameDecoder::new(input)),
        },
    );
    let warning = match outcome {
        Ok(()) => None,
        Err(Stop::Output(cause)) => return Err(failed(cause)),
        Err(Stop::Foreign) => {
            return Err(Error::BadFile("it unpacks to neither a minidump nor an ELF core; if it is a report, unpack it first".into()));
        }
        Err(Stop::TooLarge) => {
            return Err(Error::BadFile("it unpacks to more than 256 GiB; unpack it first".into()));
        }
        Err(Stop::Input(cause)) if output.length == 0 => {
            return Err(Error::BadFile(format!(
                "its {name} data is truncated or damaged: {cause}"
            )));
        }
        Err(Stop::Input(cause)) => {
            Some(format!("the {name} data is truncated or damaged: {cause}"))
        }
    };
    output.file.set_len(output.length).map_err(failed)?;
    Ok((file::map_open(&output.file).map_err(failed)?, warning))
}

/// `/tmp` is often memory, which a large core would fill.
fn folder() -> PathBuf {
    let on_disk = Path::new("/var/tmp");
    let is_free_choice = cfg!(unix) && env::var_os("TMPDIR").is_none();
    if is_free_choice && on_disk.is_dir() { on_disk.into() } else { env::temp_dir() }
}

pub(super) enum Stop {
    Input(io::Error),
    Output(io::Error),
    Foreign,
    TooLarge,
}

/// Most of a large core is zeros, which take no room as holes.
pub(super) struct Sparse {
    file: File,
    length: u64,
}

impl Sparse {
    pub(super) fn append_all(&mut self, mut input: impl Read) -> Result<(), Stop> {
        let mut chunk = Vec::new();
        loop {
            chunk.clear();
            let outcome = input.by_ref().take(CHUNK_BYTES).read_to_end(&mut chunk);
            self.append(&chunk)?;
            if outcome.map_err(Stop::Input)? == 0 {
                return Ok(());
            }
        }
    }

    pub(super) fn append(&mut self, bytes: &[u8]) -> Result<(), Stop> {
        static ZEROS: [u8; PAGE_BYTES as usize] = [0; PAGE_BYTES as usize];
        if self.length == 0 && !bytes.is_empty() && !super::is_dump(bytes) {
            return Err(Stop::Foreign);
        }
        if self.length > MAX_UNPACKED_BYTES {
            return Err(Stop::TooLarge);
        }
        if bytes.chunks(ZEROS.len()).any(|page| page != &ZEROS[..page.len()]) {
            self.file.seek(SeekFrom::Start(self.length)).map_err(Stop::Output)?;
            self.file.write_all(bytes).map_err(Stop::Output)?;
        }
        self.length += bytes.len() as u64;
        Ok(())
    }
}
