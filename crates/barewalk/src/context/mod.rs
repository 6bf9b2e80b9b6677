//! What a report says besides its stacks. A handler can read all of it without a lock.

pub(crate) mod attachments;
pub(crate) mod breadcrumbs;
pub(crate) mod notes;

use std::path::Path;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use barewalk_report::{Id, Report};

use crate::store::{Cap, Store};
use crate::sys::{self, Fixed};

/// Learnt at install, since a sandbox may forbid the calls later.
static SYSTEM: OnceLock<(Fixed<160>, [u64; 2])> = OnceLock::new();

pub(crate) fn prepare() {
    SYSTEM.get_or_init(|| (sys::system_name(), sys::random_seed()));
}

pub(crate) fn system() -> Option<&'static str> {
    SYSTEM.get().map(|(name, _)| &**name).filter(|name| !name.is_empty())
}

/// A forked child has its parent's seed, but another process id.
pub(crate) fn new_id() -> Id {
    static COUNT: AtomicUsize = AtomicUsize::new(0);
    let now = sys::since_1970();
    let seed = SYSTEM
        .get()
        .map_or([(&raw const now).addr() as u64, (&raw const COUNT).addr() as u64], |it| it.1);
    let moment = [
        now.as_secs(),
        now.subsec_nanos().into(),
        std::process::id().into(),
        COUNT.fetch_add(1, Relaxed) as u64,
    ];
    Id(seed.map(|half| moment.into_iter().chain(seed).fold(half, sys::mix)))
}

/// Adds what the handler adds to its own reports, to one of another process of this machine.
pub fn stamp(report: &mut Report<'_>, folder: Option<&Path>) {
    prepare();
    report.id = Some(new_id());
    report.installation =
        folder.and_then(|folder| Store::new(folder, Cap::default()).ok()?.installation());
    report.process.system = system().map(Into::into);
}
