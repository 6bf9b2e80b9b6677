//! What `/proc` says of a process and its threads.

use std::{
    ffi::OsStr,
    fs::{self, File},
    io::{self, Read},
    os::{
        fd::{AsRawFd, FromRawFd},
        unix::ffi::OsStrExt,
    },
    path::{Path, PathBuf},
    time::SystemTime,
};

use barewalk_report::Process;
use barewalk_unwind::Memory;

use super::Tid;
use crate::{
    linux::maps::{self, MapsEntry},
    snapshot::LoadedModule,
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
        self.field("NStgid").split_whitespace().next_back() == Some("1")
    }

    pub(super) fn has_ended(&self) -> bool {
        self.field("State").starts_with(['Z', 'X'])
    }
}

pub(super) fn process_now(pid: Tid) -> Process<'static> {
    let unix_seconds = SystemTime::UNIX_EPOCH.elapsed().ok().map(|since| since.as_secs());
    Process { pid: Some(pid as u32), unix_seconds, ..Process::default() }
}

/// The program comes first.
pub(super) fn modules(
    tid: Tid,
    entries: &[MapsEntry<'_>],
    memory: &dyn Memory,
) -> Vec<LoadedModule> {
    let folder = PathBuf::from(format!("/proc/{tid}"));
    let program = fs::read_link(folder.join("exe")).unwrap_or_default();
    let namespace = |folder: &Path| fs::read_link(folder.join("ns/mnt")).ok();
    let sees_our_files = namespace(&folder) == namespace(Path::new("/proc/self"));
    let mut modules = Vec::new();
    maps::for_each_module(entries, |entry| {
        let (start, end) = (entry.addresses.start, entry.addresses.end);
        let mut module = LoadedModule::read(memory, start, entry.module_path())?;
        let path = Path::new(OsStr::from_bytes(entry.path));
        let is_program = path == program;
        if sees_our_files && !entry.is_deleted() {
            module.local_paths.push(path.to_owned());
        } else {
            module.local_paths.extend(is_program.then(|| folder.join("exe")));
            // Only a privileged reader may follow this link.
            module.local_paths.push(folder.join(format!("map_files/{start:x}-{end:x}")));
            module
                .local_paths
                .push(folder.join("root").join(path.strip_prefix("/").unwrap_or(path)));
        }
        let size = module.size;
        modules.insert(if is_program { 0 } else { modules.len() }, module);
        Some(size)
    });
    modules
}
