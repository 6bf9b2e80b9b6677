use core::fmt;

use super::field;

/// What identifies a module's executable file. It displays as symbol servers spell it.
///
/// ```
/// use barewalk_unwind::CodeId;
/// assert_eq!(CodeId::pe(0x5f3a_1c2b, 0x1c000).to_string(), "5F3A1C2B1c000");
/// assert_eq!(CodeId::elf(&[0xab, 0x01]).unwrap().to_string(), "ab01");
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct CodeId(Code);

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
enum Code {
    Elf { bytes: [u8; CodeId::MAX_BUILD_ID_BYTES], length: u8 },
    Pe { timestamp: u32, size: u32 },
}

impl CodeId {
    pub(super) const MAX_BUILD_ID_BYTES: usize = 64;

    /// An ELF build id; `None` if it is empty or longer than 64 bytes.
    pub fn elf(build_id: &[u8]) -> Option<Self> {
        let mut bytes = [0; Self::MAX_BUILD_ID_BYTES];
        bytes.get_mut(..build_id.len())?.copy_from_slice(build_id);
        (!build_id.is_empty()).then_some(Self(Code::Elf { bytes, length: build_id.len() as u8 }))
    }

    /// A PE file's `TimeDateStamp` and `SizeOfImage`.
    pub const fn pe(timestamp: u32, size: u32) -> Self {
        Self(Code::Pe { timestamp, size })
    }

    /// The bytes of an ELF build id.
    pub fn build_id(&self) -> Option<&[u8]> {
        match &self.0 {
            Code::Elf { bytes, length } => bytes.get(..usize::from(*length)),
            Code::Pe { .. } => None,
        }
    }

    /// A PE file's `TimeDateStamp`.
    pub const fn timestamp(&self) -> Option<u32> {
        match self.0 {
            Code::Elf { .. } => None,
            Code::Pe { timestamp, .. } => Some(timestamp),
        }
    }
}

impl fmt::Display for CodeId {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.0 {
            Code::Pe { timestamp, size } => write!(out, "{timestamp:08X}{size:x}"),
            Code::Elf { .. } => {
                self.build_id().into_iter().flatten().try_for_each(|byte| write!(out, "{byte:02x}"))
            }
        }
    }
}

/// What identifies a module's PDB or Breakpad file. It displays as symbol servers spell it.
///
/// ```
/// use barewalk_unwind::DebugId;
/// let id = DebugId::of_build_id(&[1, 2, 3, 4, 5, 6, 7, 8, 0xab]);
/// assert_eq!(id.to_string(), "0403020106050807AB000000000000000");
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct DebugId {
    /// In the byte order of a CodeView record.
    guid: [u8; 16],
    age: u32,
}

impl DebugId {
    /// The identity in an `RSDS` CodeView record.
    pub fn of_codeview(record: &[u8]) -> Option<Self> {
        let (guid, rest) = record.strip_prefix(b"RSDS")?.split_first_chunk()?;
        Some(Self { guid: *guid, age: u32::from_le_bytes(*rest.first_chunk()?) })
    }

    /// Breakpad's form of an ELF build id: its first 16 bytes as a GUID, with age 0.
    pub fn of_build_id(build_id: &[u8]) -> Self {
        let guid = core::array::from_fn(|index| build_id.get(index).copied().unwrap_or(0));
        Self { guid, age: 0 }
    }
}

impl fmt::Display for DebugId {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let guid = &self.guid;
        write!(
            out,
            "{:08X}{:04X}{:04X}",
            field::<4>(guid, 0),
            field::<2>(guid, 4),
            field::<2>(guid, 6)
        )?;
        guid[8..].iter().try_for_each(|byte| write!(out, "{byte:02X}"))?;
        write!(out, "{:x}", self.age)
    }
}
