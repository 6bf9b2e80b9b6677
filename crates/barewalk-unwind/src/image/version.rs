//! The version that Explorer shows for a Windows file.

use core::fmt;

const SIGNATURE: [u8; 4] = 0xfeef_04bd_u32.to_le_bytes();

/// Four numbers, which display as `10.0.22621.1`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct FileVersion(pub [u16; 4]);

impl FileVersion {
    /// From the start of a `VS_FIXEDFILEINFO`. All zeros are no version.
    #[doc(hidden)]
    pub fn of(info: &[u8; 16]) -> Option<Self> {
        let parts = [10, 8, 14, 12].map(|at| u16::from_le_bytes([info[at], info[at + 1]]));
        (info.starts_with(&SIGNATURE) && parts != [0; 4]).then_some(Self(parts))
    }

    /// The first words of a `VS_FIXEDFILEINFO`.
    #[doc(hidden)]
    pub fn fixed_info(self) -> [u32; 4] {
        let [major, minor, build, revision] = self.0.map(u32::from);
        [u32::from_le_bytes(SIGNATURE), 0x1_0000, major << 16 | minor, build << 16 | revision]
    }

    /// Reads what it displays.
    pub fn parse(text: &str) -> Option<Self> {
        let mut parts = text.split('.');
        let mut next = || parts.next()?.parse().ok();
        Some(Self([next()?, next()?, next()?, next()?])).filter(|_| parts.next().is_none())
    }
}

impl fmt::Display for FileVersion {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let [major, minor, build, revision] = self.0;
        write!(out, "{major}.{minor}.{build}.{revision}")
    }
}
