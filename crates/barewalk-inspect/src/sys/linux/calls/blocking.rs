//! The system calls that a stop can disturb, told by their numbers and arguments.

use std::time::Duration;

use barewalk_unwind::{Arch, Memory};

use super::read;
use super::transfer::{Buffers, Direction, Transfer};
use crate::sys::linux::{Tid, socket};

/// A system call as the thread made it.
#[derive(Clone, Copy)]
pub(crate) struct Call {
    pub(crate) arch: Arch,
    pub(crate) number: u64,
    pub(crate) arguments: [u64; 6],
}

/// What a stop would do to a sleeping thread's call.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Harm {
    None,
    RestartsTimeout,
    /// Any socket is taken to have a timeout. To ask, we would have to take a copy of it, which moves
    /// it to our network class.
    RestartsIfSocket(i32),
    CutsTransfer,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Name {
    Close,
    Read,
    Write,
    WriteVectors,
    SendTo,
    SendMessage,
    SendFile,
    /// A transfer whose rest we cannot move.
    OtherTransfer,
    ReceiveFrom,
    ReceiveMessage,
    /// Any other call that waits for a socket's input.
    AwaitInput,
    Connect,
    GetRandom,
    EpollWait,
    /// These have the index of their `timespec` argument, whether its fields have 64 bits on every
    /// CPU, and their result at the timeout.
    Timed(usize, bool, i32),
}

/// Each call's number on x86-64 and on x86.
const NUMBERS: &[(Option<u64>, Option<u64>, Name)] = &[
    (Some(0), Some(3), Name::Read),
    (Some(1), Some(4), Name::Write),
    (Some(3), Some(6), Name::Close),
    (Some(19), Some(145), Name::AwaitInput), // readv
    (Some(20), Some(146), Name::WriteVectors),
    (Some(40), Some(187), Name::SendFile),
    (None, Some(239), Name::SendFile), // sendfile64
    (Some(42), Some(362), Name::Connect),
    (Some(43), None, Name::AwaitInput), // accept
    (Some(44), Some(369), Name::SendTo),
    (Some(45), Some(371), Name::ReceiveFrom),
    (Some(46), Some(370), Name::SendMessage),
    (Some(47), Some(372), Name::ReceiveMessage),
    (Some(128), Some(177), Name::Timed(2, false, -libc::EAGAIN)), // rt_sigtimedwait
    (None, Some(421), Name::Timed(2, true, -libc::EAGAIN)),       // rt_sigtimedwait_time64
    (Some(208), Some(247), Name::Timed(4, false, 0)),             // io_getevents
    (Some(220), Some(420), Name::Timed(3, true, -libc::EAGAIN)),  // semtimedop
    (Some(232), Some(256), Name::EpollWait),
    (Some(275), Some(313), Name::OtherTransfer), // splice
    (Some(281), Some(319), Name::EpollWait),     // epoll_pwait
    (Some(288), Some(364), Name::AwaitInput),    // accept4
    (Some(299), Some(337), Name::AwaitInput),    // recvmmsg
    (Some(307), Some(345), Name::OtherTransfer), // sendmmsg
    (Some(318), Some(355), Name::GetRandom),
    (Some(328), Some(379), Name::OtherTransfer), // pwritev2
    (Some(441), Some(441), Name::Timed(3, true, 0)), // epoll_pwait2
];
/// x86's two calls that stand for several, by their first argument.
const SOCKETCALL: u64 = 102;
const IPC: u64 = 117;
const IPC_SEMTIMEDOP: u64 = 4;

impl Name {
    pub(super) fn number(self, arch: Arch) -> Option<u64> {
        let (wide, narrow, _) = NUMBERS.iter().find(|entry| entry.2 == self)?;
        if arch == Arch::X86 { *narrow } else { *wide }
    }
}

/// How long a call may wait, and its result if it does.
pub(super) struct Timeout {
    pub(super) length: Duration,
    pub(super) result: i32,
    pub(super) is_for_each_part: bool,
}

impl Call {
    pub(super) fn name(&self, memory: &dyn Memory) -> Option<(Name, [u64; 6])> {
        match (self.arch, self.number, self.arguments[0]) {
            (Arch::X86, SOCKETCALL, inner) => {
                let (name, count) = match inner {
                    3 => (Name::Connect, 3),
                    5 | 18 | 19 => (Name::AwaitInput, 1),
                    9 | 11 => (Name::SendTo, 4),
                    10 | 12 => (Name::ReceiveFrom, 4),
                    16 => (Name::SendMessage, 3),
                    17 => (Name::ReceiveMessage, 3),
                    20 => (Name::OtherTransfer, 1),
                    _ => return None,
                };
                let mut arguments = [0; 6];
                for (index, argument) in (0..count).zip(&mut arguments) {
                    *argument = read(memory, self.arguments[1] + 4 * index, 4)?;
                }
                Some((name, arguments))
            }
            (Arch::X86, IPC, IPC_SEMTIMEDOP) => {
                Some((Name::Timed(5, false, -libc::EAGAIN), self.arguments))
            }
            (Arch::X86 | Arch::X86_64, ..) => {
                let own = |wide, narrow| if self.arch == Arch::X86 { narrow } else { wide };
                let entry = NUMBERS.iter().find(|entry| own(entry.0, entry.1) == Some(self.number));
                Some((entry?.2, self.arguments))
            }
            _ => None,
        }
    }

