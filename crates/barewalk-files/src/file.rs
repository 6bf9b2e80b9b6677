//! Opens files whose names come from reports and debug information, and so cannot be trusted.

use std::{
    fs::{File, Metadata},
    io,
    path::{Path, PathBuf},
};

use memmap2::Mmap;

/// Opens a regular file. A device or a pipe, which could block or act, is not even opened.
pub fn open_regular(path: &Path) -> io::Result<File> {
    require_regular(&path.metadata()?)?;
    let mut options = File::options();
    // In case a pipe has just taken the file's place.
    #[cfg(target_os = "linux")]
    std::os::unix::fs::OpenOptionsExt::custom_flags(
        &mut options,
        libc::O_NONBLOCK | libc::O_NOCTTY,
    );
    let file = options.read(true).open(path)?;
    require_regular(&file.metadata()?)?;
    Ok(file)
}

fn require_regular(metadata: &Metadata) -> io::Result<()> {
    match metadata.file_type() {
        kind if kind.is_file() => Ok(()),
        kind if kind.is_dir() => Err(io::Error::other("it is a folder")),
        _ => Err(io::Error::other("it is a pipe or a device; save its contents to a file")),
    }
}

/// Maps a regular file.
pub fn map(path: &Path) -> io::Result<Mmap> {
    map_open(&open_regular(path)?)
}

/// Maps a file that is open already.
pub fn map_open(file: &File) -> io::Result<Mmap> {
    // SAFETY: the map is only read. As in any debugger, a file must not be rewritten in place while
    // it is in use; linkers and our own cache replace files instead.
    unsafe { Mmap::map(file) }
}

/// Where this machine would have a path that a program or a compiler recorded.
///
/// A network share gives `None`: on Windows merely asking for it sends the user's credentials.
pub fn local_path(recorded: &str) -> Option<PathBuf> {
    let recorded = recorded.strip_prefix(r"\\?\").unwrap_or(recorded);
    match recorded.as_bytes() {
        [b'/' | b'\\', b'/' | b'\\' | b'?', ..] | [b'U', b'N', b'C', b'\\', ..] | [] => None,
        // Wine shows the root as drive Z.
        [b'Z' | b'z', b':', b'\\', ..] if cfg!(unix) => {
            Some(recorded[2..].replace('\\', "/").into())
        }
        _ => Some(recorded.into()),
    }
}

/// The same for a loaded module. To a 32-bit program on 64-bit Windows, `System32` means `SysWOW64`,
/// and the true one is `Sysnative`. Either the reporter or the reader may be such a program.
pub fn local_module_paths(recorded: &str) -> impl Iterator<Item = PathBuf> + use<> {
    const SYSTEM: &str = r"\system32\";
    let respelt = recorded.to_ascii_lowercase().find(SYSTEM).map(|at| {
        let (before, after) = (&recorded[..at], &recorded[at + SYSTEM.len()..]);
        ["SysWOW64", "Sysnative"].map(|folder| local_path(&format!(r"{before}\{folder}\{after}")))
    });
    local_path(recorded).into_iter().chain(respelt.into_iter().flatten().flatten())
}

/// The last part of a path of any system, if it is safe to join to a folder.
pub fn base_name(path: &str) -> Option<&str> {
    let name = path.rsplit(['/', '\\']).next()?;
    let is_odd = name.contains(|letter: char| letter == ':' || letter.is_control());
    (!is_odd && !name.trim_matches(['.', ' ']).is_empty()).then_some(name)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn shares_and_devices_are_not_local() {
        for path in
            [r"\\host\share\a.pdb", "//host/a", r"\\?\UNC\host\a", r"\??\UNC\h\a", r"\\.\pipe\a"]
        {
            assert_eq!(local_path(path), None, "{path}");
        }
        assert_eq!(local_path(r"\\?\C:\a.exe"), Some(r"C:\a.exe".into()));
    }

    #[test]
    fn a_system_library_is_sought_under_each_name_of_its_folder() {
        let paths =
            ["System32", "SysWOW64", "Sysnative"].map(|it| format!(r"C:\Windows\{it}\a.dll"));
        assert_eq!(Vec::from_iter(local_module_paths(&paths[0])), paths.map(PathBuf::from));
        assert_eq!(local_module_paths(r"\\host\system32\a.dll").count(), 0);
    }

    #[test]
    fn a_name_cannot_leave_its_folder() {
        assert_eq!(base_name(r"..\../x\app.pdb"), Some("app.pdb"));
        for path in ["a/..", r"a\.. ", "a/", "C:app", "a\nb"] {
            assert_eq!(base_name(path), None, "{path}");
        }
    }
}
