//! The HTTP client that barewalk's downloads and uploads share. It may change in any release.
//!
//! It trusts the system's certificates, and follows `HTTP_PROXY`, `HTTPS_PROXY`, `ALL_PROXY`,
//! `NO_PROXY` and Windows' own proxy settings.

use std::{error::Error, time::Duration};

use reqwest::redirect::Policy;
pub use reqwest::{self, blocking::Client};

/// A client for `url` that gives up on a server after it has been silent for `stall`.
///
/// # Errors
/// If no thread can be started, or the URL needs certificates and the system has none.
pub fn client(url: &str, stall: Option<Duration>) -> reqwest::Result<Client> {
    build(url, stall, Policy::default)
}

/// Likewise, but it follows no redirection, which would turn an upload into a download.
///
/// # Errors
/// As for [`client`].
pub fn uploader(url: &str, stall: Duration) -> reqwest::Result<Client> {
    build(url, Some(stall), Policy::none)
}

fn build(
    url: &str,
    stall: Option<Duration>,
    redirection: fn() -> Policy,
) -> reqwest::Result<Client> {
    #[cfg(unix)]
    #[allow(
        deprecated,
        reason = "the other provider takes minutes to compile, and needs more tools"
    )]
    drop(rustls::crypto::ring::default_provider().install_default());
    let builder = || {
        let agent = concat!("barewalk/", env!("CARGO_PKG_VERSION"));
        Client::builder()
            .user_agent(agent)
            .connect_timeout(stall)
            .timeout(stall)
            .redirect(redirection())
    };
    // Many containers have no certificates, and plain HTTP needs none.
    let is_plain = url.get(..5).is_some_and(|scheme| scheme.eq_ignore_ascii_case("http:"));
    match builder().build() {
        Err(_) if is_plain => builder().tls_certs_only([]).build(),
        built => built,
    }
}

/// An error and those that led to it, outermost first.
pub fn causes<'a>(
    error: &'a (dyn Error + 'static),
) -> impl Iterator<Item = &'a (dyn Error + 'static)> {
    std::iter::successors(Some(error), |&error| error.source())
}

/// What went wrong, in the words of the first cause. The outer ones repeat the URL, which may hold
/// a password.
pub fn reason(error: &(dyn Error + 'static)) -> String {
    causes(error).last().unwrap_or(error).to_string()
}
