//! Downloads. A file is kept only if it is whole and has the right identity.

use std::{
    env, fs,
    io::{self, Read, Write},
    path::{Path, PathBuf},
    sync::{
        OnceLock,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
    time::Duration,
};

use barewalk_http::{Client, reqwest};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};

use super::{
    cache::{keep, temporary, unpack},
    default_cache, layout,
    layout::Key,
    misses,
};
use crate::{
    Event,
    event::Listener,
    formats,
    identity::{Format, Identity},
};

/// How long a server may be silent. A download may take any time while bytes arrive.
const DEFAULT_STALL: Duration = Duration::from_secs(15);
/// debuginfod may take long to unpack a package, and its own client waits this long.
const DEBUGINFOD_STALL: Duration = Duration::from_secs(90);
const ATTEMPTS: usize = 3;
/// A server that is silent or out of reach this often in a row is not asked again.
const MAX_SILENCES: usize = 2;
const PAUSE_BETWEEN_ATTEMPTS: Duration = Duration::from_millis(200);
/// The largest PDBs have a few gigabytes. An endless answer must not fill the disk.
const MAX_FILE_BYTES: u64 = 32 << 30;
const CHUNK_BYTES: usize = 256 << 10;
const ENCODED: &AsciiSet =
    &NON_ALPHANUMERIC.remove(b'/').remove(b'.').remove(b'-').remove(b'_').remove(b'~');

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Protocol {
    SymbolServer,
    Debuginfod,
    Either,
}

#[derive(Debug)]
pub(crate) struct Server {
    url: String,
    protocol: Protocol,
    cache: PathBuf,
    is_online: AtomicBool,
    has_forbidden: AtomicBool,
    has_two_tiers: OnceLock<bool>,
    client: OnceLock<Result<Client, String>>,
}

/// Says why a file is not the one that was asked for.
pub(crate) type Check<'a> = &'a dyn Fn(&Identity) -> Result<(), String>;

enum Failure {
    Absent,
    /// As S3 answers for a file that it lacks.
    Forbidden,
    /// Another attempt may succeed.
    Passing(String),
    Silent(String),
    Lasting(String),
}

impl Failure {
    fn of_status(code: u16) -> Self {
        match code {
            404 | 410 => Self::Absent,
            403 => Self::Forbidden,
            408 | 429 | 500.. => Self::Passing(format!("HTTP status {code}")),
            _ => Self::Lasting(format!("HTTP status {code}")),
        }
    }
}

impl From<reqwest::Error> for Failure {
    fn from(error: reqwest::Error) -> Self {
        match error.without_url() {
            error if error.is_timeout() => {
                Self::Silent("the server stalled (BAREWALK_TIMEOUT sets the seconds)".into())
            }
            error if error.is_connect() => Self::Silent(barewalk_http::reason(&error)),
            error if error.is_redirect() || error.is_builder() => {
                Self::Lasting(barewalk_http::reason(&error))
            }
            error => {
                Self::Passing(format!("the connection was cut ({})", barewalk_http::reason(&error)))
            }
        }
    }
}

impl From<io::Error> for Failure {
    fn from(error: io::Error) -> Self {
        error
            .downcast::<reqwest::Error>()
            .map_or_else(|error| Self::Passing(error.to_string()), Self::from)
    }
}

impl Server {
    pub(crate) fn new(url: &str, protocol: Protocol, cache: Option<PathBuf>) -> Self {
        let (url, cache) = (url.trim_end_matches('/').into(), cache.unwrap_or_else(default_cache));
        Self {
            url,
            protocol,
            cache,
            is_online: true.into(),
            has_forbidden: false.into(),
            has_two_tiers: OnceLock::new(),
            client: OnceLock::new(),
        }
    }

    pub(crate) fn online(self, is_online: bool) -> Self {
        Self { is_online: is_online.into(), ..self }
    }

    fn serves(&self, key: &Key) -> bool {
        key.protocol.is_some_and(|own| own == self.protocol || self.protocol == Protocol::Either)
    }

