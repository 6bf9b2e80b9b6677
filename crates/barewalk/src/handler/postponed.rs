//! The report of a panic, made while its stack exists and written only if it ends the process.

use barewalk_report::{Crash, Text, folder::Stored, minidump};

use super::{Buffered, reporter, with_state};
use crate::snapshot::{self, unguarded};
use crate::store::{Content, Store};
use crate::sys::{self, Arena};

pub(crate) struct Postponed {
    text: String,
    json: String,
    minidump: Option<Vec<u8>>,
    store: Option<Store>,
}

/// Other threads are left alone, since the panic may yet be caught.
#[inline(never)]
pub(crate) fn postpone(message: &str) -> Option<Postponed> {
    let settings = with_state(|state| Some(state.reporter.get()?.settings.clone()))??;
    let arena = Arena::reserve(snapshot::ARENA_BYTES).ok()?;
    let process = sys::Process::open(&arena);
    let mut snapshot = settings.snapshot(&arena, &process, unguarded)?;
    let registers = sys::registers_here();
    let (address, thread) = (registers.pc(), sys::thread_id());
    // Code 0 stands for a panic: no signal or exception has it.
    snapshot.crash =
        Some(Crash { address, thread, message: Some(message.into()), ..Crash::default() });
    snapshot.list_modules();
    snapshot.walk(thread, Some(registers));
    let footprint = snapshot.view.take_footprint();
    let report = snapshot.report();
    let minidump = footprint.map(|read| minidump::Plan::new(&report, &process, read).to_vec());
    let (text, json) = (format!("\n{}", Text::new(&report)), format!("{}\n", Stored(&report)));
    Some(Postponed { text, json, minidump, store: settings.store.clone() })
}

impl Postponed {
    pub(crate) fn deliver(self) {
        with_state(|_| {
            _ = sys::write_stderr(self.text.as_bytes());
            if let Some(store) = &self.store {
                let mut dump =
                    self.minidump.as_ref().map(|bytes| |out: &mut Buffered<'_>| out.put(bytes));
                let dump = dump.as_mut().map(|write| write as Content<'_>);
                reporter::save(store, &mut |out| out.put(self.json.as_bytes()), dump, unguarded);
            }
        });
    }
}
