//! A snapshot as the walker sees it.

use std::ops::Range;

use barewalk_unwind::{Memory, Os, Target};

use crate::snapshot::Snapshot;

pub(crate) struct View<'a>(pub(crate) &'a Snapshot<'a>);

impl Memory for View<'_> {
    fn read(&self, address: u64, into: &mut [u8]) -> usize {
        let saved = self.0.saved.iter().find_map(|saved| {
            let offset = usize::try_from(address.checked_sub(saved.start)?).ok()?;
            saved.bytes.get(offset..)?.get(..into.len())
        });
        let Some(bytes) = saved else {
            return self.0.live.as_ref().map_or(0, |live| live.read(address, into));
        };
        into.copy_from_slice(bytes);
        bytes.len()
    }
}

impl Target for View<'_> {
    fn os(&self) -> Os {
        self.0.os
    }

    fn module(&self, address: u64) -> Option<Range<u64>> {
        self.0.modules.iter().map(|module| module.addresses()).find(|at| at.contains(&address))
    }

    fn is_executable(&self, _address: u64) -> Option<bool> {
        None
    }
}
