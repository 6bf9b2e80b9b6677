//! Real programs, alone and with barewalk in each of its ways. Any difference in their output or
//! status fails a test, but for barewalk's own reports and notices on stderr.
//!
//! `BAREWALK_TRANSPARENCY=20` runs each so many times.

mod native;
mod runtimes;
mod servers;
mod ways;
