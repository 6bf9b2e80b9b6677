//! The calls that move the rest of a transfer that was cut short.

use std::os::unix::fs::{FileTypeExt, MetadataExt};

use barewalk_unwind::{Arch, Memory};

use super::blocking::{Call, Name};
use super::read;
use crate::sys::linux::{Tid, proc, socket};

/// `/dev/zero` and `/dev/urandom`, which fill any buffer unless a signal is pending.
const MEMORY_DEVICES: u32 = 1;
/// No call moves more than this.
const MAX_BYTES: u64 = 0x7fff_f000;
const MAX_VECTORS: u64 = 1024;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Direction {
    Write,
    Receive,
    ReadDevice,
    GetRandom,
}

#[derive(Clone, Copy)]
pub(super) enum Buffers {
    /// An address and a length.
    One(u64, u64),
    /// An array of `iovec`, and their number.
    Vectors(u64, u64),
    /// A `msghdr`.
    Message(u64),
}

pub(super) struct Transfer {
    pub(super) direction: Direction,
    pub(super) descriptor: i32,
    pub(super) buffers: Buffers,
    pub(super) flags: i32,
}

/// A transfer that may be gone on with.
pub(super) struct Remainder {
    name: Name,
    descriptor: u64,
    flags: u64,
    /// Each buffer's address and length.
    buffers: Vec<(u64, u64)>,
    pub(super) done: u64,
}

impl Transfer {
    /// `None` where a short result is the call's own, as for a datagram or a full disk.
    pub(super) fn remainder(
        &self,
        tid: Tid,
        arch: Arch,
        memory: &dyn Memory,
        done: u64,
    ) -> Option<Remainder> {
        const ONE_CALL_ONLY: i32 = libc::MSG_OOB
            | libc::MSG_PEEK
            | libc::MSG_DONTWAIT
            | libc::MSG_FASTOPEN
            | libc::MSG_ZEROCOPY;
        let buffers = self.buffers(arch, memory)?;
        buffers
            .iter()
            .try_fold(0, |sum: u64, buffer| sum.checked_add(buffer.1))
            .filter(|&sum| done < sum)?;
        let file = || proc::open_file(tid, self.descriptor);
        let (name, flags) = match self.direction {
            Direction::GetRandom => (Name::GetRandom, self.flags),
            _ if self.flags & ONE_CALL_ONLY != 0 => return None,
            // The whole call would have returned its count, and raised no signal.
            Direction::Write if socket::is(&file()?) => {
                (Name::SendTo, self.flags | libc::MSG_NOSIGNAL)
            }
            Direction::Write
                if file()?.file_type().is_fifo() || file()?.file_type().is_char_device() =>
            {
                (Name::Write, 0)
            }
            Direction::Receive if socket::is_stream(tid, self.descriptor) => {
                (Name::ReceiveFrom, self.flags)
            }
            Direction::ReadDevice
                if file().is_some_and(|it| {
                    it.file_type().is_char_device()
                        && matches!(
                            (libc::major(it.rdev()), libc::minor(it.rdev())),
                            (MEMORY_DEVICES, 5 | 8 | 9)
                        )
                }) =>
            {
                (Name::Read, 0)
            }
            _ => return None,
        };
        Some(Remainder {
            name,
            descriptor: self.descriptor as u64,
            flags: flags as u32 as u64,
            buffers,
            done,
        })
    }

    fn buffers(&self, arch: Arch, memory: &dyn Memory) -> Option<Vec<(u64, u64)>> {
        let bytes = arch.word_bytes();
        let word = |at: u64, index: u64| read(memory, at.wrapping_add(index * bytes), bytes);
        let (vectors, count) = match self.buffers {
            Buffers::One(address, length) => return Some(vec![(address, length)]),
            Buffers::Vectors(vectors, count) => (vectors, count),
            // A Unix socket ends a read at each message that brings descriptors.
            Buffers::Message(header)
                if self.direction == Direction::Receive && word(header, 5)? != 0 =>
            {
                return None;
            }
            Buffers::Message(header) => (word(header, 2)?, word(header, 3)?),
        };
        let vector = |index| Some((word(vectors, 2 * index)?, word(vectors, 2 * index + 1)?));
        (0..count.min(MAX_VECTORS)).map(vector).collect()
    }
}

impl Remainder {
    /// The call for the rest of the buffer that has been reached. `None` once all are done.
    pub(super) fn next_call(&self, arch: Arch) -> Option<Call> {
        let mut skipped = self.done;
        let (address, length) = self.buffers.iter().find_map(|&(address, length)| {
            let rest =
                (skipped < length).then(|| (address.wrapping_add(skipped), length - skipped));
            skipped = skipped.saturating_sub(length);
            rest
        })?;
        let length =
            Some(length.min(MAX_BYTES.saturating_sub(self.done))).filter(|&bytes| bytes > 0)?;
        let arguments = match self.name {
            Name::GetRandom => [address, length, self.flags, 0, 0, 0],
            _ => [self.descriptor, address, length, self.flags, 0, 0],
        };
        Some(Call { arch, number: self.name.number(arch)?, arguments })
    }

    /// The whole call's result, once a part has failed. A socket tells of a broken connection only
    /// once, so that error must reach the program now.
    pub(super) fn result_after(&self, error: i64) -> i64 {
        let is_socket = matches!(self.name, Name::SendTo | Name::ReceiveFrom);
        let is_told_once =
            [libc::ECONNRESET, libc::ETIMEDOUT].map(|code| -i64::from(code)).contains(&error);
        if is_socket && is_told_once { error } else { self.done as i64 }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_parts_cover_each_byte_once_wherever_they_are_cut() {
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..500 {
            let buffers =
                Vec::from_iter((0..random.u64(1..6)).map(|index| (index << 8, random.u64(0..9))));
            let wanted =
                Vec::from_iter(buffers.iter().flat_map(|&(start, length)| start..start + length));
            let mut rest =
                Remainder { name: Name::Write, descriptor: 1, flags: 0, buffers, done: 0 };
            let mut moved = Vec::new();
            while let Some(Call { arguments: [_, address, length, ..], .. }) =
                rest.next_call(Arch::X86)
            {
                let count = random.u64(1..=length);
                moved.extend(address..address + count);
                rest.done += count;
            }
            assert_eq!(moved, wanted);
        }
    }
}
