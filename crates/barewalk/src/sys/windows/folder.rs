//! The report folder. Win32's calls convert each path on the heap, so these are the native ones.

use std::ffi::OsString;
use std::mem::offset_of;
use std::os::windows::ffi::{OsStrExt, OsStringExt};
use std::path::{Component, Path, PathBuf, Prefix};
use std::{fmt, io, ptr};

use windows_sys::Wdk::Foundation::OBJECT_ATTRIBUTES;
use windows_sys::Wdk::Storage::FileSystem::{
    FILE_CREATE, FILE_DELETE_ON_CLOSE, FILE_DIRECTORY_FILE, FILE_NAMES_INFORMATION,
    FILE_NON_DIRECTORY_FILE, FILE_OPEN, FILE_OPEN_IF, FILE_OPEN_REPARSE_POINT,
    FILE_SYNCHRONOUS_IO_NONALERT, FileNamesInformation, FileRenameInformation, NtCreateFile,
    NtQueryDirectoryFile, NtSetInformationFile,
};
use windows_sys::Win32::Foundation::{
    HANDLE, OBJ_CASE_INSENSITIVE, STATUS_NO_MORE_FILES, STATUS_NO_SUCH_FILE, UNICODE_STRING,
};
use windows_sys::Win32::Storage::FileSystem::{
    DELETE, FILE_ATTRIBUTE_NORMAL, FILE_END, FILE_GENERIC_READ, FILE_GENERIC_WRITE,
    FILE_LIST_DIRECTORY, FILE_SHARE_DELETE, FILE_SHARE_READ, FILE_SHARE_WRITE, GetFileSizeEx,
    ReadFile, SYNCHRONIZE, SetFilePointerEx,
};
use windows_sys::Win32::System::IO::IO_STATUS_BLOCK;

use super::nt::{self, Handle};
use super::private::OwnerOnly;
use crate::sys::Fixed;

const MAX_PATH_UNITS: usize = 2048;
const MAX_NAME_UNITS: usize = 255;
const SEPARATOR: u16 = b'\\' as u16;

/// A path in UTF-16, without the heap.
#[derive(Clone, Copy)]
#[repr(C)]
struct Wide {
    units: [u16; MAX_PATH_UNITS],
    length: usize,
}

impl Wide {
    fn of(text: impl Iterator<Item = u16>) -> io::Result<Self> {
        let mut wide = Self { units: [0; MAX_PATH_UNITS], length: 0 };
        for unit in text {
            *wide.units.get_mut(wide.length).ok_or(io::ErrorKind::InvalidFilename)? = unit;
            wide.length += 1;
        }
        Ok(wide)
    }

    fn units(&self) -> &[u16] {
        self.units.get(..self.length).unwrap_or_default()
    }
}

#[derive(Clone)]
pub(crate) struct Folder {
    shown: Wide,
    /// What stands for the first `replaced` units of `shown` in the native path.
    native_prefix: Fixed<8>,
    replaced: usize,
    access: OwnerOnly,
}

pub(crate) struct File(Handle);

impl File {
    pub(crate) fn write_all(&mut self, bytes: &[u8]) -> io::Result<()> {
        nt::write_all(self.0.0, bytes)
    }
}

