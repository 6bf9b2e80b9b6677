//! Works on many files at once, and hands the results on in their order.

use std::{
    num::NonZero,
    panic,
    sync::{Mutex, PoisonError, mpsc},
    thread,
};

use indicatif::{ProgressBar, ProgressStyle};

/// Bounds the results that wait in memory behind one slow file.
const MAX_WAITING: usize = 256;

/// Calls `work` for each item on every core, and `deliver` on this thread, until that fails.
/// Where no thread can be started, this one does the work too. Meanwhile a terminal shows the progress.
pub(crate) fn for_each_in_order<T: Sync, R: Send, E>(
    items: &[T],
    work: impl Fn(&T) -> R + Sync,
    mut deliver: impl FnMut(&T, R) -> Result<(), E>,
) -> Result<(), E> {
    if let [only] = items {
        return deliver(only, work(only));
    }
    let progress = progress_bar(items.len());
    let (promises, in_order) = mpsc::sync_channel(MAX_WAITING);
    let queue = Mutex::new((items.iter(), promises));
    let take = || {
        let (items, promises) = &mut *queue.lock().unwrap_or_else(PoisonError::into_inner);
        let (item, (result, promise)) = (items.next()?, mpsc::sync_channel(1));
        promises.send(promise).ok().map(|()| (item, result))
    };
    let workers = thread::available_parallelism().map_or(1, NonZero::get).min(items.len());
    let outcome = thread::scope(|scope| {
        let serve = || {
            while let Some((item, result)) = take() {
                drop(result.send(work(item)));
            }
        };
        let spawn = |_| thread::Builder::new().spawn_scoped(scope, serve).ok();
        let workers: Vec<_> = (0..workers).map_while(spawn).collect();
        // A promise is broken only by a worker's panic, which is passed on below.
        let mut promised = in_order.into_iter();
        let result = |item| match workers.is_empty() {
            true => Some((item, work(item))),
            false => Some((item, promised.next()?.recv().ok()?)),
        };
        let outcome = items.iter().map_while(result).try_for_each(|(item, result)| {
            progress.inc(1);
            progress.suspend(|| deliver(item, result))
        });
        drop(promised);
        // The scope alone returns while they are still ending, and exiting then can hang Wine.
        for worker in workers {
            worker.join().unwrap_or_else(|cause| panic::resume_unwind(cause));
        }
        outcome
    });
    progress.finish_and_clear();
    outcome
}

/// It draws nothing unless stderr is a terminal.
fn progress_bar(length: usize) -> ProgressBar {
    ProgressBar::new(length as u64).with_style(style("{pos}/{len} files {wide_bar} {eta}"))
}

pub(crate) fn style(template: &'static str) -> ProgressStyle {
    ProgressStyle::with_template(template).expect("the template is valid")
}
