//! Sentry's envelopes: a line of JSON, then items that each have such a line and a payload.

use barewalk_report::{FORMAT, Report, read::Reports};
use serde::{Deserialize, Serialize, de::IgnoredAny};

/// The name under which the barewalk report travels.
pub const REPORT: &str = "barewalk-report.json";
/// The same for its minidump. As a plain attachment, it is not walked again by the server.
pub const MINIDUMP: &str = "barewalk-report.dmp";
/// An envelope with more is refused.
const MAX_ITEMS: usize = 64;
const MAX_HEADER_BYTES: usize = 8 << 10;
/// Each value takes far more memory than text once it is read.
const MAX_VALUES: usize = 300_000;
const MAX_MODULES: usize = 4096;

/// The event, or an attached file.
#[derive(Debug, PartialEq)]
pub struct Item<'a> {
    /// `None` for the event.
    pub file_name: Option<String>,
    /// Its bytes.
    pub payload: &'a [u8],
}

#[derive(Serialize, Deserialize)]
struct Header {
    #[serde(rename = "type")]
    kind: String,
    length: Option<usize>,
    #[serde(skip_serializing_if = "Option::is_none")]
    filename: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    content_type: Option<String>,
}

pub(crate) fn write(id: barewalk_report::Id, items: &[Item<'_>]) -> Vec<u8> {
    let mut envelope = format!("{{\"event_id\":\"{id}\"}}\n").into_bytes();
    for Item { file_name, payload } in items {
        let content_type = match file_name.as_deref() {
            None | Some(REPORT) => "application/json",
            _ if str::from_utf8(payload).is_ok() => "text/plain",
            _ => "application/octet-stream",
        };
        let header = Header {
            kind: if file_name.is_some() { "attachment" } else { "event" }.into(),
            length: Some(payload.len()),
            filename: file_name.clone(),
            content_type: Some(content_type.into()),
        };
        let header = serde_json::to_vec(&header).expect("it holds only strings and a number");
        envelope.extend([&header[..], b"\n", payload, b"\n"].concat());
    }
    envelope
}

/// # Errors
/// With what is wrong, in words that quote nothing of the envelope.
pub fn read(envelope: &[u8]) -> Result<Vec<Item<'_>>, &'static str> {
    let (_, mut rest) = header::<IgnoredAny>(envelope)?;
    let mut items = Vec::new();
    while !rest.trim_ascii_start().is_empty() {
        if items.len() == MAX_ITEMS {
            return Err("the envelope has more than 64 items");
        }
        let (Header { length, filename, .. }, body) = header(rest)?;
        let length = length.unwrap_or_else(|| line(body).0.len());
        let (payload, after) = body.split_at_checked(length).ok_or("an item is cut short")?;
        rest = after.strip_prefix(b"\n").unwrap_or(after);
        items.push(Item { file_name: filename, payload });
    }
    Ok(items)
}

/// The report in an item that anyone may have sent.
///
/// # Errors
/// With an HTTP status, and words that quote nothing of the item.
pub fn report_in(json: &[u8]) -> Result<Report<'static>, (u16, &'static str)> {
    #[derive(Deserialize)]
    struct Outline {
        format: u64,
        #[serde(default)]
        modules: Vec<IgnoredAny>,
    }
    let invalid = (400, "the attachment is not one barewalk report on one line of JSON");
    let outline: Outline = serde_json::from_slice(json).map_err(|_| invalid)?;
    if outline.format > FORMAT {
        // The sender keeps it until this server has been upgraded.
        return Err((501, "the report is of a newer format"));
    } else if !json.starts_with(b"{")
        || json.trim_ascii_end().iter().any(|byte| b"\r\n".contains(byte))
    {
        return Err(invalid);
    } else if outline.modules.len() > MAX_MODULES
        || json.iter().filter(|byte| b",[{".contains(byte)).count() > MAX_VALUES
    {
        return Err((413, "the report has more than 300,000 values or 4,096 modules"));
    }
    Reports::new(json).next().and_then(|read| Some(read.ok()?.report)).ok_or(invalid)
}

fn header<'a, T: Deserialize<'a>>(bytes: &'a [u8]) -> Result<(T, &'a [u8]), &'static str> {
    let (line, rest) = line(bytes);
    if line.len() > MAX_HEADER_BYTES {
        return Err("a header of the envelope is longer than 8 KiB");
    }
    Ok((serde_json::from_slice(line).map_err(|_| "a header of the envelope is not valid")?, rest))
}

fn line(bytes: &[u8]) -> (&[u8], &[u8]) {
    let mut parts = bytes.splitn(2, |&byte| byte == b'\n');
    (parts.next().unwrap_or_default(), parts.next().unwrap_or_default())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn any_payload_survives_and_no_cut_one_is_taken_for_whole() {
        let mut rng = fastrand::Rng::with_seed(1);
        for _ in 0..200 {
            let mut bytes =
                || Vec::from_iter((0..rng.usize(..30)).map(|_| b"\n{\"\xff"[rng.usize(..4)]));
            let payloads = [bytes(), bytes()];
            let items = [
                Item { file_name: None, payload: &payloads[0] },
                Item { file_name: Some("a\n\"b".into()), payload: &payloads[1] },
            ];
            let envelope = write(barewalk_report::Id([1, 2]), &items);
            assert_eq!(read(&envelope).unwrap(), items);
            let cut = read(&envelope[..rng.usize(..envelope.len())]);
            assert!(cut.is_err() || cut.is_ok_and(|some| items.starts_with(&some)));
        }
    }
}
