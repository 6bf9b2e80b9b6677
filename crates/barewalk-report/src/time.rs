//! Dates, worked out here because a handler may not call the C library's.

use core::fmt;

const DAY_SECONDS: u64 = 86_400;
/// The calendar repeats every 400 years.
const CYCLE_DAYS: u64 = 146_097;

/// Seconds since 1970, displayed as RFC 3339 has it.
///
/// ```
/// assert_eq!(barewalk_report::Utc(951_827_696).to_string(), "2000-02-29T12:34:56Z");
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Utc(pub u64);

fn month_days(year: u64) -> [u64; 12] {
    let leap = year.is_multiple_of(4) && (!year.is_multiple_of(100) || year.is_multiple_of(400));
    [31, 28 + u64::from(leap), 31, 30, 31, 30, 31, 31, 30, 31, 30, 31]
}

fn year_days(year: u64) -> u64 {
    month_days(year).iter().sum()
}

impl Utc {
    /// Reads a time in RFC 3339's form, as other tools rewrite it too: with any offset, with a
    /// fraction of a second, or with a space for the `T`.
    pub fn parse(text: &str) -> Option<Self> {
        let (local, zone) = text.split_at_checked("1970-01-01T00:00:00".len())?;
        let zone = zone.trim_start_matches(|letter| matches!(letter, '.' | '0'..='9'));
        let mut fields = local.split(['-', 'T', ' ', ':']);
        let mut field = |range: core::ops::Range<u64>| {
            fields.next()?.parse().ok().filter(|value| range.contains(value))
        };
        let year = field(1970..10_000)?;
        let months = month_days(year);
        let (earlier, [length, ..]) = months.split_at(field(1..13)? as usize - 1) else {
            return None;
        };
        let days = (1970..year).map(year_days).sum::<u64>() + earlier.iter().sum::<u64>();
        let days = days + field(1..length + 1)? - 1;
        let seconds = field(0..24)? * 3600 + field(0..60)? * 60 + field(0..60)?;
        (days * DAY_SECONDS + seconds).checked_add_signed(-offset_seconds(zone)?).map(Self)
    }
}

/// Of `Z`, `+05:30` or `-0400`.
fn offset_seconds(zone: &str) -> Option<i64> {
    let (sign, digits) = match zone.split_at_checked(1)? {
        ("Z" | "z", "") => return Some(0),
        ("+", digits) => (1, digits),
        ("-", digits) => (-1, digits),
        _ => return None,
    };
    let (hours, minutes) = digits.split_at_checked(2)?;
    let [hours, minutes] =
        [hours, minutes.trim_start_matches(':')].map(|part| part.parse::<u8>().ok());
    Some(sign * (i64::from(hours?) * 3600 + i64::from(minutes?) * 60))
}

impl fmt::Display for Utc {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (days, seconds) = (self.0 / DAY_SECONDS, self.0 % DAY_SECONDS);
        let (mut year, mut month, mut day) = (1970 + days / CYCLE_DAYS * 400, 1, days % CYCLE_DAYS);
        while let Some(rest) = day.checked_sub(year_days(year)) {
            (year, day) = (year + 1, rest);
        }
        for length in month_days(year) {
            let Some(rest) = day.checked_sub(length) else { break };
            (month, day) = (month + 1, rest);
        }
        let (hour, minute, second) = (seconds / 3600, seconds / 60 % 60, seconds % 60);
        write!(out, "{year:04}-{month:02}-{:02}T{hour:02}:{minute:02}:{second:02}Z", day + 1)
    }
}
