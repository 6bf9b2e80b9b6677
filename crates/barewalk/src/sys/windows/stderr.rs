//! Standard error, which may be missing, a console, or a pipe that nobody reads.
//!
//! Windows cannot put a time limit on a write to a handle that it was not opened for. So the helper
//! thread writes, from a buffer of its own, and the reporting thread waits only so long.

use std::cell::UnsafeCell;
use std::sync::atomic::{AtomicU8, AtomicUsize, Ordering::SeqCst};
use std::{io, ptr};

use windows_sys::Win32::Storage::FileSystem::FILE_TYPE_DISK;
use windows_sys::Win32::System::Console::WriteConsoleW;
use windows_sys::Win32::System::Threading::SwitchToThread;

use super::stderr_handle::{file_type, get as handle, is_console};
use super::{helper, milliseconds, nt, pause};

const PIECE_BYTES: usize = 4096;
/// A helper that has not come by then is waiting for the loader's lock, or the exit has ended it.
const PICK_UP_MS: u64 = 500;
const WRITE_MS: u64 = 3000;
/// A wait that has lasted this long sleeps, though a sleep takes a whole timer tick.
const SPIN_MS: u64 = 20;

const IDLE: u8 = 0;
const FILLING: u8 = 1;
const WAITING: u8 = 2;
const WRITING: u8 = 3;
/// The helper did not come. It sets `IDLE` if it ever does.
const UNATTENDED: u8 = 4;

struct Mailbox {
    state: AtomicU8,
    length: AtomicUsize,
    bytes: UnsafeCell<[u8; PIECE_BYTES]>,
}

// SAFETY: only the thread that has set `FILLING` or `WRITING` touches the bytes.
unsafe impl Sync for Mailbox {}

static MAILBOX: Mailbox = Mailbox {
    state: AtomicU8::new(IDLE),
    length: AtomicUsize::new(0),
    bytes: UnsafeCell::new([0; PIECE_BYTES]),
};

impl Mailbox {
    fn change(&self, from: u8, to: u8) -> Result<u8, u8> {
        self.state.compare_exchange(from, to, SeqCst, SeqCst)
    }

    /// Returns whether the state has changed in time.
    fn wait_while(&self, state: u8, patience_ms: u64) -> bool {
        let start = milliseconds();
        while self.state.load(SeqCst) == state {
            match milliseconds() - start {
                waited if waited > patience_ms => return false,
                waited if waited > SPIN_MS => pause(),
                // SAFETY: it has no precondition.
                _ => _ = unsafe { SwitchToThread() },
            }
        }
        true
    }
}

pub(crate) fn write_stderr(bytes: &[u8]) -> io::Result<()> {
    let mut text = str::from_utf8(bytes).map_err(|_| io::ErrorKind::InvalidData)?;
    while !text.is_empty() {
        let piece;
        (piece, text) = text.split_at(text.floor_char_boundary(PIECE_BYTES));
        write_in_time(piece.as_bytes())?;
    }
    Ok(())
}

fn write_in_time(piece: &[u8]) -> io::Result<()> {
    if file_type(handle().ok_or(io::ErrorKind::NotFound)?) == FILE_TYPE_DISK {
        return write(piece);
    }
    match MAILBOX.change(IDLE, FILLING) {
        Ok(_) => {}
        Err(UNATTENDED) => return write(piece),
        // The helper is still stuck in an earlier write.
        Err(_) => return Err(io::ErrorKind::TimedOut.into()),
    }
    // SAFETY: the state is `FILLING`, and a piece fits.
    unsafe { ptr::copy_nonoverlapping(piece.as_ptr(), MAILBOX.bytes.get().cast(), piece.len()) };
    MAILBOX.length.store(piece.len(), SeqCst);
    MAILBOX.state.store(WAITING, SeqCst);
    if helper::wake() {
        MAILBOX.wait_while(WAITING, PICK_UP_MS);
    }
    if MAILBOX.change(WAITING, UNATTENDED).is_ok() {
        return write(piece);
    }
    MAILBOX.wait_while(WRITING, WRITE_MS).then_some(()).ok_or(io::ErrorKind::TimedOut.into())
}

/// The helper thread's part.
pub(super) fn write_what_is_waiting() {
    _ = MAILBOX.change(UNATTENDED, IDLE);
    if MAILBOX.change(WAITING, WRITING).is_ok() {
        // SAFETY: the state is `WRITING`.
        let bytes = unsafe { &*MAILBOX.bytes.get() };
        _ = write(&bytes[..MAILBOX.length.load(SeqCst)]);
        MAILBOX.state.store(IDLE, SeqCst);
    }
}

fn write(piece: &[u8]) -> io::Result<()> {
    let handle = handle().ok_or(io::ErrorKind::NotFound)?;
    if !is_console(handle) {
        return nt::write_all(handle, piece);
    }
    // A console would read bytes in its own code page.
    let (mut units, mut count) = ([0; PIECE_BYTES], 0);
    for (slot, unit) in
        units.iter_mut().zip(str::from_utf8(piece).unwrap_or_default().encode_utf16())
    {
        (*slot, count) = (unit, count + 1);
    }
    // SAFETY: the length is within the slice.
    nt::write_in_parts(&units[..count], |part, length, written| unsafe {
        WriteConsoleW(handle, part.as_ptr(), length, written, ptr::null())
    })
}
