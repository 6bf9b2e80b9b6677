//! A core's notes: threads, the signal, mapped files and the auxiliary vector.

use barewalk_examine::modules::MapsEntry;
use barewalk_report::Crash;
use barewalk_unwind::{Arch, Context};

use crate::{
    bytes::Fields,
    linux::signal::Signal,
    snapshot::{MAX_THREADS, SavedThread},
};

const NT_PRSTATUS: u32 = 1;
const NT_PRPSINFO: u32 = 3;
const NT_AUXV: u32 = 6;
const NT_FILE: u32 = 0x4649_4c45;
const NT_SIGINFO: u32 = 0x5349_4749;
/// `SIGQUIT`, `SIGXCPU` and `SIGXFSZ` are no faults, yet they end a process with a core.
const OTHER_FATAL_SIGNALS: [u32; 3] = [3, 24, 25];

#[derive(Default)]
pub(super) struct Notes<'a> {
    /// The one that took the signal comes first.
    pub(super) threads: Vec<SavedThread>,
    pub(super) pid: Option<u32>,
    pub(super) auxiliary_vector: &'a [u8],
    pub(super) files: Vec<MapsEntry<'a>>,
    /// Whether a note ran past the end of its segment, which hides those after it.
    pub(super) is_damaged: bool,
    current_signal: Option<u32>,
    signal_info: Option<Signal>,
    command_name: Option<String>,
}

impl<'a> Notes<'a> {
    pub(super) fn read(segments: &[&'a [u8]], arch: Arch) -> Self {
        let mut notes = Self::default();
        for mut rest in segments.iter().copied() {
            while let Some((owner, kind, value)) = next_note(&mut rest) {
                if owner == b"CORE" {
                    notes.add(kind, value, arch);
                }
            }
            notes.is_damaged |= rest.iter().any(|&byte| byte != 0);
        }
        // Linux 6.12 lists them by size, as later kernels do with `kernel.core_sort_vma`.
        notes.files.sort_by_key(|file| file.addresses.start);
        // The other threads' names are not saved.
        let pid = notes.pid.map(u64::from);
        if let Some(main) = notes.threads.iter_mut().find(|thread| Some(thread.id) == pid) {
            main.name = notes.command_name.take();
        }
        notes
    }

    fn add(&mut self, kind: u32, value: &'a [u8], arch: Arch) -> Option<()> {
        let is_narrow = arch.word_bytes() == 4;
        match kind {
            NT_PRSTATUS if self.threads.len() <= MAX_THREADS => {
                let (id_at, registers_at) = if is_narrow { (24, 72) } else { (32, 112) };
                let registers = Context::LinuxUser.read(arch, value.rest(registers_at));
                self.threads.push(SavedThread { id: value.size_at(id_at)?, name: None, registers });
                self.current_signal.get_or_insert(value.u16_at(12)?.into());
            }
            NT_PRPSINFO => {
                let (pid_at, name_at) = if is_narrow { (12, 28) } else { (24, 40) };
                self.pid = value.u32_at(pid_at);
                let name = value.up_to(name_at, 16).string_at(0);
                self.command_name = Some(String::from_utf8_lossy(name).into_owned());
            }
            NT_SIGINFO if self.signal_info.is_none() => {
                self.signal_info = Signal::from_siginfo(value, arch);
            }
            NT_AUXV => self.auxiliary_vector = value,
            NT_FILE => self.files = mapped_files(value, arch.word_bytes())?,
            _ => {}
        }
        Some(())
    }

    /// `None` for the core of a process that a debugger merely stopped.
    pub(super) fn crash(&self) -> Option<Crash<'static>> {
        let (thread, number) = (self.threads.first()?, self.current_signal?);
        let detailed = self.signal_info.filter(|signal| signal.number == number);
        let signal = detailed.unwrap_or(Signal { number, code: None, address: 0 });
        let pc = thread.registers.map_or(0, |registers| registers.pc());
        let is_fatal = Signal::means_crash(number) || OTHER_FATAL_SIGNALS.contains(&number);
        is_fatal.then(|| signal.crash(thread.id, pc, self.pid))
    }
}

/// Takes a note's owner, kind and value from the front of `rest`.
fn next_note<'a>(rest: &mut &'a [u8]) -> Option<(&'a [u8], u32, &'a [u8])> {
    let note = *rest;
    let (name_bytes, value_bytes, kind) = (note.size_at(0)?, note.size_at(4)?, note.u32_at(8)?);
    let value_at = 12 + name_bytes.next_multiple_of(4);
    let (name, value) = (note.exactly(12, name_bytes)?, note.exactly(value_at, value_bytes)?);
    *rest = note.rest(value_at + value_bytes.next_multiple_of(4));
    Some((name.string_at(0), kind, value))
}

/// A count, the page size, three words for each mapping, and then all their paths.
fn mapped_files(note: &[u8], word: u64) -> Option<Vec<MapsEntry<'_>>> {
    let table = note.exactly(2 * word, note.word_at(0, word)?.checked_mul(3 * word)?)?;
    let page_bytes = note.word_at(word, word)?;
    let paths = note.rest(2 * word + table.len() as u64).split(|&byte| byte == 0);
    let rows = table.chunks_exact(3 * word as usize).zip(paths);
    rows.map(|(row, path)| {
        Some(MapsEntry {
            addresses: row.word_at(0, word)?..row.word_at(word, word)?,
            permissions: &[],
            file_offset: row.word_at(2 * word, word)?.saturating_mul(page_bytes),
            path,
        })
    })
    .collect()
}
