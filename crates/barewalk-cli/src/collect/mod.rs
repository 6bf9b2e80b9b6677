//! `barewalk collect`

mod forward;
mod request;
mod server;
mod store;

use std::{net::TcpListener, path::PathBuf, process::ExitCode};

use clap::builder::{PathBufValueParser, TypedValueParser};

use crate::{names, present::complain, send};
use request::Desk;
use store::Store;

#[derive(clap::Args)]
pub(crate) struct Arguments {
    /// Where to receive, such as 127.0.0.1:8700; port 0 takes any free one
    #[arg(long, value_name = "ADDRESS:PORT")]
    listen: String,
    /// What senders must have in their DSN, http://KEY@ADDRESS:PORT/1
    #[arg(long, value_parser = key)]
    key: String,
    /// Name the frames of forwarded reports from this folder, symbol store, symbol server or debuginfod
    #[arg(long, value_name = "DIR_OR_URL")]
    #[arg(value_parser = PathBufValueParser::new().try_map(names::source))]
    symbols: Vec<PathBuf>,
    /// Also send each report on to this server
    #[arg(long, value_name = "DSN", value_parser = send::dsn)]
    forward: Option<String>,
    /// Refuse reports while the folder holds so many megabytes
    #[arg(long, value_name = "MEGABYTES", default_value_t = 10_000)]
    max_disk: u64,
    /// Refuse requests beyond so many in a second
    #[arg(long, value_name = "REQUESTS", default_value_t = 5000)]
    max_rate: u32,
    /// Where to keep the reports
    #[arg(value_name = "DIR")]
    folder: PathBuf,
}

fn key(text: &str) -> Result<String, &'static str> {
    let is_plain = text.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_.".contains(&byte));
    (is_plain && !text.is_empty())
        .then(|| text.into())
        .ok_or("it must be letters, digits, - _ and .")
}

pub(crate) fn main(arguments: Arguments) -> ExitCode {
    crate::fail(serve(arguments).unwrap_err())
}

fn serve(arguments: Arguments) -> Result<std::convert::Infallible, String> {
    let Arguments { listen, key, symbols, forward, max_disk, max_rate, folder } = arguments;
    let unusable = |error| format!("cannot keep reports in {}: {error}", folder.display());
    let unheard = |error| format!("cannot listen on {listen}: {error}");
    let listener = TcpListener::bind(&listen).map_err(unheard)?;
    let store = Store::open(&folder, max_disk.saturating_mul(1_000_000)).map_err(unusable)?;
    let forward = forward.map(|dsn| forward::start(&dsn, symbols, store.reports()?));
    let forward = forward.transpose().map_err(|error| format!("cannot forward: {error}"))?;
    let address = listener.local_addr().map_err(unheard)?;
    complain(format_args!("receiving at http://{key}@{address}/1"));
    server::run(listener, Desk::new(key, max_rate, store, forward)).map_err(unheard)
}
