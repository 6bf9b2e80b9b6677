//! `/proc/PID/maps`. The handler reads it in pieces, and must see what a whole reading does.
#![no_main]

#[path = "../../../crates/barewalk/src/sys/linux/maps.rs"]
mod handler_maps;

use std::{cell::RefCell, collections::VecDeque};

use barewalk_examine::modules::MapsEntry;

/// The handler takes a longer line in pieces.
const MAX_WHOLE_LINE_BYTES: usize = 4096;

thread_local!(static UNREAD: RefCell<VecDeque<u8>> = RefCell::default());

/// Stands in for the handler's system calls.
mod call {
    use std::{ffi::CStr, io::Read};

    pub(crate) struct File;

    impl File {
        pub(crate) fn to_read(_path: &CStr) -> Result<Self, ()> {
            Ok(Self)
        }

        /// The next byte sets the length, so that reads end anywhere in a line.
        pub(crate) fn read(&self, into: &mut [u8]) -> usize {
            super::UNREAD.with_borrow_mut(|unread| {
                let length = unread.front().map_or(0, |&byte| 1 + usize::from(byte).pow(2) / 8);
                unread.take(length as u64).read(into).unwrap()
            })
        }
    }
}

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let mut at_once = MapsEntry::all_in(input);
    let is_whole = input.split(|&byte| byte == b'\n').all(|line| line.len() < MAX_WHOLE_LINE_BYTES);
    UNREAD.set(input.to_vec().into());
    handler_maps::each(&mut |entry| {
        assert!(!is_whole || at_once.next().as_ref() == Some(entry), "{entry:x?}");
    });
});
