//! Symbol sources from the command line, and what their search tells the user.

use std::{
    collections::HashSet,
    path::PathBuf,
    sync::{Mutex, PoisonError},
};

use barewalk_report::{Harmless, signature::is_system_module};
use barewalk_symbols::{Event, Sources, Symbolizer};
use indicatif::ProgressBar;

use crate::present::complain;

/// Checks the value of `--symbols` or `--binaries`, so that a slip is not taken for missing files.
pub(crate) fn source(value: PathBuf) -> Result<PathBuf, String> {
    Sources::default().add(&value).map_err(|error| error.to_string())?;
    Ok(value)
}

/// `given` and the environment's sources. Without `download`, no server of the latter is asked.
pub(crate) fn sources<'a>(given: impl IntoIterator<Item = &'a PathBuf>, download: bool) -> Sources {
    let mut sources = Sources::default();
    for source in given {
        sources.add(source).unwrap_or_else(complain);
    }
    sources.add_environment(download);
    sources
}

pub(crate) fn symbolizer(sources: Sources, were_asked_for: bool) -> Symbolizer {
    Symbolizer::new(sources, listener(were_asked_for))
}

/// For reports from other machines, whose paths mean nothing here. The system's libraries are not
/// missed, since they are in no signature.
pub(crate) fn for_foreign_reports(given: &[PathBuf], download: bool) -> Symbolizer {
    let (mut sources, tell) = (sources(given, download), listener(!given.is_empty()));
    sources.ignore_recorded_paths();
    Symbolizer::new(sources, move |event| match event {
        Event::Missing { module } if is_system_module(module) => {}
        event => tell(event),
    })
}

/// Tells of downloads and, if names were asked for, of what is lacking.
pub(crate) fn listener(were_asked_for: bool) -> impl Fn(Event<'_>) + Send + Sync {
    let told = Mutex::new((None::<ProgressBar>, HashSet::new()));
    move |event| {
        let (progress, said) = &mut *told.lock().unwrap_or_else(PoisonError::into_inner);
        if let Event::Downloading { .. } = event {
            let style = || crate::parallel::style("{wide_msg}");
            let line = progress.get_or_insert_with(|| ProgressBar::no_length().with_style(style()));
            return line.set_message(Harmless(event).to_string());
        }
        if let Some(line) = progress.take() {
            line.finish_and_clear();
        }
        let is_download = matches!(event, Event::Downloaded { .. } | Event::DownloadFailed { .. });
        if (is_download || were_asked_for) && said.insert(event.to_string()) {
            complain(event);
        }
    }
}
