//! The line in `/proc/PID/stat`.

/// Linux counts in hundredths of a second here, on every CPU that barewalk knows.
const TICKS_PER_SECOND: u64 = 100;

/// The fields from the third on. The second is the name, which may hold anything.
fn after_name(stat: &[u8]) -> impl Iterator<Item = &[u8]> {
    let rest = stat.rsplit(|&byte| byte == b')').next().unwrap_or_default();
    rest.split(|&byte| byte == b' ').skip(1)
}

/// When the process started, in seconds since the system did.
pub fn start_seconds(stat: &[u8]) -> Option<u64> {
    let ticks = str::from_utf8(after_name(stat).nth(19)?).ok()?.parse::<u64>().ok()?;
    Some(ticks / TICKS_PER_SECOND)
}
