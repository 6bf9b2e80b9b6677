//! The threads, and the exception that one of them met.

use std::collections::HashMap;

use barewalk_report::Crash;
use barewalk_unwind::{Arch, Context, Os, Register, Registers, WindowsContext};

use super::{Stream, Streams, address};
use crate::{
    bytes::Fields,
    instruction_set::ARM_STATUS,
    linux::signal::Signal,
    snapshot::{MAX_THREADS, SavedThread, Snapshot},
};

const THREAD_BYTES: u64 = 48;
const THREAD_CONTEXT_AT: u64 = 40;
const EXCEPTION_CONTEXT_AT: u64 = 160;
const CONTEXT_CONTROL: u32 = 1;
const CONTEXT_INTEGER: u32 = 2;
/// The codes with which Breakpad and Crashpad mark a dump that was asked for.
const NO_CRASH: [u32; 2] = [0xffff_ffff, 0x0517_a7ed];

pub(super) fn records<'a>(streams: &Streams<'a>) -> impl Iterator<Item = &'a [u8]> {
    streams.list(Stream::Threads, THREAD_BYTES)
}

pub(super) fn arch_by_context_size(streams: &Streams<'_>) -> Option<Arch> {
    match records(streams).next()?.u32_at(THREAD_CONTEXT_AT)? {
        // Breakpad's first layout.
        796 => Some(Arch::Aarch64),
        bytes => {
            Arch::ALL.into_iter().find(|&arch| WindowsContext::of(arch).bytes == bytes as usize)
        }
    }
}

pub(super) fn read(streams: &Streams<'_>, snapshot: &mut Snapshot<'_>) {
    let arch = snapshot.arch;
    let registers = |record: &[u8], at| valid_registers(streams.located(record, at), arch);
    let name = |record: &[u8]| Some((record.size_at(0)?, streams.string(record.u64_at(4)?)?));
    let mut names: HashMap<_, _> = streams.list(Stream::ThreadNames, 12).filter_map(name).collect();
    let thread = |record: &[u8]| {
        let id = record.size_at(0)?;
        let name = names.remove(&id).filter(|name| !name.is_empty());
        Some(SavedThread { id, name, registers: registers(record, THREAD_CONTEXT_AT) })
    };
    snapshot.threads = records(streams).take(MAX_THREADS + 1).filter_map(thread).collect();

    let exception = streams.get(Stream::Exception);
    let writer = writer_thread(streams).filter(|&id| Some(id) != exception.size_at(0));
    if let Some(writer) = snapshot.threads.iter_mut().find(|thread| Some(thread.id) == writer) {
        writer.registers = None;
        let id = writer.id;
        snapshot.warnings.push(format!("thread {id} wrote the dump, so its stack is not shown"));
    }
    let Some(id) = exception.size_at(0) else { return };
    let listed = snapshot.threads.iter().position(|thread| thread.id == id);
    let mut thread = match listed {
        Some(index) => snapshot.threads.remove(index),
        None => SavedThread { id, name: None, registers: None },
    };
    // The list has the thread as it waited for the dump, and the exception as it faulted.
    thread.registers = registers(exception, EXCEPTION_CONTEXT_AT).or(thread.registers);
    let pc = thread.registers.map_or(0, |registers| registers.pc());
    snapshot.crash = match snapshot.os {
        Os::Windows => windows_crash(exception.rest(8), arch, id),
        _ => linux_crash(exception.rest(8), arch, id, pc),
    }
    .filter(|crash| !NO_CRASH.contains(&crash.code));
    // barewalk gives a Rust panic the code 0 and the pc. From others, 0 means that nothing crashed.
    let is_panic = streams.is_by_barewalk() && address(exception, 24, arch) == Some(pc);
    snapshot.crash.take_if(|crash| crash.code == 0 && !is_panic);
    if listed.is_some() || thread.registers.is_some() {
        snapshot.threads.insert(0, thread);
    }
}

/// It ran on while it saved its stack, which therefore does not fit its registers.
fn writer_thread(streams: &Streams<'_>) -> Option<u64> {
    const HAS_WRITER: u32 = 1;
    let info = streams.get(Stream::Breakpad);
    info.size_at(4).filter(|_| info.u32_at(0).is_some_and(|valid| valid & HAS_WRITER != 0))
}

/// The registers that a `CONTEXT`'s flags vouch for.
fn valid_registers(context: &[u8], arch: Arch) -> Option<Registers> {
    // Writers leave zeros for a thread that they could not read.
    let all = Context::Windows.read(arch, context);
    let all = all.filter(|all| all.pc() != 0 || all.sp() != Some(0))?;
    let &WindowsContext { flags_at, control, .. } = WindowsContext::of(arch);
    // Breakpad's first AArch64 layout has no flag for the control registers.
    let has_integers =
        context.u32_at(flags_at as u64)? & (CONTEXT_CONTROL | CONTEXT_INTEGER) != CONTEXT_CONTROL;
    let mut valid = Registers::new(arch, all.marked_pc());
    for register in (0..arch.register_names().len() as u8).map(Register) {
        let Some(value) = all.get(register) else { continue };
        // No CPU has that status, which Breakpad writes for all but the crashed thread.
        let is_missing = (arch, register, value) == (Arch::Arm, ARM_STATUS, 0);
        if (has_integers || control.contains(&register)) && !is_missing {
            valid.set(register, value);
        }
    }
    Some(valid)
}

fn windows_crash(record: &[u8], arch: Arch, thread: u64) -> Option<Crash<'static>> {
    let (code, count) = (record.u32_at(0)?, record.size_at(24)?);
    let parameters = (0..count).map_while(|index| address(record, 32 + 8 * index, arch));
    Some(Crash::of_exception(code, address(record, 16, arch)?, parameters, thread))
}

fn linux_crash(record: &[u8], arch: Arch, thread: u64, pc: u64) -> Option<Crash<'static>> {
    let (number, code) = (record.u32_at(0)?, record.u32_at(4)? as i32);
    let signal = Signal { number, code: Some(code), address: address(record, 16, arch)? };
    let mut crash = signal.crash(thread, pc, None);
    // Breakpad long left the code zero, which would otherwise say that a process sent the signal.
    if code == 0 {
        crash.subcode = None;
        // For a signal that was sent, barewalk writes the pc, and no memory was at fault.
        if signal.is_about_memory() && signal.address != pc {
            (crash.address, crash.fault_address) = (signal.address, Some(signal.address));
        }
    }
    Some(crash)
}
