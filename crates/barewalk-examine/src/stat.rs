//! The line in `/proc/PID/stat`.

use core::time::Duration;

/// Linux counts in hundredths of a second here, on every CPU that barewalk knows.
const MILLISECONDS_PER_TICK: u64 = 10;

/// The fields from the third on. The second is the name, which may hold anything.
fn after_name(stat: &[u8]) -> impl Iterator<Item = &[u8]> {
    let rest = stat.rsplit(|&byte| byte == b')').next().unwrap_or_default();
    rest.split(|&byte| byte == b' ').skip(1)
}

/// For how long the process has run, given for how long the system has.
pub fn uptime_seconds(stat: &[u8], since_boot: Duration) -> Option<u64> {
    let ticks: u64 = str::from_utf8(after_name(stat).nth(19)?).ok()?.parse().ok()?;
    Some(
        since_boot
            .saturating_sub(Duration::from_millis(ticks.checked_mul(MILLISECONDS_PER_TICK)?))
            .as_secs(),
    )
}
