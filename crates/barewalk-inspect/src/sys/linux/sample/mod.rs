//! The threads of a running process, which carries on.

mod asleep;
mod idle_cpu;
mod profile;
mod shared_work;
mod stack;
mod stop;
mod tracer;
mod waits;

use std::{
    cell::RefCell,
    io,
    sync::atomic::{AtomicBool, Ordering::Relaxed},
};

use barewalk_examine::modules::MapsEntry;
use barewalk_unwind::{Arch, Os};
use rustc_hash::{FxHashMap, FxHashSet};

pub(crate) use profile::profile;
use stack::StackCopier;
use tracer::Tracer;

use super::{
    Tid,
    memory::MemoryFile,
    proc::{self, Status},
    refusal,
};
use crate::{
    Error, Inspection,
    snapshot::{Batch, MAX_THREADS, Snapshot},
    walks::{Fragile, Walks},
};

/// Each batch costs a new view of the process, and the last is walked when the tracer is done.
const BATCHES: usize = 8;
const MIN_BATCH_THREADS: usize = 16;
/// These are smaller, so that two CPUs finish together.
const SLEEPER_BATCHES: usize = 24;
const MIN_SLEEPER_BATCH_THREADS: usize = 8;
/// Fewer are read before a second thread has got going.
const MIN_SHARED_SLEEPERS: usize = 24;

/// A process of which no thread has been looked at yet.
pub(crate) struct Opened<'a> {
    pub(crate) snapshot: Snapshot<'a>,
    program_arch: Option<Arch>,
    tasks: proc::Tasks,
    tids: Vec<Tid>,
    stacks: StackCopier<'a>,
}

/// Only a walk shows how deep a stack within other memory is. So if one has outgrown its copy, all is
/// done once more, with more of that stack.
pub(crate) fn sample<'a>(
    pid: u32,
    overlaps: bool,
    walks: &dyn Fn() -> Walks<'a>,
) -> Result<Inspection, Error> {
    let attempt = |deep: &[u64]| {
        let outgrown = RefCell::new(Vec::new());
        let found =
            open(pid, deep, Some(&outgrown), |process| walk(pid, process, overlaps, walks()))??;
        Ok((found, outgrown.take()))
    };
    let (first, deep) = attempt(&[])?;
    match (!deep.is_empty()).then(|| attempt(&deep)) {
        Some(Ok::<_, Error>((second, _))) => Ok(Inspection {
            longest_pause: first.longest_pause.max(second.longest_pause),
            ..second
        }),
        _ => Ok(first),
    }
}

fn walk(
    pid: u32,
    process: Opened<'_>,
    overlaps: bool,
    mut walks: Walks<'_>,
) -> Result<Inspection, Error> {
    let Opened { mut snapshot, program_arch, tasks, tids, stacks } = process;
    let (memory, leader, mut suspects) =
        (stacks.memory(), snapshot.process.pid.unwrap_or(pid), Vec::new());
    // Only a snapshot's own threads are cut to the limit.
    let may_split = tids.len() <= MAX_THREADS;
    if walks.spares_sleepers() && may_split && program_arch.is_some_and(asleep::suits) {
        // These copies are gone before the tracer makes its own.
        let (mut stacks, tasks, arch) = (stacks.clone(), &tasks, snapshot.arch);
        let wants_all = &AtomicBool::new(walks.wants_all_sleepers());
        let copy = move |tids: &&[Tid]| {
            asleep::batch(tasks, tids, arch, wants_all.load(Relaxed), &mut stacks)
        };
        let add = |(batch, fragile): (Batch, Fragile)| {
            if !batch.threads.is_empty() {
                suspects.extend(&fragile.on_mutexes);
                snapshot.turn_to(batch);
                walks.add_sleepers(&mut snapshot, &fragile);
                wants_all.store(walks.wants_all_sleepers(), Relaxed);
            }
        };
        let size = tids.len().div_ceil(SLEEPER_BATCHES).max(MIN_SLEEPER_BATCH_THREADS);
        let groups = Vec::from_iter(tids.chunks(size));
        if overlaps && tids.len() >= MIN_SHARED_SLEEPERS {
            shared_work::share(&groups, copy, add);
        } else {
            groups.iter().map(copy).for_each(add);
        }
        snapshot.turn_to(Batch::default());
    }
    let walked: FxHashSet<u64> = walks.thread_ids().collect();
    let rest = Vec::from_iter(tids.iter().copied().filter(|&tid| !walked.contains(&(tid as u64))));
    let mut found = if rest.is_empty() {
        walks.finish(snapshot, None)
    } else {
        let tracer = Tracer { pid, tasks, tids: &rest, overlaps, may_split, program_arch };
        tracer.walk(stacks, snapshot, walks)?
    };
    let places: FxHashMap<u64, usize> = tids.iter().map(|&tid| tid as u64).zip(0..).collect();
    found.report.threads.to_mut().sort_by_cached_key(|thread| places.get(&thread.id));
    waits::settle(&mut found.report, leader as Tid, &suspects, memory);
    Ok(found)
}

pub(crate) fn open<T>(
    pid: u32,
    deep: &[u64],
    outgrown: Option<&RefCell<Vec<u64>>>,
    then: impl FnOnce(Opened<'_>) -> T,
) -> Result<T, Error> {
    let failed = |cause: io::Error| failure(pid, &cause);
    if !proc::is_usable() {
        return Err(Error::System("/proc is not mounted, or is another pid namespace's".into()));
    }
    let leader = Tid::try_from(pid).ok().and_then(|tid| Status::of(tid)?.id("Tgid"));
    let leader = leader.ok_or_else(|| failed(io::ErrorKind::NotFound.into()))?;
    let tasks = proc::Tasks::of(leader).map_err(failed)?;
    let tids = proc::threads(leader).map_err(failed)?;
    let (living, maps) = read_maps(&tids).map_err(failed)?.ok_or_else(|| {
        Error::NotFound(format!("process {pid} has no memory: it has ended, or is a kernel thread"))
    })?;
    let entries: Vec<_> = MapsEntry::all_in(&maps).collect();
    let memory = MemoryFile::open(living, &entries).map_err(failed)?;

    let (mut snapshot, program_arch) =
        (Snapshot::new(Os::Linux, Arch::X86_64), proc::arch(living, &entries, &memory));
    // A stopped thread's registers have the last word on the CPU.
    snapshot.arch = program_arch.unwrap_or(snapshot.arch);
    snapshot.process = proc::process_now(leader);
    snapshot.outgrown = outgrown;
    snapshot.live = Some(Box::new(&memory));
    proc::add_modules(&mut snapshot, living, &entries);
    let stacks = StackCopier::new(&entries, &memory, deep);
    Ok(then(Opened { snapshot, program_arch, tasks, tids, stacks }))
}

fn batch_threads(threads: usize) -> usize {
    threads.div_ceil(BATCHES).max(MIN_BATCH_THREADS)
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
