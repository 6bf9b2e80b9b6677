//! What the system says of itself and of this process.

use windows_sys::Wdk::System::SystemServices::RtlGetVersion;
use windows_sys::Win32::Foundation::FILETIME;
use windows_sys::Win32::Security::Authentication::Identity::RtlGenRandom;
use windows_sys::Win32::System::SystemInformation::{GetSystemTimeAsFileTime, OSVERSIONINFOW};
use windows_sys::Win32::System::Threading::{GetCurrentProcess, GetProcessTimes};

use crate::sys::Fixed;

/// Runs at install. `GetVersionEx` would give the version that the program's manifest names.
pub(crate) fn system_name<const N: usize>() -> Fixed<N> {
    let mut version = OSVERSIONINFOW {
        dwOSVersionInfoSize: size_of::<OSVERSIONINFOW>() as u32,
        ..Default::default()
    };
    // SAFETY: the structure states its own size.
    unsafe { RtlGetVersion(&mut version) };
    let OSVERSIONINFOW {
        dwMajorVersion: major, dwMinorVersion: minor, dwBuildNumber: build, ..
    } = version;
    Fixed::of(&format_args!("Windows {major}.{minor}.{build}"))
}

/// Runs at install.
pub(crate) fn random_seed() -> [u64; 2] {
    let mut seed = [0; 2];
    // SAFETY: the length is that of `seed`.
    unsafe { RtlGenRandom((&raw mut seed).cast(), size_of_val(&seed) as u32) };
    seed
}

pub(crate) fn uptime_seconds() -> Option<u64> {
    const TICKS_PER_SECOND: u64 = 10_000_000;
    let [mut start, mut end, mut kernel, mut user, mut now] = [FILETIME::default(); 5];
    // SAFETY: each pointer is to a live time.
    unsafe {
        GetSystemTimeAsFileTime(&mut now);
        super::nt::succeeded(GetProcessTimes(
            GetCurrentProcess(),
            &mut start,
            &mut end,
            &mut kernel,
            &mut user,
        ))
        .ok()?;
    }
    let ticks =
        |time: FILETIME| u64::from(time.dwHighDateTime) << 32 | u64::from(time.dwLowDateTime);
    Some(ticks(now).saturating_sub(ticks(start)) / TICKS_PER_SECOND)
}
