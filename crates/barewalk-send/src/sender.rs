//! Decides which reports go, and records what became of each.

use std::{
    collections::{HashMap, HashSet},
    fs, io,
    path::{Path, PathBuf},
    sync::atomic::{AtomicU64, Ordering::Relaxed},
    time::{SystemTime, UNIX_EPOCH},
};

use barewalk_http::Client;
use barewalk_report::{
    Utc,
    folder::{self, Kind},
    grouping::Signature,
};

use crate::{
    Consent, Load, Pending, background,
    dsn::Dsn,
    home::Home,
    pending,
    receipt::{self, Entry, Receipt},
    transport::{self, Verdict},
};

const DAY_SECONDS: u64 = 24 * 60 * 60;
/// So many of one day's reports of one signature are all sent. Of the rest, one in 16 is.
const UNTHINNED_REPORTS: usize = 50;
const THINNING: u64 = 16;
/// A wrong key or address sets a report aside only after so many tries.
const MAX_DOUBTS: usize = 3;
const MAX_FAILURES_IN_A_ROW: usize = 3;

/// What became of one report.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Outcome {
    /// The server has accepted it.
    Sent,
    /// It was left out as one of many repeats.
    Thinned,
    /// The user refused it.
    Declined,
    /// The server refused it for this reason, and it is set aside.
    Refused(String),
    /// It will be tried again next time.
    Unsent(String),
}

type Ask = dyn Fn(&Pending) -> Consent + Send + Sync;

/// Sends each saved report once.
pub struct Sender {
    dsn: Dsn,
    has_minidumps: bool,
    consent: Option<Box<Ask>>,
    home: Home,
    thins: bool,
    /// Whether a person has asked for this try. Otherwise a day's tries count as one.
    is_attended: bool,
    /// When the server's wait ends, in milliseconds since 1970.
    not_before: AtomicU64,
}

impl Sender {
    /// For a DSN such as `https://KEY@crashes.example.org/1`.
    ///
    /// # Errors
    /// If the DSN is not of that form.
    pub fn new(dsn: &str) -> io::Result<Self> {
        let (dsn, home, not_before) = (Dsn::parse(dsn)?, Home::of_user(), AtomicU64::new(0));
        Ok(Self {
            dsn,
            has_minidumps: false,
            consent: None,
            home,
            thins: true,
            is_attended: false,
            not_before,
        })
    }

    /// Whether to send a report's minidump too. It holds the stacks' contents, and is not cleaned.
    pub fn minidumps(self, has_minidumps: bool) -> Self {
        Self { has_minidumps, ..self }
    }

    /// Has `ask` decide about each report. It runs on the sending thread, and may take its time. It
    /// is asked again about a report that it allowed, if that could not be sent.
    pub fn consent(self, ask: impl Fn(&Pending) -> Consent + Send + Sync + 'static) -> Self {
        Self { consent: Some(Box::new(ask)), ..self }
    }

    /// For a person's own command.
    #[doc(hidden)]
    pub fn attended(self, is_attended: bool) -> Self {
        Self { is_attended, ..self }
    }

    /// For reports of other machines, which their own senders have cleaned and thinned.
    #[doc(hidden)]
    pub fn forwarding(self) -> Self {
        Self { has_minidumps: true, home: Home::default(), thins: false, ..self }
    }

    /// Does [`send_folder`](Self::send_folder) on a new thread, and returns at once. The program may
    /// exit at any time; what is unsent then goes next time.
    ///
    /// # Errors
    /// If no thread can be started.
    pub fn send_in_background(self, folder: impl AsRef<Path>) -> io::Result<()> {
        let folder = std::path::absolute(folder)?;
        background::spawn(move || drop(self.send_folder(folder)))
    }

    /// Sends the reports in a report folder, and tells of each that was not settled before.
    ///
    /// # Errors
    /// If the folder exists and cannot be read.
    pub fn send_folder(&self, folder: impl AsRef<Path>) -> io::Result<Vec<(PathBuf, Outcome)>> {
        let files = reports_in_folder(folder.as_ref())?;
        let mut outcomes = Vec::new();
        let tell = &mut |path: &Path, outcome| outcomes.push((path.into(), outcome));
        self.send_files(&files, &|path| pending::load(path), tell);
        Ok(outcomes)
    }

    /// Likewise for files of any kind.
    #[doc(hidden)]
    pub fn send_files(
        &self,
        files: &[PathBuf],
        load: Load<'_>,
        tell: &mut dyn FnMut(&Path, Outcome),
    ) {
        let (mut round, unsettled) = Round::begin(self, files);
        for path in unsettled {
            let done = match &round.obstacle() {
                Some(obstacle) => Err(obstacle.clone()),
                None => round
                    .send_file(path, load, &mut |outcome| tell(path, outcome))
                    .map_err(|error| format!("cannot keep a receipt beside it: {error}")),
            };
            done.unwrap_or_else(|reason| tell(path, Outcome::Unsent(reason)));
        }
    }

