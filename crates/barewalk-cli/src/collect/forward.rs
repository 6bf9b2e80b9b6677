//! Names the frames of received reports, and sends them on.

use std::{
    collections::BTreeSet,
    io,
    panic::{AssertUnwindSafe, catch_unwind},
    path::{Path, PathBuf},
    sync::mpsc,
    thread,
    time::{Duration, Instant},
};

use barewalk_send::{Outcome, Sender};
use barewalk_symbols::Symbolizer;

use crate::{
    inputs::{Content, Input},
    names,
    send::Tally,
};

const FIRST_PAUSE: Duration = Duration::from_secs(1);
const LONGEST_PAUSE: Duration = Duration::from_secs(300);
/// A symbolizer remembers its misses, and new symbols may have been put in place.
const SYMBOLIZER_LIFE: Duration = Duration::from_secs(60);

/// Begins with the files that are there, and takes more from the channel.
pub(super) fn start(
    dsn: &str,
    symbols: Vec<PathBuf>,
    files: Vec<PathBuf>,
) -> io::Result<mpsc::Sender<PathBuf>> {
    let (sender, (announce, arrivals)) = (Sender::new(dsn)?.forwarding(), mpsc::channel());
    let new_symbolizer = move || (names::for_foreign_reports(&symbols, false), Instant::now());
    thread::Builder::new().spawn(move || {
        let (mut waiting, mut pause, mut symbolizer) = (files, FIRST_PAUSE, new_symbolizer());
        loop {
            if waiting.is_empty() {
                let Ok(file) = arrivals.recv() else { return };
                waiting.push(file);
            }
            waiting.extend(arrivals.try_iter());
            if symbolizer.1.elapsed() > SYMBOLIZER_LIFE {
                symbolizer = new_symbolizer();
            }
            let has_progress;
            (waiting, has_progress) = send(&sender, &symbolizer.0, &waiting);
            pause = if has_progress { FIRST_PAUSE } else { pause };
            if !waiting.is_empty() {
                thread::sleep(pause);
                pause = (2 * pause).min(LONGEST_PAUSE);
            }
        }
    })?;
    Ok(announce)
}

/// Gives the files that are left, and whether any was sent.
fn send(sender: &Sender, symbolizer: &Symbolizer, files: &[PathBuf]) -> (Vec<PathBuf>, bool) {
    let load = |path: &Path| -> Box<dyn Iterator<Item = Result<String, String>>> {
        let reports = match Input::named(path.into()).open() {
            Ok(Content::Reports(reports)) => reports,
            Err(reason) if path.try_exists().unwrap_or(true) => {
                return Box::new([Err(reason)].into_iter());
            }
            // It has been cleared away meanwhile.
            _ => return Box::new(std::iter::empty()),
        };
        Box::new(reports.map(|read| {
            let mut saved = read?;
            // One odd report must not end all forwarding.
            _ = catch_unwind(AssertUnwindSafe(|| symbolizer.name_frames(&mut saved.report, &[])));
            Ok(saved.to_json())
        }))
    };
    let (mut left, mut has_progress, mut tally) = (BTreeSet::new(), false, Tally::default());
    sender.send_files(files, &load, &mut |path, outcome| {
        has_progress |= outcome == Outcome::Sent;
        left.extend(matches!(outcome, Outcome::Unsent(_)).then(|| path.to_owned()));
        tally.add(path, outcome);
    });
    tally.finish();
    (left.into_iter().collect(), has_progress)
}