    /// The file from an earlier download, if it is still sound.
    pub(crate) fn cached(&self, key: &Key, check: Check<'_>) -> Option<PathBuf> {
        let path = self.serves(key).then(|| self.cache.join(&key.path))?;
        check(&formats::open(&path).ok()?.1).is_ok().then_some(path)
    }

    pub(crate) fn download(
        &self,
        key: &Key,
        check: Check<'_>,
        listener: &Listener,
    ) -> Option<PathBuf> {
        let destination = self.serves(key).then(|| self.cache.join(&key.path))?;
        let fetches = |has_two_tiers| {
            let spellings = key.spellings(has_two_tiers).into_iter();
            let mut paths = spellings
                .flat_map(|path| [Some(path.clone()), layout::compressed(&path)])
                .flatten();
            paths.any(|path| self.persevere(&self.url_of(&path), &destination, check, listener))
        };
        // Few stores have two tiers, so that is only asked after a miss.
        let is_known = self.has_two_tiers.get() == Some(&true);
        let is_of_store = key.protocol == Some(Protocol::SymbolServer);
        let is_found =
            (!is_known && fetches(false)) || (is_of_store && self.has_two_tiers() && fetches(true));
        is_found.then_some(destination)
    }

    fn url_of(&self, path: &str) -> String {
        format!("{}/{}", self.url, utf8_percent_encode(path, ENCODED))
    }

    fn has_two_tiers(&self) -> bool {
        let ask = || {
            self.is_online.load(Relaxed) && self.get(&self.url_of(layout::TWO_TIER_MARK)).is_ok()
        };
        *self.has_two_tiers.get_or_init(ask)
    }

    /// The start of a successful answer.
    fn get(&self, url: &str) -> Result<reqwest::blocking::Response, Failure> {
        let path = env::var_os("DEBUGINFOD_HEADERS_FILE")
            .filter(|_| self.protocol == Protocol::Debuginfod);
        let headers = path.map_or(Ok(String::new()), fs::read_to_string);
        let headers = headers
            .map_err(|error| Failure::Silent(format!("DEBUGINFOD_HEADERS_FILE: {error}")))?;
        let miss = misses::Miss::of((url, &headers));
        if miss.is_recent() {
            return Err(Failure::Absent);
        }
        let client = self.client.get_or_init(|| {
            let stall = stall(self.protocol, |name| env::var(name).ok());
            barewalk_http::client(url, stall)
        });
        let mut request =
            client.as_ref().map_err(|reason| Failure::Silent(reason.clone()))?.get(url);
        for (name, value) in headers.lines().filter_map(|line| line.split_once(':')) {
            request = request.header(name.trim_matches([' ', '\u{feff}']), value.trim());
        }
        let response = request.send()?;
        if response.status().is_success() {
            return Ok(response);
        }
        let failure = Failure::of_status(response.status().as_u16());
        if matches!(failure, Failure::Absent | Failure::Forbidden) {
            miss.remember();
        }
        Err(failure)
    }

    fn persevere(
        &self,
        url: &str,
        destination: &Path,
        check: Check<'_>,
        listener: &Listener,
    ) -> bool {
        let shown = &without_credentials(url);
        let progress = |bytes, total| listener(Event::Downloading { url: shown, bytes, total });
        let mut silences = 0;
        for attempt in (1..=ATTEMPTS).take_while(|_| self.is_online.load(Relaxed)) {
            let reason = match self.attempt(url, destination, check, &progress) {
                Ok(bytes) => {
                    listener(Event::Downloaded { url: shown, bytes });
                    return true;
                }
                Err(Failure::Absent) => break,
                Err(Failure::Forbidden) if self.has_forbidden.swap(true, Relaxed) => break,
                Err(Failure::Forbidden) => {
                    "HTTP status 403, which may only mean that the file is missing; this is not said again".into()
                }
                Err(Failure::Silent(reason)) if silences + 1 == MAX_SILENCES => {
                    self.is_online.store(false, Relaxed);
                    format!("{reason}; this server is not asked again")
                }
                Err(failure @ (Failure::Passing(_) | Failure::Silent(_))) if attempt < ATTEMPTS => {
                    silences += usize::from(matches!(failure, Failure::Silent(_)));
                    std::thread::sleep(PAUSE_BETWEEN_ATTEMPTS);
                    continue;
                }
                Err(
                    Failure::Passing(reason) | Failure::Silent(reason) | Failure::Lasting(reason),
                ) => reason,
            };
            listener(Event::DownloadFailed { url: shown, reason: &reason });
            break;
        }
        false
    }

