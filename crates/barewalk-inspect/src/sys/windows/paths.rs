//! The files behind another process's modules.

use windows_sys::Win32::Storage::FileSystem::QueryDosDeviceW;
use windows_sys::Win32::System::ProcessStatus::{K32GetMappedFileNameW, K32GetModuleFileNameExW};
use windows_sys::Win32::System::Threading::{PROCESS_NAME_WIN32, QueryFullProcessImageNameW};

use super::process::Process;

const MAX_PATH_UNITS: u32 = 32_768;

/// The text up to the first zero that `fill` leaves in a buffer, if it returns non-zero.
fn text(fill: impl FnOnce(*mut u16, u32) -> u32) -> Option<String> {
    let mut units = vec![0; MAX_PATH_UNITS as usize];
    let filled = fill(units.as_mut_ptr(), MAX_PATH_UNITS) != 0;
    units.split(|&unit| unit == 0).next().filter(|_| filled).map(String::from_utf16_lossy)
}

pub(super) fn program(process: &Process) -> Option<String> {
    // SAFETY: the length is that of the buffer.
    text(|buffer, mut length| unsafe {
        QueryFullProcessImageNameW(process.raw(), PROCESS_NAME_WIN32, buffer, &mut length) as u32
    })
}

/// The start of a device's paths, and how programs spell it.
pub(super) struct Drives(Vec<(String, String)>);

impl Drives {
    pub(super) fn now() -> Self {
        let drives = ('A'..='Z').filter_map(|letter| {
            let name = [letter as u16, ':' as u16, 0];
            // SAFETY: the name ends in a zero, and the length is that of the buffer.
            let device =
                text(|buffer, length| unsafe { QueryDosDeviceW(name.as_ptr(), buffer, length) })?;
            Some((format!(r"{device}\"), format!(r"{letter}:\")))
        });
        let others = [(r"\Device\Mup\", r"\\"), (r"\??\UNC\", r"\\"), (r"\??\", "")];
        Self(drives.chain(others.map(|(device, spelt)| (device.into(), spelt.into()))).collect())
    }

    pub(super) fn module_path(&self, process: &Process, base: u64) -> String {
        let base = base as usize as *const std::ffi::c_void;
        // SAFETY: the length is that of the buffer.
        let mapped = text(|buffer, length| unsafe {
            K32GetMappedFileNameW(process.raw(), base, buffer, length)
        });
        let spell = |(device, spelt): &(String, String)| {
            Some(format!("{spelt}{}", mapped.as_ref()?.strip_prefix(device)?))
        };
        let loaded_as = || {
            // SAFETY: the length is that of the buffer.
            text(|buffer, length| unsafe {
                K32GetModuleFileNameExW(process.raw(), base.cast_mut(), buffer, length)
            })
        };
        self.0.iter().find_map(spell).or_else(loaded_as).or(mapped).unwrap_or_default()
    }
}
