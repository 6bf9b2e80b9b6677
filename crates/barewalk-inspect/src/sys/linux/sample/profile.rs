//! Samples a process's running threads again and again.

use std::{
    io, thread,
    time::{Duration, Instant},
};

use barewalk_report::State;

use super::{Opened, asleep, denied, open, stop, stop::Outcome};
use crate::{
    Error, Inspection,
    give_way::GiveWay,
    snapshot::{Batch, SavedThread},
    sys::linux::{Tid, proc, signals::DeferredEnd},
    walks::Walks,
};

const PERIOD: Duration = Duration::from_millis(10);
/// The list of modules is read anew this often.
const ROUND: Duration = Duration::from_secs(1);

/// Gives `deliver` a report for each round, whose threads are the samples. It ends early if the
/// process does.
pub(crate) fn profile<'a>(
    pid: u32,
    length: Duration,
    walks: &dyn Fn() -> Walks<'a>,
    deliver: &mut dyn FnMut(Inspection),
) -> Result<(), Error> {
    let (start, mut is_first) = (Instant::now(), true);
    while let Some(left) = length.checked_sub(start.elapsed()).filter(|left| !left.is_zero()) {
        match open(pid, &[], None, |process| round(pid, process, left.min(ROUND), walks()))
            .flatten()
        {
            Ok(found) => deliver(found),
            Err(Error::NotFound(_)) if !is_first => break,
            Err(error) => return Err(error),
        }
        is_first = false;
    }
    Ok(())
}

fn round(
    pid: u32,
    process: Opened<'_>,
    length: Duration,
    mut walks: Walks<'_>,
) -> Result<Inspection, Error> {
    let Opened { mut snapshot, tasks, stacks, .. } = process;
    let has_second_cpu = thread::available_parallelism().is_ok_and(|cpus| cpus.get() > 1);
    let (start, mut longest_pause) = (Instant::now(), Duration::ZERO);
    for tick in 0..length.as_nanos().div_ceil(PERIOD.as_nanos()) as u32 {
        // Uneven, so that the samples do not keep step with the program's own timers.
        let due = PERIOD * tick + PERIOD * (tick.wrapping_mul(0x9e37_79b9) >> 24) / 256;
        thread::sleep(due.saturating_sub(start.elapsed()));
        let Some(mut tids) =
            proc::threads(pid as Tid).ok().filter(|_| start.elapsed() < length + PERIOD)
        else {
            break;
        };
        tids.retain(|&tid| {
            tasks
                .open(tid, "syscall")
                .and_then(|call| asleep::line(&call))
                .is_none_or(|line| line == "running")
        });
        let mut outcomes = Vec::new();
        let _end = DeferredEnd::new();
        let work = || {
            stop::each(&tids, &mut stacks.clone(), GiveWay::new(has_second_cpu), |it| {
                outcomes.push(it)
            })
        };
        // The end of the tracing thread lets go of any thread that never stopped.
        let pause = thread::scope(|scope| {
            // Not on another CPU than ours, which may be the one that the program is running on.
            let tracer = thread::Builder::new().spawn_scoped(scope, work);
            io::Result::Ok(tracer?.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)))
        });
        longest_pause = longest_pause
            .max(pause.map_err(|cause| Error::io("start a thread to trace with", &cause))?);
        let mut batch = Batch::default();
        for (tid, outcome) in tids.into_iter().zip(outcomes) {
            match outcome {
                Outcome::Stopped(registers @ Some(_), saved)
                    if registers.is_some_and(|it| it.arch() == snapshot.arch) =>
                {
                    batch
                        .threads
                        .push((SavedThread { id: tid as u64, name: None, registers }, saved));
                }
                Outcome::Refused(cause) => return Err(denied(pid, &cause)),
                _ => {}
            }
        }
        snapshot.turn_to(batch);
        walks.add(&mut snapshot);
    }
    snapshot.turn_to(Batch::default());
    let mut found = walks.finish(snapshot, None);
    // Some had fallen asleep by the time that they stopped.
    found.report.threads.to_mut().retain(|thread| thread.state != Some(State::Sleeping));
    Ok(Inspection { longest_pause, ..found })
}
