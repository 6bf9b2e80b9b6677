//! The last modules that the process has unloaded, of which `ntdll.dll` keeps a list.

use std::fmt::Display;
use std::mem;
use std::sync::OnceLock;

use barewalk_unwind::Memory;

use super::nt;

const MAX_RECORDS: u32 = 256;
const NAME_UNITS: u64 = 32;
const WORD: u64 = size_of::<usize>() as u64;

/// The addresses of a record's size, of their count, and of a pointer to them.
static TRACE: OnceLock<[usize; 3]> = OnceLock::new();

/// Runs at install.
pub(crate) fn prepare() {
    type Get = extern "system" fn(&mut usize, &mut usize, &mut usize);
    if let Some(get) = nt::system_function(c"ntdll.dll", c"RtlGetUnloadEventTraceEx") {
        let [mut size, mut count, mut records] = [0; 3];
        // SAFETY: that is the function's documented type.
        (unsafe { mem::transmute::<*const _, Get>(get) })(&mut size, &mut count, &mut records);
        _ = TRACE.set([size, count, records]);
    }
}

/// Visits the name and the base of each that held `address`.
pub(super) fn each_at(
    memory: &dyn Memory,
    address: u64,
    visit: &mut dyn FnMut(&dyn Display, u64),
) -> Option<()> {
    let [size, count, records] = TRACE.get()?.map(|at| at as u64);
    let (size, records) = (memory.u32(size)?, memory.word(WORD, records)?);
    for index in 0..memory.u32(count)?.min(MAX_RECORDS) {
        let record = records.wrapping_add(u64::from(index) * u64::from(size));
        let base = memory.word(WORD, record)?;
        if address.wrapping_sub(base) < memory.word(WORD, record.wrapping_add(WORD))? {
            // A sequence number, a timestamp and a checksum come first.
            let unit = |at: u64| memory.u16(record.wrapping_add(2 * WORD + 12 + 2 * at));
            visit(
                &barewalk_examine::lossy_wide(
                    (0..NAME_UNITS).map_while(unit).take_while(|&it| it != 0),
                ),
                base,
            );
        }
    }
    Some(())
}
