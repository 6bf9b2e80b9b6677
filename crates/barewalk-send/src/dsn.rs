//! Where reports go: `https://KEY@HOST/PROJECT`, as Sentry spells it.

use std::io;

use barewalk_http::reqwest::Url;

pub(crate) struct Dsn {
    pub(crate) endpoint: Url,
    pub(crate) key: String,
}

impl Dsn {
    /// The error does not repeat the text, which holds a key.
    pub(crate) fn parse(text: &str) -> io::Result<Self> {
        let invalid = |reason: &str| {
            let message = format!("the DSN {reason}; it must be like https://KEY@HOST/1");
            io::Error::new(io::ErrorKind::InvalidInput, message)
        };
        let mut endpoint = Url::parse(text.trim()).map_err(|_| invalid("is no URL"))?;
        let (key, path) = (endpoint.username().to_owned(), endpoint.path().to_owned());
        let (prefix, project) = path.trim_end_matches('/').rsplit_once('/').unwrap_or_default();
        if !matches!(endpoint.scheme(), "http" | "https") {
            return Err(invalid("is neither http nor https"));
        } else if key.is_empty() {
            return Err(invalid("has no key"));
        } else if project.is_empty() {
            return Err(invalid("has no project number"));
        }
        endpoint.set_path(&format!("{prefix}/api/{project}/envelope/"));
        endpoint.set_query(None);
        _ = (endpoint.set_username(""), endpoint.set_password(None));
        Ok(Self { endpoint, key })
    }

    /// What a receipt calls it.
    pub(crate) fn name(&self) -> String {
        format!("{} at {}", self.key, self.endpoint)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_endpoint_follows_from_the_dsn() {
        for (dsn, wanted) in [
            ("https://k@example.org/7", "k at https://example.org/api/7/envelope/"),
            (" http://k:old@[::1]:80/a/b/7/\r\n", "k at http://[::1]/a/b/api/7/envelope/"),
            ("example.org/7", "is no URL"),
            ("ftp://k@example.org/7", "neither"),
            ("https://example.org/7", "no key"),
            ("https://k@example.org/", "no project"),
        ] {
            let found = Dsn::parse(dsn).map_or_else(|error| error.to_string(), |dsn| dsn.name());
            assert!(found.contains(wanted), "{found}");
        }
    }
}
