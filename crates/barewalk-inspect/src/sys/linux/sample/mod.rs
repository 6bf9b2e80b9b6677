//! The threads of a running process, which carries on.

mod stack;
mod stop;

use std::{io, thread, time::Duration};

use barewalk_unwind::{Arch, Image, Os};

use stack::StackCopier;
use stop::Outcome;

use super::{
    Tid,
    memory::MemoryFile,
    proc::{self, Status},
    refusal,
};
use crate::{
    Error,
    linux::maps::{self, MapsEntry},
    snapshot::{LoadedModule, SavedThread, Snapshot},
};

pub(crate) fn snapshot(pid: u32) -> Result<(Snapshot<'static>, Duration), Error> {
    let failed = |cause: io::Error| failure(pid, &cause);
    if !proc::is_usable() {
        return Err(Error::System("/proc is not mounted, or is another pid namespace's".into()));
    }
    let leader = Tid::try_from(pid).ok().and_then(|tid| Status::of(tid)?.id("Tgid"));
    let leader = leader.ok_or_else(|| failed(io::ErrorKind::NotFound.into()))?;
    let tids = proc::threads(leader).map_err(failed)?;
    let (living, maps) = read_maps(&tids).map_err(failed)?.ok_or_else(|| {
        Error::NotFound(format!("process {pid} has no memory: it has ended, or is a kernel thread"))
    })?;
    let entries: Vec<_> = maps::parse(&maps).collect();
    let memory = MemoryFile::open(living, &entries).map_err(failed)?;

    // The end of the tracing thread lets go of any thread that never stopped.
    let mut stacks = StackCopier::new(&entries, &memory, tids.len());
    let (stops, names, modules) = thread::scope(|scope| {
        let tracer = scope.spawn(|| stop::each(&tids, |registers| stacks.copy(registers)));
        let names: Vec<_> = tids.iter().map(|&tid| proc::thread_name(leader, tid)).collect();
        let modules = proc::modules(living, &entries, &memory);
        (tracer.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)), names, modules)
    });
    let arch = stops.outcomes.iter().find_map(|outcome| Some(outcome.registers()?.arch()));
    let arch = match arch {
        Some(arch) => arch,
        None => arch_without_registers(pid, &stops.outcomes, &modules, &memory)?,
    };

    let mut snapshot = Snapshot::new(Os::Linux, arch);
    for ((&tid, name), outcome) in tids.iter().zip(names).zip(&stops.outcomes) {
        let reason = match outcome {
            Outcome::Gone => continue,
            Outcome::Stopped(_) => None,
            Outcome::Refused(cause) => Some(refusal::explain(tid, cause)),
            Outcome::Unstoppable(state) => Some(format!("its state stayed {state}")),
        };
        let warning = reason.map(|reason| format!("thread {tid} could not be stopped: {reason}"));
        snapshot.warnings.extend(warning);
        let registers = outcome.registers().filter(|registers| registers.arch() == arch);
        snapshot.threads.push(SavedThread { id: tid as u64, name, registers });
    }
    snapshot.process = proc::process_now(leader);
    snapshot.modules = modules;
    snapshot.mappings = entries.iter().map(MapsEntry::mapping).collect();
    snapshot.saved = stacks.into_saved();
    snapshot.live = Some(Box::new(memory));
    Ok((snapshot, stops.longest_pause))
}

/// A main thread that has ended before the others has no mappings.
fn read_maps(tids: &[Tid]) -> io::Result<Option<(Tid, Vec<u8>)>> {
    for &tid in tids {
        match proc::read(tid, "maps") {
            Ok(maps) if !maps.is_empty() => return Ok(Some((tid, maps))),
            Err(cause) if cause.kind() == io::ErrorKind::PermissionDenied => return Err(cause),
            _ => {}
        }
    }
    Ok(None)
}

/// A process whose threads all sleep in the kernel still gets a report that says so.
fn arch_without_registers(
    pid: u32,
    outcomes: &[Outcome],
    modules: &[LoadedModule],
    memory: &MemoryFile,
) -> Result<Arch, Error> {
    match outcomes.iter().find(|outcome| !matches!(outcome, Outcome::Gone)) {
        None => Err(Error::NotFound(format!("process {pid} has ended"))),
        Some(Outcome::Refused(cause)) => Err(denied(pid, cause)),
        Some(_) => modules
            .first()
            .and_then(|program| Some(Image::at(memory, program.base)?.arch()))
            .ok_or_else(|| Error::Unsupported(format!("process {pid} is for an unsupported CPU"))),
    }
}

fn denied(pid: u32, cause: &io::Error) -> Error {
    Error::Denied(format!("cannot trace process {pid}: {}", refusal::explain(pid as Tid, cause)))
}

fn failure(pid: u32, cause: &io::Error) -> Error {
    match cause.kind() {
        io::ErrorKind::NotFound => Error::NotFound(format!("no such process: {pid}")),
        io::ErrorKind::PermissionDenied => denied(pid, cause),
        _ => Error::io(format_args!("read process {pid}"), cause),
    }
}