    /// `None` unless the call goes on until all its bytes are moved.
    pub(super) fn transfer(&self, memory: &dyn Memory) -> Option<Transfer> {
        let (name, [first, second, third, fourth, ..]) = self.name(memory)?;
        let (whole, message) = (Buffers::One(second, third), Buffers::Message(second));
        let (direction, buffers, flags) = match name {
            Name::Write => (Direction::Write, whole, 0),
            Name::WriteVectors => (Direction::Write, Buffers::Vectors(second, third), 0),
            Name::SendTo => (Direction::Write, whole, fourth),
            Name::SendMessage => (Direction::Write, message, third),
            Name::SendFile => (Direction::SendFile, Buffers::One(0, fourth), 0),
            Name::ReceiveFrom => (Direction::Receive, whole, fourth),
            Name::ReceiveMessage => (Direction::Receive, message, third),
            Name::Read => (Direction::ReadDevice, whole, 0),
            Name::GetRandom => (Direction::GetRandom, Buffers::One(first, second), third),
            _ => return None,
        };
        let transfer =
            Transfer { direction, descriptor: first as i32, buffers, flags: flags as i32 };
        (direction != Direction::Receive || transfer.flags & libc::MSG_WAITALL != 0)
            .then_some(transfer)
    }

    pub(super) fn timeout(&self, tid: Tid, memory: &dyn Memory) -> Option<Timeout> {
        let (name, arguments) = self.name(memory)?;
        let Some(option) = socket_option(name) else {
            let (length, result) = self.own_timeout(name, arguments, memory)?;
            return Some(Timeout { length, result, is_for_each_part: false });
        };
        let length = socket::timeout(tid, arguments[0] as i32, option)?;
        let is_unix = socket::is_unix(tid, arguments[0] as i32);
        let result =
            if name == Name::Connect && !is_unix { -libc::EINPROGRESS } else { -libc::EAGAIN };
        Some(Timeout { length, result, is_for_each_part: is_unix && option == libc::SO_SNDTIMEO })
    }

    /// The descriptor that the call reads from.
    pub(super) fn input(&self, memory: &dyn Memory) -> Option<i32> {
        let (name, arguments) = self.name(memory)?;
        (socket_option(name) == Some(libc::SO_RCVTIMEO)).then_some(arguments[0] as i32)
    }

    fn own_timeout(
        &self,
        name: Name,
        arguments: [u64; 6],
        memory: &dyn Memory,
    ) -> Option<(Duration, i32)> {
        match name {
            Name::EpollWait => {
                let milliseconds = u64::try_from(arguments[3] as i32).ok()?;
                Some((Duration::from_millis(milliseconds), 0))
            }
            Name::Timed(index, is_wide, result) => {
                let at = Some(arguments[index]).filter(|&at| at != 0)?;
                let field = if is_wide { 8 } else { self.arch.word_bytes() };
                let (seconds, nanoseconds) =
                    (read(memory, at, field)?, read(memory, at + field, 4)?);
                let length =
                    Duration::from_secs(seconds).checked_add(Duration::from_nanos(nanoseconds))?;
                Some((length, result))
            }
            _ => None,
        }
    }

    pub(crate) fn harm(&self, memory: &dyn Memory) -> Harm {
        let Some((name, arguments)) = self.name(memory) else { return Harm::None };
        match self.transfer(memory).map(|transfer| transfer.direction) {
            Some(Direction::Write | Direction::SendFile | Direction::Receive) => Harm::CutsTransfer,
            _ if name == Name::OtherTransfer => Harm::CutsTransfer,
            _ if socket_option(name).is_some() => Harm::RestartsIfSocket(arguments[0] as i32),
            _ if self.own_timeout(name, arguments, memory).is_some() => Harm::RestartsTimeout,
            _ => Harm::None,
        }
    }
}

/// The option that holds the call's timeout, if its first argument is a socket.
fn socket_option(name: Name) -> Option<i32> {
    match name {
        Name::Read | Name::ReceiveFrom | Name::ReceiveMessage | Name::AwaitInput => {
            Some(libc::SO_RCVTIMEO)
        }
        Name::Write
        | Name::WriteVectors
        | Name::SendTo
        | Name::SendMessage
        | Name::SendFile
        | Name::Connect => Some(libc::SO_SNDTIMEO),
        Name::Close | Name::OtherTransfer | Name::GetRandom | Name::EpollWait | Name::Timed(..) => {
            None
        }
    }
}
