//! What a running process's threads wait for.
//!
//! They are sampled one after another, so a cycle among the samples may never have existed. Here
//! each wait is read again, and counts only if its thread slept while all were read.

use std::{thread, time::Duration};

use barewalk_examine::waits::mutex_holder;
use barewalk_report::{Report, State};
use barewalk_unwind::Memory;

use super::asleep;
use crate::{
    sys::linux::{
        Tid,
        proc::{Status, Tasks},
    },
    why,
};

/// A thread that was stopped for its sample needs a moment to fall asleep again.
const ATTEMPTS: usize = 20;
const PAUSE: Duration = Duration::from_millis(1);

/// `suspects` are the threads that were read in their sleep, and seemed to wait for a mutex.
pub(super) fn settle(report: &mut Report<'_>, pid: Tid, suspects: &[u64], memory: &dyn Memory) {
    let (arch, Ok(tasks)) = (report.arch, Tasks::of(pid)) else { return };
    let is_stopped = Status::of(pid).is_some_and(|status| status.field("State").starts_with('T'));
    let mut waiters = Vec::new();
    for thread in report.threads.to_mut() {
        let is_stuck =
            || Status::of(thread.id as Tid).is_some_and(|it| it.field("State").starts_with('D'));
        if is_stopped {
            thread.state = Some(State::Stopped);
        } else if thread.registers.is_none() && is_stuck() {
            thread.state = Some(State::Uninterruptible);
        }
        if thread.waits_for.take().is_some() || suspects.contains(&thread.id) {
            waiters.push(thread);
        }
    }
    for attempt in 1..=ATTEMPTS {
        let look = |id: u64| {
            ["schedstat", "syscall"].map(|name| asleep::line(&tasks.open(id as Tid, name)?))
        };
        let before = Vec::from_iter(waiters.iter().map(|thread| look(thread.id)));
        for (thread, [_, call]) in waiters.iter_mut().zip(&before) {
            let arguments = call.as_ref().and_then(|line| asleep::futex_arguments(line, arch));
            thread.waits_for = arguments.and_then(|it| mutex_holder(memory, arch.word_bytes(), it));
        }
        for (thread, before) in waiters.iter_mut().zip(&before) {
            thread.waits_for.take_if(|_| look(thread.id) != *before);
        }
        if attempt == ATTEMPTS || waiters.iter().all(|thread| thread.waits_for.is_some()) {
            break;
        }
        thread::sleep(PAUSE);
    }
    why::name_deadlock(report);
}
