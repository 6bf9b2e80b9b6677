//! TLS by rustls, trusting the system's certificates.

use ureq::tls::{RootCerts, TlsConfig};

#[allow(deprecated, reason = "the other provider takes minutes to compile, and needs more tools")]
pub(super) fn config() -> TlsConfig {
    TlsConfig::builder()
        .unversioned_rustls_crypto_provider(rustls::crypto::ring::default_provider().into())
        .root_certs(RootCerts::PlatformVerifier)
        .build()
}