    /// Shows what [`send_files`](Self::send_files) would send, and changes nothing.
    #[doc(hidden)]
    pub fn preview(
        &self,
        files: &[PathBuf],
        load: Load<'_>,
        show: &mut dyn FnMut(&Path, Result<Pending, String>),
    ) {
        let (mut round, unsettled) = Round::begin(self, files);
        for path in unsettled {
            for pending in load(path).map(|json| self.prepare(path, json)) {
                if pending.as_ref().map_or(true, |it| round.is_open(it) && !round.thins(it).1) {
                    round.settled.extend(pending.iter().map(|it| it.id.to_string()));
                    show(path, pending);
                }
            }
        }
    }

    fn prepare(&self, path: &Path, json: Result<String, String>) -> Result<Pending, String> {
        Pending::new(path, &json?, &self.home, self.has_minidumps)
    }
}

/// Only those that barewalk has saved there.
///
/// # Errors
/// If the folder exists and cannot be read.
pub fn reports_in_folder(folder: &Path) -> io::Result<Vec<PathBuf>> {
    let mut files = reports_in(folder)?;
    files.extend(reports_in(&folder.join(folder::UNPRIVILEGED)).unwrap_or_default());
    files.sort();
    Ok(files)
}

fn reports_in(folder: &Path) -> io::Result<Vec<PathBuf>> {
    let is_report = |entry: &fs::DirEntry| {
        matches!(entry.file_name().to_str().and_then(folder::parse), Some((_, Kind::Json)))
            && entry.file_type().is_ok_and(|kind| kind.is_file())
    };
    match fs::read_dir(folder) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(Vec::new()),
        entries => Ok(entries?.flatten().filter(is_report).map(|entry| entry.path()).collect()),
    }
}

fn now() -> u64 {
    SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default().as_millis() as u64
}

/// One pass over some files.
struct Round<'a> {
    sender: &'a Sender,
    server: String,
    client: Option<Client>,
    settled: HashSet<String>,
    /// When each report was refused.
    doubts: HashMap<String, Vec<u64>>,
    repeats: HashMap<String, usize>,
    failures: usize,
    last_failure: String,
}

