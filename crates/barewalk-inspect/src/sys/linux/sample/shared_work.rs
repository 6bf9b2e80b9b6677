//! Shares the making of things with a second CPU, while the caller alone uses them.

use std::{
    sync::{
        atomic::{AtomicUsize, Ordering::Relaxed},
        mpsc,
    },
    thread,
};

use super::idle_cpu;

/// How many results may wait, since each may be large.
const BACKLOG: usize = 2;

/// Gives `take` what `make` makes of each item, in any order.
pub(super) fn share<Item: Sync, Made: Send>(
    items: &[Item],
    mut make: impl FnMut(&Item) -> Made + Clone + Send,
    mut take: impl FnMut(Made),
) {
    let taken = AtomicUsize::new(0);
    let next = || items.get(taken.fetch_add(1, Relaxed));
    thread::scope(|scope| {
        let (sender, receiver) = mpsc::sync_channel(BACKLOG);
        let mut make_too = make.clone();
        // Where no thread can be started, the caller makes them all.
        let helper = idle_cpu::spawn(scope, move || {
            while next().is_some_and(|item| sender.send(make_too(item)).is_ok()) {}
        });
        let mut ready = || {
            let made = receiver.try_recv().ok().or_else(|| next().map(&mut make));
            made.or_else(|| receiver.recv().ok())
        };
        std::iter::from_fn(&mut ready).for_each(&mut take);
        // A scope does not wait for a thread's very end.
        if let Ok(Err(panic)) = helper.map(thread::ScopedJoinHandle::join) {
            std::panic::resume_unwind(panic);
        }
    });
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_item_is_taken_once() {
        let (items, mut taken) = (Vec::from_iter(0..1000), Vec::new());
        share(&items, |&item| item, |made| taken.push(made));
        taken.sort_unstable();
        assert_eq!(taken, items);
    }
}
