//! A JSON report as it was saved, unknown fields included, with the new names of its frames and its cause.

use std::{format, string::String, vec::Vec};

use serde::{Serialize, Serializer, ser::SerializeMap};
use serde_json::Value;

use crate::{Frame, Place, Report, Thread, escape::is_harmful};

const NAME_FIELDS: [&str; 4] = ["function", "file", "line", "inlined"];

/// The `original` on one line, with the names of `report`'s frames.
pub(super) fn with_names(original: &str, report: &Report<'_>) -> Option<String> {
    let mut tree: Value = serde_json::from_str(original).ok()?;
    if let Some(saved) = tree.get_mut("cause").filter(|_| report.cause.is_some()) {
        let cause = format!("{}", core::fmt::from_fn(|out| crate::json::cause(out, report)));
        overlay(saved, serde_json::from_str(&cause).ok()?);
    }
    let line = serde_json::to_string(&Merged(&tree, Part::Report(report))).ok()?;
    if line.is_ascii() && !line.contains('\x7f') {
        return Some(line);
    }
    let mut harmless = String::with_capacity(line.len());
    for letter in line.chars() {
        match is_harmful(letter) {
            true => harmless.push_str(&format!("\\u{:04x}", u32::from(letter))),
            false => harmless.push(letter),
        }
    }
    Some(harmless)
}

/// Keeps the fields that `new` lacks.
fn overlay(saved: &mut Value, new: Value) {
    match (saved, new) {
        (Value::Object(saved), Value::Object(new)) => {
            new.into_iter()
                .for_each(|(key, value)| overlay(saved.entry(key).or_insert(Value::Null), value));
        }
        (_, Value::Null) => {}
        (saved, new) => *saved = new,
    }
}

/// Saved JSON and its part of the model. Copying the names into the tree would take longer than
/// finding them did.
struct Merged<'a, 'r>(&'a Value, Part<'a, 'r>);

#[derive(Clone, Copy)]
enum Part<'a, 'r> {
    Report(&'a Report<'r>),
    Threads(&'a [Thread<'r>]),
    Thread(&'a Thread<'r>),
    Frames(&'a [Frame]),
    Frame(&'a Frame),
    Other,
}

impl Part<'_, '_> {
    fn field(self, key: &str) -> Self {
        match (self, key) {
            (Self::Report(report), "threads") => Self::Threads(&report.threads),
            (Self::Thread(thread), "frames") => Self::Frames(&thread.frames),
            _ => Self::Other,
        }
    }

    fn item(self, index: usize) -> Self {
        match self {
            Self::Threads(threads) => threads.get(index).map_or(Self::Other, Self::Thread),
            Self::Frames(frames) => frames.get(index).map_or(Self::Other, Self::Frame),
            _ => Self::Other,
        }
    }
}

impl Serialize for Merged<'_, '_> {
    fn serialize<S: Serializer>(&self, out: S) -> Result<S::Ok, S::Error> {
        let Self(saved, part) = *self;
        let fields = match saved {
            Value::Object(fields) => fields,
            Value::Array(items) => {
                let item = |(index, item)| Self(item, part.item(index));
                return out.collect_seq(items.iter().enumerate().map(item));
            }
            plain => return plain.serialize(out),
        };
        let symbol = if let Part::Frame(frame) = part { frame.symbol.as_deref() } else { None };
        let mut object = out.serialize_map(None)?;
        for (key, value) in fields {
            if symbol.is_none() || !NAME_FIELDS.contains(&key.as_str()) {
                object.serialize_entry(key, &Self(value, part.field(key)))?;
            }
        }
        if let Some(symbol) = symbol {
            place_fields(&mut object, &symbol.place)?;
            object
                .serialize_entry("inlined", &Vec::from_iter(symbol.inlined.iter().map(Inlined)))?;
        }
        object.end()
    }
}

struct Inlined<'a>(&'a Place);

impl Serialize for Inlined<'_> {
    fn serialize<S: Serializer>(&self, out: S) -> Result<S::Ok, S::Error> {
        let mut object = out.serialize_map(None)?;
        place_fields(&mut object, self.0)?;
        object.end()
    }
}

fn place_fields<M: SerializeMap>(object: &mut M, place: &Place) -> Result<(), M::Error> {
    object.serialize_entry("function", &place.function)?;
    object.serialize_entry("file", &place.file)?;
    object.serialize_entry("line", &place.line)
}
