//! `send`, its libraries and `collect`, with each other and with real servers.

mod collect;
mod send;
mod sentry;
mod soak;
mod support;
