//! Downloads. A file enters the cache only whole and with the right identity, in one rename.

use std::{
    env, fs,
    io::{self, Read, Seek, Write},
    path::{Path, PathBuf},
    sync::{
        OnceLock,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
    time::Duration,
};

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use tempfile::NamedTempFile;

use super::{default_cache, layout, layout::Key, tls};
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
    agent: OnceLock<ureq::Agent>,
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

impl From<ureq::Error> for Failure {
    fn from(error: ureq::Error) -> Self {
        use ureq::Error::{ConnectionFailed, HostNotFound, Io, Protocol, StatusCode, Timeout};
        match error {
            StatusCode(404 | 410) => Self::Absent,
            StatusCode(403) => Self::Forbidden,
            StatusCode(code @ (408 | 429 | 500..)) => Self::Passing(format!("HTTP status {code}")),
            StatusCode(code) => Self::Lasting(format!("HTTP status {code}")),
            Timeout(_) => {
                Self::Silent("the server stalled (BAREWALK_TIMEOUT sets the seconds)".into())
            }
            HostNotFound | ConnectionFailed => Self::Silent(error.to_string()),
            Io(error) => match error.kind() {
                io::ErrorKind::UnexpectedEof
                | io::ErrorKind::ConnectionReset
                | io::ErrorKind::ConnectionAborted
                | io::ErrorKind::BrokenPipe => Self::Passing("the connection was cut".into()),
                _ => Self::Silent(error.to_string()),
            },
            Protocol(_) => Self::Passing(error.to_string()),
            _ => Self::Lasting(error.to_string()),
        }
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
            agent: OnceLock::new(),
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
        let paths = [key.path.clone()].into_iter().chain(layout::compressed(&key.path));
        let mut urls =
            paths.map(|path| format!("{}/{}", self.url, utf8_percent_encode(&path, ENCODED)));
        urls.any(|url| self.persevere(&url, &destination, check, listener)).then_some(destination)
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
        let mut request = self.agent.get_or_init(|| agent(self.protocol)).get(url);
        if self.protocol == Protocol::Debuginfod {
            let lines = env::var_os("DEBUGINFOD_HEADERS_FILE").map(fs::read_to_string).transpose();
            let lines = lines
                .map_err(|error| Failure::Silent(format!("DEBUGINFOD_HEADERS_FILE: {error}")))?;
            for (name, value) in
                lines.unwrap_or_default().lines().filter_map(|line| line.split_once(':'))
            {
                request = request.header(name.trim_matches([' ', '\u{feff}']), value.trim());
            }
        }
        let body = request.call()?.into_body();
        let total = body.content_length();
        let unwritable = |error: io::Error| {
            let cache = self.cache.display();
            Failure::Lasting(format!(
                "cannot write to {cache}: {error} (BAREWALK_CACHE_DIR moves it)"
            ))
        };
        let mut file = temporary(&self.cache).map_err(unwritable)?;
        let (mut body, mut chunk, mut bytes) = (body.into_reader(), vec![0; CHUNK_BYTES], 0);
        while let length @ 1.. = body.read(&mut chunk).map_err(ureq::Error::from)? {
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
        let (content, identity) =
            formats::open(file.path()).map_err(|why| Failure::Passing(why.to_string()))?;
        if total.is_none() && identity.format == Format::Breakpad && !content.ends_with(b"\n") {
            return Err(Failure::Passing("it is cut short".into()));
        }
        drop(content);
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

fn agent(protocol: Protocol) -> ureq::Agent {
    let stall = stall(protocol, |name| env::var(name).ok());
    let config = ureq::Agent::config_builder()
        .user_agent(concat!("barewalk/", env!("CARGO_PKG_VERSION")))
        .tls_config(tls::config())
        .timeout_resolve(stall)
        .timeout_connect(stall)
        .timeout_per_write(stall)
        .timeout_per_read(stall);
    config.build().into()
}

fn temporary(cache: &Path) -> io::Result<NamedTempFile> {
    fs::create_dir_all(cache)?;
    // Not the library's private mode, since a cache may be shared.
    let create = |path: &Path| fs::File::create_new(path);
    tempfile::Builder::new().prefix(".partial-").make_in(cache, create)
}

fn keep(file: NamedTempFile, destination: &Path) -> io::Result<()> {
    file.as_file().sync_all()?;
    fs::create_dir_all(destination.parent().unwrap_or(destination))?;
    match file.persist(destination) {
        // Windows cannot replace a file that another barewalk has fetched and is using.
        Err(failed) if formats::open(destination).is_err() => Err(failed.error),
        _ => Ok(()),
    }
}

/// The one file in a cabinet; `None` if `packed` is no sound cabinet.
fn unpack(mut packed: &fs::File, cache: &Path) -> Option<NamedTempFile> {
    let unpacked = formats::guarded(|| {
        packed.rewind()?;
        let mut cabinet = cab::Cabinet::new(io::BufReader::new(packed))?;
        let first = cabinet.folder_entries().flat_map(|folder| folder.file_entries()).next();
        let name = first.ok_or("the cabinet is empty")?.name().to_owned();
        let mut unpacked = temporary(cache)?;
        io::copy(&mut cabinet.read_file(&name)?, &mut unpacked)?;
        Ok(unpacked)
    });
    unpacked.ok()
}

/// The unpacked copy, in the cache, of a file that a local store keeps as a cabinet.
pub(crate) fn unpack_stored(store: &Path, key: &Key) -> Option<PathBuf> {
    let packed = crate::open_regular(&store.join(layout::compressed(&key.path)?)).ok()?;
    let cache = default_cache();
    let destination = cache.join(&key.path);
    if formats::open(&destination).is_err() {
        keep(unpack(&packed, &cache)?, &destination).ok()?;
    }
    Some(destination)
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
