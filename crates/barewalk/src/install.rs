//! Installing, with options.

use std::{io, path::PathBuf};

use crate::environment::Environment;
use crate::handler::{self, Order, Reporter};
use crate::store::{Cap, Store};
use crate::{context, panics, sys};

/// Installs the crash handler with the default options; see [`Builder::install`].
pub fn install() -> io::Result<()> {
    Builder::new().install()
}

/// The crash handler's options.
///
/// ```no_run
/// barewalk::Builder::new().report_dir("crashes").version("1.4.2").minidump(true).install()?;
/// # Ok::<(), std::io::Error>(())
/// ```
#[derive(Clone, Debug)]
#[must_use = "options take effect with `install`"]
pub struct Builder {
    report_dir: Option<PathBuf>,
    cap: Cap,
    minidump: bool,
    version: String,
    order: Order,
    handlers: bool,
    /// A pointer, so that a program that never wants the hook need not link it.
    hook_panics: Option<fn()>,
}

impl Default for Builder {
    fn default() -> Self {
        Self::new()
    }
}

impl Builder {
    /// The default options: text on standard error, and no files.
    #[inline]
    pub fn new() -> Self {
        Self {
            report_dir: None,
            cap: Cap::default(),
            minidump: false,
            version: String::new(),
            order: Order::EarlierHandlerFirst,
            handlers: true,
            hook_panics: Some(panics::hook),
        }
    }

    /// Also saves each report as JSON in `folder`, which is made at install.
    /// `BAREWALK_REPORT_DIR` overrides it.
    pub fn report_dir(self, folder: impl Into<PathBuf>) -> Self {
        Self { report_dir: Some(folder.into()), ..self }
    }

    /// Keeps at most `count` reports in the folder: 100 by default, and at least one. The newest
    /// always stays, and the oldest of the most repeated crash goes first. `BAREWALK_MAX_REPORTS`
    /// overrides it.
    pub fn max_reports(self, count: usize) -> Self {
        Self { cap: Cap { reports: Some(count), ..self.cap }, ..self }
    }

    /// Likewise keeps the folder's files within so many `bytes`. The default is 100 MiB, or 1 MiB
    /// for each of [`max_reports`](Self::max_reports) if that is more. `BAREWALK_MAX_BYTES` overrides it.
    pub fn max_bytes(self, bytes: u64) -> Self {
        Self { cap: Cap { bytes: Some(bytes), ..self.cap }, ..self }
    }

    /// Saves a minidump beside each JSON report, as `BAREWALK_MINIDUMP=1` does. Unlike the JSON,
    /// it holds the contents of the stacks.
    pub fn minidump(self, wanted: bool) -> Self {
        Self { minidump: wanted, ..self }
    }

    /// The program's own version, for its reports.
    pub fn version(self, version: impl Into<String>) -> Self {
        Self { version: version.into(), ..self }
    }

    /// On Linux, reports before an earlier signal handler runs, as `BAREWALK_REPORT_FIRST=1` does.
    /// It is for handlers that call `_exit`: faults that they recover from get reported too.
    pub fn report_first(self, first: bool) -> Self {
        Self { order: if first { Order::ReportFirst } else { Order::EarlierHandlerFirst }, ..self }
    }

    /// With `false`, hooks no signal or exception: the options then serve the program's own
    /// calls of [`report`](crate::report).
    pub fn handlers(self, wanted: bool) -> Self {
        Self { handlers: wanted, ..self }
    }

    /// With `false`, leaves Rust's panic hook alone. A panic that aborts is then reported without
    /// its message, and one that unwinds out of `main` is not reported.
    #[inline]
    pub fn panics(self, wanted: bool) -> Self {
        Self { hook_panics: wanted.then_some(panics::hook), ..self }
    }

    /// Reserves the reporter's memory and hooks the fatal signals or exceptions. A second call
    /// replaces the options.
    ///
    /// # Errors
    /// If memory cannot be reserved, or the folder's path is unusable. A folder that cannot be made
    /// is no error, but is named on standard error.
    pub fn install(self) -> io::Result<()> {
        let options = self.with_environment();
        // Every program that runs without stderr would otherwise leave an empty folder.
        let is_wanted_now = options.report_dir.is_some();
        let folder = options.report_dir.or_else(sys::folder_for_lack_of_stderr);
        let mut store = folder.map(|folder| Store::new(&folder, options.cap)).transpose()?;
        context::prepare();
        handler::prepare()?;
        if let Some(store) = store.as_mut().filter(|_| is_wanted_now) {
            store.prepare();
        }
        let reporter = Reporter::new(store, options.minidump, &options.version)?;
        #[cfg(windows)]
        let reporter = reporter.with_spare_store(|| {
            Store::new(&sys::platform::folder_for_loss_of_stderr()?, options.cap).ok()
        });
        handler::set_reporter(Some(reporter));
        let hook_panics = options.hook_panics.filter(|_| options.handlers);
        panics::watch(hook_panics.is_some());
        hook_panics.inspect(|hook| hook());
        if options.handlers {
            return handler::hook(options.order);
        }
        handler::unhook();
        Ok(())
    }

    fn with_environment(mut self) -> Self {
        let Environment { report_dir, cap, minidump, report_first } = Environment::read();
        self.report_dir = report_dir.or(self.report_dir);
        self.cap =
            Cap { reports: cap.reports.or(self.cap.reports), bytes: cap.bytes.or(self.cap.bytes) };
        self.minidump |= minidump;
        if report_first {
            self.order = Order::ReportFirst;
        }
        self
    }
}

/// Gives the signals or exceptions back to their earlier handlers, and forgets the options.
pub fn uninstall() {
    handler::unhook();
    panics::watch(false);
    handler::set_reporter(None);
}

/// Prepares the calling thread, so that its stack overflow can be reported. Threads of
/// [`std::thread`] in a Rust program, and the one that called [`install`], need no such call.
pub fn thread_init() -> io::Result<()> {
    sys::thread_init()
}

/// The JSON reports in the installed handler's folder, oldest first; none where it has no folder.
/// A report's minidump has the same name, ending in `.dmp`.
pub fn earlier_reports() -> io::Result<Vec<PathBuf>> {
    handler::store().map_or(Ok(Vec::new()), |store| store.reports())
}
