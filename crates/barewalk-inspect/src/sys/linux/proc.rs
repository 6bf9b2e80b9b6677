//! What `/proc` says of a process and its threads.

use std::{
    ffi::OsStr,
    fs::{self, File},
    io::{self, Read},
    os::{
        fd::{AsRawFd, FromRawFd},
        unix::{ffi::OsStrExt, fs::MetadataExt},
    },
    path::{Path, PathBuf},
    time::{Duration, SystemTime},
};

use barewalk_examine::modules::MapsEntry;
use barewalk_report::Process;
use barewalk_unwind::{Arch, Image, Memory};

use super::Tid;
use crate::{
    linux::modules::{self, Hints},
    search::Binaries,
    snapshot::{LoadedModule, Mapping, Snapshot},
};

/// Whether `/proc` is mounted, and counts processes as we do.
pub(super) fn is_usable() -> bool {
    fs::read_link("/proc/self").is_ok_and(|own| own == Path::new(&std::process::id().to_string()))
}

pub(super) fn read(tid: Tid, name: &str) -> io::Result<Vec<u8>> {
    // These files claim to be empty, and each small read would have the kernel format them anew.
    let mut bytes = Vec::with_capacity(4096);
    File::open(format!("/proc/{tid}/{name}"))?.take(u64::MAX).read_to_end(&mut bytes)?;
    Ok(bytes)
}

pub(super) fn open_file(tid: Tid, descriptor: i32) -> Option<fs::Metadata> {
    fs::metadata(format!("/proc/{tid}/fd/{descriptor}")).ok()
}

/// The threads of the process that `tid` is one of.
pub(super) fn threads(tid: Tid) -> io::Result<Vec<Tid>> {
    let entries = fs::read_dir(format!("/proc/{tid}/task"))?.flatten();
    Ok(entries.filter_map(|entry| entry.file_name().to_str()?.parse().ok()).collect())
}

pub(super) fn thread_name(pid: Tid, tid: Tid) -> Option<String> {
    Tasks::of(pid).ok()?.name(tid)
}

/// A process's folder of threads, held open so that its path is looked up once.
pub(super) struct Tasks(File);

impl Tasks {
    pub(super) fn of(pid: Tid) -> io::Result<Self> {
        File::open(format!("/proc/{pid}/task")).map(Self)
    }

    pub(super) fn open(&self, tid: Tid, name: &str) -> Option<File> {
        let (path, flags) = (format!("{tid}/{name}\0"), libc::O_RDONLY | libc::O_CLOEXEC);
        // SAFETY: `path` ends in a zero, and a descriptor that `openat` returns has no other owner.
        unsafe {
            let descriptor = libc::openat(self.0.as_raw_fd(), path.as_ptr().cast(), flags);
            (descriptor >= 0).then(|| File::from_raw_fd(descriptor))
        }
    }

    pub(super) fn name(&self, tid: Tid) -> Option<String> {
        let mut line = [0; 64];
        let length = self.open(tid, "comm")?.read(&mut line).ok()?;
        Some(String::from_utf8_lossy(line[..length].strip_suffix(b"\n")?).into_owned())
    }
}

pub(super) struct Status(String);

impl Status {
    pub(super) fn of(tid: Tid) -> Option<Self> {
        Some(Self(String::from_utf8_lossy(&read(tid, "status").ok()?).into_owned()))
    }

    pub(super) fn field(&self, name: &str) -> &str {
        let value = self.0.lines().find_map(|line| line.strip_prefix(name)?.strip_prefix(':'));
        value.unwrap_or_default().trim()
    }

    /// For `Tgid` and `TracerPid`.
    pub(super) fn id(&self, name: &str) -> Option<Tid> {
        self.field(name).parse().ok().filter(|&id| id != 0)
    }

    /// For `SigCgt` and `SigIgn`.
    pub(super) fn has_signal(&self, name: &str, signal: u32) -> bool {
        u64::from_str_radix(self.field(name), 16).is_ok_and(|set| set >> (signal - 1) & 1 == 1)
    }

