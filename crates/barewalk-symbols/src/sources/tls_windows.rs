//! TLS by Windows itself.

use ureq::tls::{RootCerts, TlsConfig, TlsProvider};

pub(super) fn config() -> TlsConfig {
    TlsConfig::builder()
        .provider(TlsProvider::NativeTls)
        .root_certs(RootCerts::PlatformVerifier)
        .build()
}
