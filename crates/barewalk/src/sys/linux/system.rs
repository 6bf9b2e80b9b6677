//! What the system says of itself and of this process.

use std::ffi::CStr;
use std::time::Duration;

use barewalk_examine::lossy;

use super::call::{File, Timespec, syscall};
use crate::sys::Fixed;

/// Runs at install.
pub(crate) fn system_name<const N: usize>() -> Fixed<N> {
    let read = |path: &CStr, into: &mut [u8]| File::to_read(path).map_or(0, |file| file.read(into));
    let (mut release, mut kernel) = ([0; 1024], [0; 64]);
    let lengths =
        [read(c"/etc/os-release", &mut release), read(c"/proc/sys/kernel/osrelease", &mut kernel)];
    let mut lines = release[..lengths[0]].split(|&byte| byte == b'\n');
    let name = lines.find_map(|line| line.strip_prefix(b"PRETTY_NAME="));
    let name = name.and_then(|name| name.split(|&byte| byte == b'"').find(|part| !part.is_empty()));
    let kernel = lossy(kernel[..lengths[1]].trim_ascii());
    match name {
        Some(name) => Fixed::of(&format_args!("Linux {kernel}, {}", lossy(name))),
        None => Fixed::of(&format_args!("Linux {kernel}")),
    }
}

/// Runs at install. Early in a boot the kernel has nothing to give, and addresses must do.
pub(crate) fn random_seed() -> [u64; 2] {
    let mut seed = [0; 2];
    seed = [(&raw const seed).addr() as u64, random_seed as *const () as u64];
    // SAFETY: the kernel writes within `seed`.
    _ = unsafe { syscall!(SYS_getrandom, &raw mut seed, size_of_val(&seed), libc::GRND_NONBLOCK) };
    seed
}

pub(crate) fn uptime_seconds() -> Option<u64> {
    let (mut stat, mut now): (_, Timespec) = ([0; 512], [0; 2]);
    // The dot avoids QEMU 7's own version of the file, which crashes once the main thread has ended.
    let length = File::to_read(c"/proc/self/./stat").ok()?.read(&mut stat);
    // SAFETY: the kernel writes one time.
    unsafe { syscall!(SYS_clock_gettime, libc::CLOCK_BOOTTIME, &raw mut now) }.ok()?;
    let since_boot = Duration::from_millis(now[0] as u64 * 1000 + now[1] as u64 / 1_000_000);
    barewalk_examine::uptime_seconds(stat.get(..length)?, since_boot)
}