    fn attempt(
        &self,
        url: &str,
        destination: &Path,
        check: Check<'_>,
        progress: &dyn Fn(u64, Option<u64>),
    ) -> Result<u64, Failure> {
        let mut body = self.get(url)?;
        let total = body.content_length();
        let unwritable = |error: io::Error| {
            let cache = self.cache.display();
            Failure::Lasting(format!(
                "cannot write to {cache}: {error} (BAREWALK_CACHE_DIR moves it)"
            ))
        };
        let mut file = temporary(&self.cache).map_err(unwritable)?;
        let (mut chunk, mut bytes) = (vec![0; CHUNK_BYTES], 0);
        while let length @ 1.. = body.read(&mut chunk)? {
            bytes += length as u64;
            if bytes.max(total.unwrap_or(0)) > MAX_FILE_BYTES {
                return Err(Failure::Lasting("the answer is larger than any symbol file".into()));
            }
            file.write_all(&chunk[..length]).map_err(unwritable)?;
            progress(bytes, total);
        }
        if let Some(unpacked) = unpack(file.as_file(), &self.cache) {
            file = unpacked;
        }
        // Where a closed connection ends the answer, only the content shows that it was cut.
        let (content, mut identity) =
            formats::open(file.path()).map_err(|why| Failure::Passing(why.to_string()))?;
        if total.is_none() && identity.format == Format::Breakpad && !content.ends_with(b"\n") {
            return Err(Failure::Passing("it is cut short".into()));
        }
        drop(content);
        identity.file_name = destination.file_name().map(|name| name.to_string_lossy().into());
        check(&identity).map_err(Failure::Lasting)?;
        keep(file, destination).map_err(unwritable)?;
        Ok(bytes)
    }
}

/// `None` for no limit.
fn stall(protocol: Protocol, variable: impl Fn(&str) -> Option<String>) -> Option<Duration> {
    let seconds = |name| variable(name)?.trim().parse::<i32>().ok();
    match seconds("BAREWALK_TIMEOUT")
        .filter(|&seconds| seconds > 0)
        .or_else(|| seconds("DEBUGINFOD_TIMEOUT"))
    {
        Some(seconds @ 1..) => Some(Duration::from_secs(seconds.unsigned_abs().into())),
        _ if protocol == Protocol::SymbolServer => Some(DEFAULT_STALL),
        Some(_) => None,
        None if protocol == Protocol::Debuginfod => Some(DEBUGINFOD_STALL),
        None => Some(DEFAULT_STALL),
    }
}

fn without_credentials(url: &str) -> String {
    let Some((scheme, rest)) = url.split_once("://") else { return url.into() };
    let host_ends = rest.find('/').unwrap_or(rest.len());
    format!("{scheme}://{}", &rest[rest[..host_ends].rfind('@').map_or(0, |at| at + 1)..])
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn debuginfod_has_the_timeouts_of_its_own_client() {
        let seconds = |protocol, value: Option<&str>| {
            let variable =
                |name: &str| value.filter(|_| name == "DEBUGINFOD_TIMEOUT").map(String::from);
            stall(protocol, variable).map(|time| time.as_secs())
        };
        let of = |protocol| [None, Some("0"), Some("7")].map(|value| seconds(protocol, value));
        assert_eq!(of(Protocol::Debuginfod), [Some(90), None, Some(7)]);
        assert_eq!(of(Protocol::SymbolServer), [Some(15), Some(15), Some(7)]);
    }
}
