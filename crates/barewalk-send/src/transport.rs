//! One request, and what its answer means.

use std::{
    io::Read,
    time::{Duration, SystemTime},
};

use barewalk_http::{Client, reqwest::header::HeaderMap};

use crate::dsn::Dsn;

const STALL: Duration = Duration::from_secs(30);
/// A request may take as long as it would on a link this slow.
const SLOWEST_BYTES_A_SECOND: u64 = 8000;
const DEFAULT_WAIT_SECONDS: u64 = 60;
const MAX_WAIT_SECONDS: u64 = 24 * 60 * 60;
const MAX_REASON_BYTES: u64 = 300;

pub(crate) enum Verdict {
    Accepted,
    /// No report would get through now.
    Unreachable,
    /// Another report might.
    Failed,
    /// The server's set-up may be to blame, and be mended.
    Doubted,
    TooLarge,
    Refused,
}

pub(crate) struct Answer {
    pub(crate) verdict: Verdict,
    pub(crate) reason: String,
    pub(crate) wait_seconds: u64,
}

pub(crate) fn client(dsn: &Dsn) -> Result<Client, String> {
    crate::background::shielded(|| barewalk_http::uploader(dsn.endpoint.as_str(), STALL))
}

pub(crate) fn post(client: &Client, dsn: &Dsn, envelope: Vec<u8>) -> Answer {
    let version = env!("CARGO_PKG_VERSION");
    let auth = format!(
        "Sentry sentry_version=7, sentry_key={}, sentry_client=barewalk/{version}",
        dsn.key
    );
    let request = client.post(dsn.endpoint.clone()).header("X-Sentry-Auth", auth);
    let request = request.header("Content-Type", "application/x-sentry-envelope");
    let patience = STALL + Duration::from_secs(envelope.len() as u64 / SLOWEST_BYTES_A_SECOND);
    let response = match request.timeout(patience).body(envelope).send() {
        Ok(response) => response,
        Err(error) => {
            let is_down = error.is_connect() || error.is_timeout();
            let verdict = if is_down { Verdict::Unreachable } else { Verdict::Failed };
            return Answer { verdict, reason: barewalk_http::reason(&error), wait_seconds: 0 };
        }
    };
    let (status, headers) = (response.status(), response.headers());
    let wait_seconds = wait_seconds(status.as_u16(), headers).min(MAX_WAIT_SECONDS);
    let is_page = text(headers, "content-type").is_some_and(|it| it.starts_with("text/html"));
    let mut body = Vec::new();
    _ = response.take(MAX_REASON_BYTES).read_to_end(&mut body);
    // A hotel's network answers every request with its own page, or by sending it there.
    let is_page = is_page && body.trim_ascii_start().starts_with(b"<");
    let verdict = match status.as_u16() {
        200..300 if !is_page => Verdict::Accepted,
        200..400 | 407 | 429 => Verdict::Unreachable,
        401 | 403..=405 => Verdict::Doubted,
        413 => Verdict::TooLarge,
        409..500 if is_page => Verdict::Doubted,
        code @ 400..500 if code != 408 => Verdict::Refused,
        _ => Verdict::Failed,
    };
    let detail = if is_page { "a web page".into() } else { String::from_utf8_lossy(&body) };
    let reason = format!("the server answered {status}: {}", detail.trim());
    Answer { verdict, reason: reason.trim_end_matches([':', ' ']).into(), wait_seconds }
}

fn text<'a>(headers: &'a HeaderMap, name: &str) -> Option<&'a str> {
    headers.get(name)?.to_str().ok()
}

fn wait_seconds(status: u16, headers: &HeaderMap) -> u64 {
    let seconds = |text: &str| text.trim().parse::<f64>().ok().map(|it| it.ceil() as u64);
    // Each limit is `SECONDS:CATEGORY;CATEGORY:...`. One on attachments would drop the report itself.
    let limits = text(headers, "x-sentry-rate-limits").unwrap_or_default().split(',');
    let ours = limits.filter_map(|limit| {
        let (length, mut categories) =
            (limit.split(':').next()?, limit.split(':').nth(1)?.split(';'));
        categories.any(|it| ["", "error", "attachment"].contains(&it)).then(|| seconds(length))?
    });
    let retry_after = text(headers, "retry-after").and_then(|after| {
        let left = |date: SystemTime| date.duration_since(SystemTime::now()).unwrap_or_default();
        seconds(after).or_else(|| Some(left(httpdate::parse_http_date(after).ok()?).as_secs() + 1))
    });
    let default = if status == 429 { DEFAULT_WAIT_SECONDS } else { 0 };
    ours.max().or(retry_after.filter(|_| status >= 300)).unwrap_or(default)
}