impl<'a> Round<'a> {
    /// Also gives the files that have work left. Those tried last come last, so that none blocks the rest.
    fn begin<'f>(sender: &'a Sender, files: &'f [PathBuf]) -> (Self, Vec<&'f Path>) {
        let mut round = Self {
            sender,
            server: sender.dsn.name(),
            client: None,
            settled: HashSet::new(),
            doubts: HashMap::new(),
            repeats: HashMap::new(),
            failures: 0,
            last_failure: String::new(),
        };
        let mut unsettled = Vec::new();
        for path in files {
            let ((entries, tried), version) = (receipt::peek(path), receipt::version_of(path));
            let is_settled = entries.iter().any(|entry| {
                matches!(entry, Entry::Settled { server, file } if *server == round.server && *file == version)
            });
            unsettled.extend((!is_settled).then_some((tried, path.as_path())));
            for entry in entries {
                match &entry {
                    Entry::Sent { repeats, .. } | Entry::Thinned { repeats, .. } => {
                        *round.repeats.entry(repeats.clone()).or_default() += 1;
                    }
                    Entry::Refused { id, server, time, .. } if *server == round.server => {
                        round.doubts.entry(id.clone()).or_default().push(*time);
                    }
                    _ => {}
                }
                round.heed(entry);
            }
        }
        unsettled.sort_by_key(|&(tried, _)| tried);
        (round, unsettled.into_iter().map(|(_, path)| path).collect())
    }

    fn heed(&mut self, entry: Entry) {
        match entry {
            Entry::Sent { id, .. } | Entry::Thinned { id, .. } | Entry::Declined { id } => {
                self.settled.insert(id);
            }
            Entry::Refused { id, server, is_final: true, .. } if server == self.server => {
                self.settled.insert(id);
            }
            // A longer wait was recorded before the clock was set back.
            Entry::Wait { server, until }
                if server == self.server && until <= now() + 1000 * DAY_SECONDS =>
            {
                self.sender.not_before.fetch_max(until, Relaxed);
            }
            _ => {}
        }
    }

    fn obstacle(&self) -> Option<String> {
        let until = self.sender.not_before.load(Relaxed);
        if until > now() {
            return Some(format!(
                "the server has asked to wait until {}",
                Utc(until.div_ceil(1000))
            ));
        }
        (self.failures >= MAX_FAILURES_IN_A_ROW).then(|| self.last_failure.clone())
    }

    fn is_open(&self, pending: &Pending) -> bool {
        !self.settled.contains(&pending.id.to_string())
    }

    /// Counts the report. Gives what it is a repeat of, and whether it is left out.
    fn thins(&mut self, pending: &Pending) -> (String, bool) {
        let report = &pending.report;
        let day = report.process.unix_seconds.unwrap_or(now() / 1000) / DAY_SECONDS;
        let installation = report.installation.map_or(0, |id| id.0[0]);
        let repeats = format!("{day} {installation:x} {:x}", Signature::of(report).id);
        let count = self.repeats.entry(repeats.clone()).or_default();
        *count += 1;
        let is_drawn = (pending.id.0[0] >> 32).is_multiple_of(THINNING);
        (repeats, self.sender.thins && *count > UNTHINNED_REPORTS && !is_drawn)
    }

    fn send_file(
        &mut self,
        path: &Path,
        load: Load<'_>,
        tell: &mut dyn FnMut(Outcome),
    ) -> io::Result<()> {
        let (file, mut reports) = (receipt::version_of(path), load(path).peekable());
        // A file that holds no report gets no receipt either.
        while let Some(Err(reason)) = reports.next_if(Result::is_err) {
            tell(Outcome::Unsent(reason));
        }
        if reports.peek().is_none() {
            return Ok(());
        }
        let (mut receipt, entries) = Receipt::take(path)?;
        // Another sender may have been at it meanwhile.
        entries.into_iter().for_each(|entry| self.heed(entry));
        let mut is_settled = true;
        for pending in reports.map(|json| self.sender.prepare(path, json)) {
            let outcome = match pending {
                Ok(pending) if !self.is_open(&pending) => continue,
                Ok(pending) => self.settle(pending, &mut receipt)?,
                Err(reason) => Outcome::Unsent(reason),
            };
            is_settled &= !matches!(outcome, Outcome::Unsent(_));
            tell(outcome);
        }
        if is_settled {
            receipt.add(&Entry::Settled { server: self.server.clone(), file })?;
        }
        Ok(())
    }

    fn settle(&mut self, pending: Pending, receipt: &mut Receipt) -> io::Result<Outcome> {
        if let Some(obstacle) = self.obstacle() {
            return Ok(Outcome::Unsent(obstacle));
        }
        let (id, (repeats, is_thinned)) = (pending.id.to_string(), self.thins(&pending));
        let ask = || self.sender.consent.as_ref().map_or(Consent::Allow, |ask| ask(&pending));
        let (entries, outcome) = match (!is_thinned).then(ask) {
            None => (vec![Entry::Thinned { id, repeats: repeats.clone() }], Outcome::Thinned),
            Some(Consent::Postpone) => (vec![], Outcome::Unsent("it was postponed".into())),
            Some(Consent::Refuse) => (vec![Entry::Declined { id }], Outcome::Declined),
            Some(Consent::Allow) => self.post(pending, repeats.clone()),
        };
        // A report that has not arrived stands for no other.
        if !matches!(outcome, Outcome::Sent | Outcome::Thinned) {
            self.repeats.entry(repeats).and_modify(|count| *count -= 1);
        }
        for entry in entries {
            receipt.add(&entry)?;
            self.heed(entry);
        }
        Ok(outcome)
    }

    fn post(&mut self, mut pending: Pending, repeats: String) -> (Vec<Entry>, Outcome) {
        let dsn = &self.sender.dsn;
        let client = match self.client.take().map_or_else(|| transport::client(dsn), Ok) {
            Ok(client) => self.client.insert(client),
            Err(reason) => return (vec![], self.fail(MAX_FAILURES_IN_A_ROW, reason)),
        };
        let mut answer = transport::post(client, dsn, pending.envelope());
        // The minidump goes first, and then the attachments.
        while matches!(answer.verdict, Verdict::TooLarge) && pending.companions.pop().is_some() {
            answer = transport::post(client, dsn, pending.envelope());
        }
        let (id, server, reason) = (pending.id.to_string(), self.server.clone(), answer.reason);
        let wait =
            Entry::Wait { server: server.clone(), until: now() + 1000 * answer.wait_seconds };
        let mut entries = Vec::from_iter((answer.wait_seconds > 0).then_some(wait));
        let outcome = match answer.verdict {
            Verdict::Unreachable => self.fail(MAX_FAILURES_IN_A_ROW, reason),
            Verdict::Failed => self.fail(1, reason),
            Verdict::Accepted => {
                self.failures = 0;
                entries.push(Entry::Sent { id, repeats });
                Outcome::Sent
            }
            verdict => {
                let (earlier, time) = (self.doubts.get(&id).map_or(&[][..], Vec::as_slice), now());
                let counts = self.sender.is_attended
                    || earlier.last().is_none_or(|last| last.abs_diff(time) > 1000 * DAY_SECONDS);
                let is_final = !matches!(verdict, Verdict::Doubted)
                    || counts && earlier.len() + 1 >= MAX_DOUBTS;
                if counts || is_final {
                    entries.push(Entry::Refused {
                        id,
                        server,
                        reason: reason.clone(),
                        is_final,
                        time,
                    });
                }
                if is_final { Outcome::Refused(reason) } else { Outcome::Unsent(reason) }
            }
        };
        (entries, outcome)
    }

    fn fail(&mut self, weight: usize, reason: String) -> Outcome {
        self.failures += weight;
        self.last_failure.clone_from(&reason);
        Outcome::Unsent(reason)
    }
}
