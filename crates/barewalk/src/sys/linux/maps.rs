//! The lines of /proc/self/maps.

use barewalk_examine::modules::MapsEntry;

use super::call::File;

/// The longest line: a path, and the columns before it.
const LINE_BYTES: usize = libc::PATH_MAX as usize + 256;

pub(super) fn each(visit: &mut dyn FnMut(&MapsEntry<'_>)) {
    // The first is empty once the main thread has ended, but the only one that QEMU emulates.
    _ = [c"/proc/self/maps", c"/proc/thread-self/maps"].into_iter().any(|path| {
        let Ok(file) = File::to_read(path) else { return false };
        let (mut buffer, mut kept, mut any) = ([0; LINE_BYTES], 0, false);
        while let count @ 1.. = file.read(buffer.get_mut(kept..).unwrap_or_default()) {
            let filled = (kept + count).min(LINE_BYTES);
            let mut lines = buffer[..filled].split(|&byte| byte == b'\n');
            kept = lines.next_back().map_or(0, <[u8]>::len) % LINE_BYTES;
            lines.filter_map(MapsEntry::parse).for_each(|entry| visit(&entry));
            buffer.copy_within(filled - kept..filled, 0);
            any = true;
        }
        any
    });
}
