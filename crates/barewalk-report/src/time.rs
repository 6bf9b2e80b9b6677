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

#[cfg(feature = "read")]
impl Utc {
    /// Reads a time in RFC 3339's form, as other tools rewrite it too: with any offset, with a
    /// fraction of a second, or with a space for the `T`.
    pub fn parse(text: &str) -> Option<Self> {
        Some(Self(Milliseconds::parse(text)?.0 / 1000))
    }
}

#[cfg(feature = "read")]
impl Milliseconds {
    /// As [`Utc::parse`].
    pub fn parse(text: &str) -> Option<Self> {
        text.parse::<chrono::DateTime<chrono::Utc>>()
            .ok()?
            .timestamp_millis()
            .try_into()
            .ok()
            .map(Self)
    }
}

/// Milliseconds since 1970, displayed likewise.
#[derive(Clone, Copy, Debug)]
pub struct Milliseconds(pub u64);

impl fmt::Display for Milliseconds {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        Utc(self.0 / 1000).without_zone(out)?;
        write!(out, ".{:03}Z", self.0 % 1000)
    }
}

impl fmt::Display for Utc {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.without_zone(out)?;
        out.write_str("Z")
    }
}

impl Utc {
    fn without_zone(self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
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
        write!(out, "{year:04}-{month:02}-{:02}T{hour:02}:{minute:02}:{second:02}", day + 1)
    }
}