impl Folder {
    /// Runs at install.
    pub(crate) fn new(path: &Path) -> io::Result<Self> {
        let (native_prefix, replaced) = match path.components().next() {
            Some(Component::Prefix(prefix)) => match prefix.kind() {
                Prefix::Disk(_) => (r"\??\", 0),
                Prefix::UNC(..) => (r"\??\UNC\", r"\\".len()),
                _ => (r"\??\", r"\\?\".len()),
            },
            _ => {
                return Err(io::Error::new(
                    io::ErrorKind::InvalidInput,
                    "the report folder has no drive",
                ));
            }
        };
        // Collecting drops a separator at the end.
        let path: PathBuf = path.components().collect();
        let most = MAX_PATH_UNITS - MAX_NAME_UNITS - native_prefix.len();
        if path.as_os_str().encode_wide().count() >= most {
            let message = format!("the report folder's path has {most} characters or more");
            return Err(io::Error::new(io::ErrorKind::InvalidFilename, message));
        }
        let shown = Wide::of(path.as_os_str().encode_wide())?;
        Ok(Self {
            shown,
            native_prefix: Fixed::of(&native_prefix),
            replaced,
            access: OwnerOnly::new()?,
        })
    }

    pub(crate) fn path(&self) -> PathBuf {
        OsString::from_wide(self.shown.units()).into()
    }

    /// The native path of the file called `name`, or with no name that of the folder.
    fn native(&self, name: &str) -> io::Result<Wide> {
        let folder = self.shown.units();
        let separator =
            (!name.is_empty() && folder.last() != Some(&SEPARATOR)).then_some(SEPARATOR);
        let folder =
            self.native_prefix.encode_utf16().chain(folder.iter().copied().skip(self.replaced));
        Wide::of(folder.chain(separator).chain(name.encode_utf16()))
    }

    fn open(
        &self,
        path: &[u16],
        access: u32,
        disposition: u32,
        options: u32,
    ) -> io::Result<Handle> {
        let bytes = size_of_val(path) as u16;
        let name = UNICODE_STRING {
            Length: bytes,
            MaximumLength: bytes,
            Buffer: path.as_ptr().cast_mut(),
        };
        let descriptor = self.access.descriptor();
        let attributes = OBJECT_ATTRIBUTES {
            Length: size_of::<OBJECT_ATTRIBUTES>() as u32,
            ObjectName: &name,
            Attributes: OBJ_CASE_INSENSITIVE,
            SecurityDescriptor: &descriptor,
            ..OBJECT_ATTRIBUTES::default()
        };
        let (mut handle, mut outcome) = (ptr::null_mut(), IO_STATUS_BLOCK::default());
        // SAFETY: every pointer is to a live value, and the call is over when it returns.
        nt::checked(unsafe {
            NtCreateFile(
                &mut handle,
                access | SYNCHRONIZE,
                &attributes,
                &mut outcome,
                ptr::null(),
                FILE_ATTRIBUTE_NORMAL,
                FILE_SHARE_READ | FILE_SHARE_WRITE | FILE_SHARE_DELETE,
                disposition,
                options | FILE_SYNCHRONOUS_IO_NONALERT,
                ptr::null(),
                0,
            )
        })?;
        Ok(Handle(handle))
    }

    pub(crate) fn make(&self) -> io::Result<()> {
        let path = self.native("")?;
        let path = path.units();
        let make = |path| self.open(path, 0, FILE_OPEN_IF, FILE_DIRECTORY_FILE).map(drop);
        make(path).or_else(|_| {
            // The first parts are the drive or the share, and fail harmlessly.
            let parents = (0..path.len())
                .filter(|&end| end >= self.native_prefix.len() && path[end] == SEPARATOR);
            parents.for_each(|end| _ = make(&path[..end]));
            make(path)
        })
    }

    pub(crate) fn create(&self, name: &str) -> io::Result<File> {
        let access = FILE_GENERIC_WRITE | DELETE;
        self.open(self.native(name)?.units(), access, FILE_CREATE, FILE_NON_DIRECTORY_FILE)
            .map(File)
    }

    pub(crate) fn publish(&self, file: File, _from: &str, to: &str) -> io::Result<()> {
        /// `FILE_RENAME_INFORMATION`, with room for the name.
        #[repr(C)]
        struct Rename {
            replace_if_exists: u32,
            root: HANDLE,
            name_bytes: u32,
            name: [u16; MAX_PATH_UNITS],
        }
        let to = self.native(to)?;
        let name_bytes = size_of_val(to.units()) as u32;
        let rename =
            Rename { replace_if_exists: 0, root: ptr::null_mut(), name_bytes, name: to.units };
        let (rename, bytes) = ((&raw const rename).cast(), size_of::<Rename>() as u32);
        let mut outcome = IO_STATUS_BLOCK::default();
        // SAFETY: the handle is open, and the size is that of the structure.
        nt::checked(unsafe {
            NtSetInformationFile(file.0.0, &mut outcome, rename, bytes, FileRenameInformation)
        })
    }

    pub(crate) fn remove(&self, name: &str) -> io::Result<()> {
        let options = FILE_NON_DIRECTORY_FILE | FILE_OPEN_REPARSE_POINT | FILE_DELETE_ON_CLOSE;
        self.open(self.native(name)?.units(), DELETE, FILE_OPEN, options).map(drop)
    }

    /// Fills as much of `head` as the file has, and returns the file's size.
    pub(crate) fn read_head(&self, name: &str, head: &mut [u8]) -> io::Result<u64> {
        let options = FILE_NON_DIRECTORY_FILE | FILE_OPEN_REPARSE_POINT;
        let file = self.open(self.native(name)?.units(), FILE_GENERIC_READ, FILE_OPEN, options)?;
        let mut size = 0;
        // SAFETY: the handle is open and synchronous, and the length is that of the buffer.
        unsafe {
            ReadFile(file.0, head.as_mut_ptr(), head.len() as u32, &mut 0, ptr::null_mut());
            nt::succeeded(GetFileSizeEx(file.0, &mut size))?;
        }
        Ok(size as u64)
    }

    /// For a path that is that of a regular file: gives `sink` its last `bytes`.
    pub(crate) fn read_end(&self, bytes: u32, sink: &mut dyn FnMut(&[u8])) -> io::Result<()> {
        let file = self.open(
            self.native("")?.units(),
            FILE_GENERIC_READ,
            FILE_OPEN,
            FILE_NON_DIRECTORY_FILE,
        )?;
        let (mut size, mut piece, mut count) = (0, [0; 1024], 0);
        // SAFETY: the handle is open and synchronous, and no length is more than that of the buffer.
        unsafe {
            nt::succeeded(GetFileSizeEx(file.0, &mut size))?;
            let mut left = size.min(bytes.into()) as u32;
            nt::succeeded(SetFilePointerEx(file.0, -i64::from(left), ptr::null_mut(), FILE_END))?;
            while ReadFile(file.0, piece.as_mut_ptr(), left.min(1024), &mut count, ptr::null_mut())
                != 0
                && count > 0
            {
                sink(piece.get(..count as usize).unwrap_or_default());
                left = left.saturating_sub(count);
            }
        }
        Ok(())
    }

    /// A process cannot change its user here.
    pub(crate) fn hold_unprivileged(&mut self) {}

    pub(crate) fn is_for_another_user(&self) -> bool {
        false
    }

    pub(crate) fn unprivileged(&self) -> Option<Self> {
        None
    }

    pub(crate) fn each_name(&self, visit: &mut dyn FnMut(&str)) -> io::Result<()> {
        #[repr(align(8))]
        struct Entries([u8; 8192]);

        let folder = self.open(
            self.native("")?.units(),
            FILE_LIST_DIRECTORY,
            FILE_OPEN,
            FILE_DIRECTORY_FILE,
        )?;
        let (Entries(entries), mut outcome) = (&mut Entries([0; _]), IO_STATUS_BLOCK::default());
        loop {
            // SAFETY: the handle is open and synchronous, and the size is that of the buffer.
            let status = unsafe {
                NtQueryDirectoryFile(
                    folder.0,
                    ptr::null_mut(),
                    None,
                    ptr::null(),
                    &mut outcome,
                    entries.as_mut_ptr().cast(),
                    entries.len() as u32,
                    FileNamesInformation,
                    false,
                    ptr::null(),
                    false,
                )
            };
            if matches!(status, STATUS_NO_MORE_FILES | STATUS_NO_SUCH_FILE) {
                return Ok(());
            }
            nt::checked(status)?;
            visit_entries(entries, visit).ok_or(io::ErrorKind::InvalidData)?;
        }
    }
}

fn visit_entries(mut entries: &[u8], visit: &mut dyn FnMut(&str)) -> Option<()> {
    loop {
        let field = |offset: usize| {
            Some(u32::from_le_bytes(*entries.get(offset..)?.first_chunk()?) as usize)
        };
        let name = entries.get(offset_of!(FILE_NAMES_INFORMATION, FileName)..)?;
        let name = name.get(..field(offset_of!(FILE_NAMES_INFORMATION, FileNameLength))?)?;
        let units = name.as_chunks().0.iter().map(|&unit| u16::from_le_bytes(unit));
        visit(&Fixed::<{ 3 * MAX_NAME_UNITS }>::of(&barewalk_examine::lossy_wide(units)));
        match field(offset_of!(FILE_NAMES_INFORMATION, NextEntryOffset))? {
            0 => return Some(()),
            next => entries = entries.get(next..)?,
        }
    }
}

impl fmt::Display for Folder {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        barewalk_examine::lossy_wide(self.shown.units().iter().copied()).fmt(out)
    }
}
