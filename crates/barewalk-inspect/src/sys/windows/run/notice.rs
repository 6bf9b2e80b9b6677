//! What a program that has installed barewalk says of its own reports.

use std::os::windows::io::AsRawHandle;
use std::ptr::NonNull;

use barewalk_report::notice;
use windows_sys::Win32::System::Memory::{
    FILE_MAP_READ, MEMORY_MAPPED_VIEW_ADDRESS, MapViewOfFile, OpenFileMappingA, UnmapViewOfFile,
};

use super::opened;

pub(super) type Notice = notice::Notice<u64>;

/// A view of the notice, which outlasts its process.
pub(super) struct NoticeView(NonNull<Notice>);

impl NoticeView {
    pub(super) fn open(pid: u32) -> Option<Self> {
        let name = notice::name(pid);
        // SAFETY: the name ends in a zero, and a view needs no handle once it is made.
        let view = unsafe {
            let mapping = opened(OpenFileMappingA(FILE_MAP_READ, 0, name.as_ptr())).ok()?;
            MapViewOfFile(mapping.as_raw_handle(), FILE_MAP_READ, 0, 0, size_of::<Notice>())
        };
        NonNull::new(view.Value.cast()).map(Self)
    }

    pub(super) fn read(&self) -> Notice {
        // SAFETY: the view is aligned and large enough, and any bits are a notice.
        unsafe { self.0.read_volatile() }
    }
}

impl Drop for NoticeView {
    fn drop(&mut self) {
        // SAFETY: the view is ours, and nothing points into it.
        unsafe { UnmapViewOfFile(MEMORY_MAPPED_VIEW_ADDRESS { Value: self.0.as_ptr().cast() }) };
    }
}
