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
pub fn client(url: &str, stall: Option<Duration>) -> Result<Client, String> {
    build(url, stall, Policy::default)
}

/// Likewise, but it follows no redirection, which would turn an upload into a download.
///
/// # Errors
/// As for [`client`].
pub fn uploader(url: &str, stall: Duration) -> Result<Client, String> {
    build(url, Some(stall), Policy::none)
}

#[cfg_attr(windows, expect(unused_variables, reason = "Windows always has certificates"))]
fn build(
    url: &str,
    stall: Option<Duration>,
    redirection: fn() -> Policy,
) -> Result<Client, String> {
    let agent = concat!("barewalk/", env!("CARGO_PKG_VERSION"));
    let builder = Client::builder().user_agent(agent).connect_timeout(stall).timeout(stall);
    let builder = builder.redirect(redirection());
    #[cfg(unix)]
    let builder = builder.tls_backend_preconfigured(tls(url).map_err(|error| error.to_string())?);
    builder.build().map_err(|error| reason(&error))
}

/// The process's default provider is the program's to choose, so ours is not installed as that.
#[cfg(unix)]
fn tls(url: &str) -> Result<rustls::ClientConfig, rustls::Error> {
    use rustls_platform_verifier::BuilderVerifierExt;
    #[allow(
        deprecated,
        reason = "the other provider takes minutes to compile, and needs more tools"
    )]
    let provider = rustls::crypto::ring::default_provider();
    let builder = rustls::ClientConfig::builder_with_provider(provider.into());
    let builder = builder.with_safe_default_protocol_versions()?;
    // Many containers have no certificates, and plain HTTP needs none.
    let is_plain = url.get(..5).is_some_and(|scheme| scheme.eq_ignore_ascii_case("http:"));
    let verifying = match builder.clone().with_platform_verifier() {
        Err(_) if is_plain => builder.with_root_certificates(rustls::RootCertStore::empty()),
        verifying => verifying?,
    };
    Ok(verifying.with_no_client_auth())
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
