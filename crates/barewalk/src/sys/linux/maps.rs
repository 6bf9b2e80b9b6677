//! The lines of /proc/self/maps.

use std::ops::Range;

use super::call::File;

/// The longest line: a path, and the columns before it.
const LINE_BYTES: usize = libc::PATH_MAX as usize + 256;

#[derive(Debug, PartialEq, Eq)]
pub(super) struct Mapping<'a> {
    pub(super) addresses: Range<u64>,
    pub(super) executable: bool,
    pub(super) file_offset: u64,
    pub(super) inode: u64,
    pub(super) path: &'a [u8],
}

pub(super) fn each(visit: &mut dyn FnMut(Mapping<'_>)) {
    // The first is empty once the main thread has ended, but the only one that QEMU emulates.
    _ = [c"/proc/self/maps", c"/proc/thread-self/maps"].into_iter().any(|path| {
        let Ok(file) = File::to_read(path) else { return false };
        let (mut buffer, mut kept, mut any) = ([0; LINE_BYTES], 0, false);
        while let count @ 1.. = file.read(buffer.get_mut(kept..).unwrap_or_default()) {
            let filled = (kept + count).min(LINE_BYTES);
            let mut lines = buffer[..filled].split(|&byte| byte == b'\n');
            kept = lines.next_back().map_or(0, <[u8]>::len) % LINE_BYTES;
            lines.filter_map(parse).for_each(&mut *visit);
            buffer.copy_within(filled - kept..filled, 0);
            any = true;
        }
        any
    });
}

fn parse(line: &[u8]) -> Option<Mapping<'_>> {
    let mut columns = line.splitn(6, |&byte| byte == b' ');
    let mut column = || str::from_utf8(columns.next()?).ok();
    let hex = |text| u64::from_str_radix(text, 16).ok();
    let ((start, end), permissions) = (column()?.split_once('-')?, column()?);
    let (file_offset, _device, inode) = (hex(column()?)?, column()?, column()?.parse().ok()?);
    Some(Mapping {
        addresses: hex(start)?..hex(end)?,
        executable: permissions.as_bytes().get(2) == Some(&b'x'),
        file_offset,
        inode,
        path: without_deleted(columns.next().unwrap_or_default().trim_ascii_start()),
    })
}

pub(super) fn without_deleted(path: &[u8]) -> &[u8] {
    path.strip_suffix(b" (deleted)").unwrap_or(path)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_path_keeps_its_spaces_and_bytes() {
        let line = b"00400000-00452000 r-xp 00001000 08:02 173521      /a b/\xff (deleted)";
        let (addresses, path) = (0x40_0000..0x45_2000, &b"/a b/\xff"[..]);
        let wanted =
            Mapping { addresses, executable: true, file_offset: 0x1000, inode: 173_521, path };
        assert_eq!(parse(line), Some(wanted));
        assert_eq!(
            parse(b"1000-2000 rw-p 00000000 00:00 0").map(|found| found.path),
            Some(&b""[..])
        );
        for cut in 0..36 {
            assert_eq!(parse(&line[..cut]), None);
        }
    }
}
