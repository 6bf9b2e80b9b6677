//! The calls that move the rest of a transfer that was cut short.

use std::os::unix::fs::{FileTypeExt, MetadataExt};

use barewalk_unwind::{Arch, Memory};

use super::blocking::{Call, Name};
use super::read;
use crate::sys::linux::{
    Tid,
    proc::{self, Status},
    socket,
};

/// `/dev/zero` and `/dev/urandom`, which fill any buffer unless a signal is pending.
const MEMORY_DEVICES: u32 = 1;
/// No call moves more than this.
const MAX_BYTES: u64 = 0x7fff_f000;
const MAX_VECTORS: u64 = 1024;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Direction {
    Write,
    SendFile,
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
    /// Lacks only the address and the length of a part.
    call: Call,
    /// Each buffer's address and length.
    buffers: Vec<(u64, u64)>,
    pub(super) done: u64,
}

impl Transfer {
    /// `None` where a short result is the call's own, as for a datagram or a full disk.
    pub(super) fn remainder(
        &self,
        tid: Tid,
        cut: Call,
        memory: &dyn Memory,
        done: u64,
    ) -> Option<Remainder> {
        const ONE_CALL_ONLY: i32 = libc::MSG_OOB
            | libc::MSG_PEEK
            | libc::MSG_DONTWAIT
            | libc::MSG_FASTOPEN
            | libc::MSG_ZEROCOPY;
        let buffers = self.buffers(cut.arch, memory)?;
        buffers
            .iter()
            .try_fold(0, |sum: u64, buffer| sum.checked_add(buffer.1))
            .filter(|&sum| done < sum)?;
        let file = || proc::open_file(tid, self.descriptor);
        // The program's seccomp filter might kill it for a call that it never makes itself.
        let may_call =
            |name: Name| name.number(cut.arch) == Some(cut.number) || !has_own_filter(tid);
        let (name, flags) = match self.direction {
            Direction::SendFile if socket::is(&file()?) => {
                return Some(Remainder { name: Name::SendFile, call: cut, buffers, done });
            }
            Direction::GetRandom => (Name::GetRandom, self.flags),
            _ if self.flags & ONE_CALL_ONLY != 0 => return None,
            // The whole call would have returned its count, and raised no signal.
            Direction::Write if socket::is(&file()?) && may_call(Name::SendTo) => {
                (Name::SendTo, self.flags | libc::MSG_NOSIGNAL)
            }
            Direction::Write
                if file().map(|file| file.file_type()).is_some_and(|kind| {
                    kind.is_fifo() || kind.is_char_device() || kind.is_socket()
                }) =>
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
        let (descriptor, flags) = (self.descriptor as u64, u64::from(flags as u32));
        let arguments = match name {
            Name::GetRandom => [0, 0, flags, 0, 0, 0],
            _ => [descriptor, 0, 0, flags, 0, 0],
        };
        let call = Call { number: name.number(cut.arch)?, arguments, ..cut };
        may_call(name).then_some(Remainder { name, call, buffers, done })
    }

    fn buffers(&self, arch: Arch, memory: &dyn Memory) -> Option<Vec<(u64, u64)>> {
        let bytes = arch.word_bytes();
        let word = |at: u64, index: u64| read(memory, at.wrapping_add(index * bytes), bytes);
        let (vectors, count) = match self.buffers {
            Buffers::One(address, length) => return Some(vec![(address, length)]),
            Buffers::Vectors(vectors, count) => (vectors, count),
            // The rest might bring descriptors, and the kernel has forgotten the room for them.
            Buffers::Message(header)
                if self.direction == Direction::Receive && word(header, 4)? != 0 =>
            {
                return None;
            }
            Buffers::Message(header) => (word(header, 2)?, word(header, 3)?),
        };
        let vector = |index| Some((word(vectors, 2 * index)?, word(vectors, 2 * index + 1)?));
        (0..count.min(MAX_VECTORS)).map(vector).collect()
    }
}

/// A container's filter, which we have too, forbids none of these calls.
fn has_own_filter(tid: Tid) -> bool {
    let filters =
        |tid| Status::of(tid).map(|it| ["Seccomp", "Seccomp_filters"].map(|name| it.id(name)));
    filters(tid) != filters(std::process::id() as Tid)
}

impl Remainder {
    /// The call for the rest of the buffer that has been reached. `None` once all are done.
    pub(super) fn next_call(&self) -> Option<Call> {
        let mut skipped = self.done;
        let (address, length) = self.buffers.iter().find_map(|&(address, length)| {
            let rest =
                (skipped < length).then(|| (address.wrapping_add(skipped), length - skipped));
            skipped = skipped.saturating_sub(length);
            rest
        })?;
        let length =
            Some(length.min(MAX_BYTES.saturating_sub(self.done))).filter(|&bytes| bytes > 0)?;
        let mut call = self.call;
        match self.name {
            // The kernel has moved the file's offset on.
            Name::SendFile => call.arguments[3] = length,
            Name::GetRandom => call.arguments[..2].copy_from_slice(&[address, length]),
            _ => call.arguments[1..3].copy_from_slice(&[address, length]),
        }
        Some(call)
    }

    /// The whole call's result once a part has failed, and the error that the next read is owed.
    /// A socket tells of a broken connection only once. A sender is told now, since its next call
    /// would raise SIGPIPE instead.
    pub(super) fn result_after(&self, error: i64) -> (i64, Option<i64>) {
        let is_told_once =
            [libc::ECONNRESET, libc::ETIMEDOUT].map(|code| -i64::from(code)).contains(&error);
        match self.name {
            Name::ReceiveFrom => (self.done as i64, is_told_once.then_some(error)),
            _ => (if is_told_once { error } else { self.done as i64 }, None),
        }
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
            let call = Call { arch: Arch::X86, number: 4, arguments: [1, 0, 0, 0, 0, 0] };
            let mut rest = Remainder { name: Name::Write, call, buffers, done: 0 };
            let mut moved = Vec::new();
            while let Some(Call { arguments: [_, address, length, ..], .. }) = rest.next_call() {
                let count = random.u64(1..=length);
                moved.extend(address..address + count);
                rest.done += count;
            }
            assert_eq!(moved, wanted);
        }
    }
}