    /// Whether the process is number 1 in its own pid namespace.
    pub(super) fn is_init(&self) -> bool {
        self.own_id() == Some(1)
    }

    /// The process's id in its own pid namespace.
    pub(super) fn own_id(&self) -> Option<u32> {
        self.field("NStgid").split_whitespace().next_back()?.parse().ok()
    }

    pub(super) fn has_ended(&self) -> bool {
        self.field("State").starts_with(['Z', 'X'])
    }
}

pub(super) fn process_now(pid: Tid) -> Process<'static> {
    let unix_seconds = SystemTime::UNIX_EPOCH.elapsed().ok().map(|since| since.as_secs());
    Process {
        pid: Some(pid as u32),
        unix_seconds,
        uptime_seconds: is_usable().then(|| uptime_seconds(pid)).flatten(),
        ..Process::default()
    }
}

/// The CPU of the file that the kernel started.
pub(super) fn arch(tid: Tid, entries: &[MapsEntry<'_>], memory: &dyn Memory) -> Option<Arch> {
    let started = fs::read_link(format!("/proc/{tid}/exe")).unwrap_or_default();
    let is_own = |entry: &&MapsEntry<'_>| {
        entry.path == started.as_os_str().as_bytes() || entry.path == b"[vdso]"
    };
    entries
        .iter()
        .filter(is_own)
        .find_map(|entry| Some(Image::at(memory, entry.addresses.start)?.arch()))
}

/// Anybody may write to `/tmp`, and ids recur. So the file must be the process's owner's, and newer
/// than the process.
fn perf_map(tid: Tid) -> Option<PathBuf> {
    let status = Status::of(tid)?;
    let own_id = status.own_id()?;
    let path = PathBuf::from(format!("/proc/{tid}/root/tmp/perf-{own_id}.map"));
    let file = path.symlink_metadata().ok()?;
    let is_owners = status.field("Uid").split_whitespace().any(|id| id == file.uid().to_string());
    let age = file.modified().ok()?.elapsed().unwrap_or_default();
    (file.is_file() && is_owners && age.as_secs() <= uptime_seconds(status.id("Tgid")?)? + 1)
        .then_some(path)
}

fn uptime_seconds(pid: Tid) -> Option<u64> {
    let since_boot = fs::read_to_string("/proc/uptime").ok()?.split(' ').next()?.parse().ok()?;
    barewalk_examine::uptime_seconds(
        &read(pid, "stat").ok()?,
        Duration::try_from_secs_f64(since_boot).ok()?,
    )
}

/// Adds the mappings and the perf map too. The snapshot must have its live memory.
pub(super) fn add_modules(snapshot: &mut Snapshot<'_>, tid: Tid, entries: &[MapsEntry<'_>]) {
    let folder = PathBuf::from(format!("/proc/{tid}"));
    let started = fs::read_link(folder.join("exe")).unwrap_or_default();
    let namespace = |folder: &Path| fs::read_link(folder.join("ns/mnt")).ok();
    let sees_our_files = namespace(&folder) == namespace(Path::new("/proc/self"));
    let add_local_paths = &|module: &mut LoadedModule, entry: &MapsEntry<'_>| {
        let (start, end) = (entry.addresses.start, entry.addresses.end);
        let (path, paths) = (Path::new(OsStr::from_bytes(entry.path)), &mut module.local_paths);
        if sees_our_files && !entry.is_deleted() {
            return paths.push(path.to_owned());
        }
        paths.extend((path == started).then(|| folder.join("exe")));
        // Only a privileged reader may follow this link.
        paths.push(folder.join(format!("map_files/{start:x}-{end:x}")));
        paths.push(folder.join("root").join(path.strip_prefix("/").unwrap_or(path)));
    };
    let auxiliary_vector = &read(tid, "auxv").unwrap_or_default();
    snapshot.perf_map = perf_map(tid);
    snapshot.mappings = entries.iter().map(Mapping::from).collect();
    modules::add(
        snapshot,
        &Hints { entries, auxiliary_vector, add_local_paths },
        &Binaries::default(),
    );
}
