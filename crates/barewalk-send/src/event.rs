//! A report as a Sentry event. What the event has no room for is in the attached report.

use barewalk_report::{
    CauseKind, Frame, Id, Milliseconds, Module, Os, Place, Report, Thread, Utc,
    grouping::{self, Signature},
};
use serde_json::{Map, Value, json};

/// Sentry keeps 250 frames of a stack.
const INNER_FRAMES: usize = 200;
const OUTER_FRAMES: usize = 50;
/// Servers refuse an event of more than a megabyte.
const MAX_THREAD_BYTES: usize = 300_000;
const MAX_NAME_LETTERS: usize = 256;
const MAX_TAG_LETTERS: usize = 199;

pub(crate) fn of(report: &Report<'_>, id: Id) -> Value {
    let (process, signature) = (&report.process, Signature::of(report));
    let subject = grouping::subject(report);
    let mut room = MAX_THREAD_BYTES;
    let threads = report.threads.iter().map_while(|thread| {
        let is_subject = subject.is_some_and(|subject| subject.id == thread.id);
        let thread = json!({
            "id": thread.id,
            "name": thread.name.as_deref().map(|name| cut(name, 128)),
            "crashed": is_subject && report.crash.is_some(),
            "current": is_subject,
            // The exception has it.
            "stacktrace": if is_subject { None } else { stack(report, thread) },
        });
        room = room.checked_sub(thread.to_string().len())?;
        Some(thread)
    });
    let breadcrumbs = process.breadcrumbs.iter().map(|crumb| {
        let time = Milliseconds(crumb.unix_milliseconds).to_string();
        json!({"timestamp": time, "category": crumb.category, "message": crumb.message})
    });
    let is_used = |module: &&Module<'_>| {
        report.threads.iter().flat_map(|it| &*it.frames).any(|frame| module.contains(frame.pc))
    };
    let images = report.modules.iter().filter(is_used).filter_map(|it| image(report.os, it));
    let release = process.version.as_deref().map(|it| tag_value(it).replace(['/', '\\'], "-"));
    let mut event = json!({
        "event_id": id.to_string(),
        "timestamp": process.unix_seconds.map(|time| Utc(time).to_string()),
        "platform": "native",
        "level": if report.crash.is_some() { "fatal" } else { "error" },
        "release": release.filter(|it| !["", ".", "..", "latest"].contains(&it.as_str())),
        "user": report.installation.map(|id| json!({"id": id.to_string()})),
        "tags": tags(report),
        "extra": Map::from_iter(process.notes.iter().map(|(key, it)| (key.to_string(), json!(it)))),
        "contexts": {
            "app": {"type": "app", "app_name": grouping::program_name(report)},
            "device": {"type": "device", "arch": report.arch.name()},
            "os": {
                "type": "os",
                "name": if report.os == Os::Windows { "Windows" } else { "Linux" },
                "raw_description": process.system,
            },
        },
        "breadcrumbs": {"values": Vec::from_iter(breadcrumbs)},
        "exception": {"values": [exception(report, &signature)]},
        "threads": {"values": Vec::from_iter(threads)},
        "debug_meta": {"images": Vec::from_iter(images)},
        "fingerprint": signature.is_named.then(|| [format!("{:016x}", signature.id)]),
        "sdk": {"name": "barewalk", "version": env!("CARGO_PKG_VERSION")},
    });
    drop_nulls(&mut event);
    event
}

fn exception(report: &Report<'_>, signature: &Signature) -> Value {
    let (crash, subject) = (report.crash.as_ref(), grouping::subject(report));
    let guesses = subject.iter().flat_map(|it| &*it.frames).filter(|frame| frame.guess).count();
    let lines = [
        crash.and_then(|crash| crash.message.as_deref().map(str::to_owned)),
        report.cause.as_ref().map(|_| report.cause_text().to_string()),
        // A server that finds names itself replaces the frames' own marks.
        (guesses > 0).then(|| format!("Frames that are guesses: {guesses}")),
    ];
    let signal = crash.filter(|crash| report.os == Os::Linux && crash.code != 0);
    let kind = report.cause.as_ref().map(|cause| cause.kind);
    let title = match kind.filter(|_| crash.is_none()) {
        Some(kind) => kind.name(),
        None => signature.exception.as_ref().unwrap_or(&signature.fault),
    };
    json!({
        "type": cut(title, MAX_NAME_LETTERS),
        "value": cut(&Vec::from_iter(lines.into_iter().flatten()).join("\n"), 8000),
        "thread_id": subject.map(|thread| thread.id),
        "mechanism": {
            "type": "barewalk",
            "handled": kind == Some(CauseKind::Requested),
            "meta": signal.map(|it| json!({"signal": {"number": it.code, "code": it.subcode}})),
        },
        "stacktrace": subject.and_then(|thread| stack(report, thread)),
    })
}

/// Outermost first.
fn stack(report: &Report<'_>, thread: &Thread<'_>) -> Option<Value> {
    let mut frames = Vec::from_iter(thread.frames.iter().flat_map(|frame| {
        let places = frame.symbol.iter().flat_map(|symbol| symbol.places()).map(Some);
        places.chain(frame.symbol.is_none().then_some(None)).map(move |place| (frame, place))
    }));
    if frames.len() > INNER_FRAMES + OUTER_FRAMES {
        frames.drain(INNER_FRAMES..frames.len() - OUTER_FRAMES);
    }
    let frames =
        Vec::from_iter(frames.into_iter().rev().map(|(it, place)| frame(report, it, place)));
    (!frames.is_empty()).then(|| json!({"frames": frames}))
}

fn frame(report: &Report<'_>, frame: &Frame, place: Option<&Place>) -> Value {
    let module = report.module_at(frame.pc);
    let name = place.and_then(|place| place.function.clone());
    let name = name.unwrap_or_else(|| report.location(frame.pc).to_string());
    let mark = if frame.guess { "(guess) " } else { "" };
    let file = place.and_then(|place| place.file.as_deref());
    let is_own = module.is_some_and(|module| !grouping::is_of_system(report, module))
        && !place.is_some_and(grouping::is_library_code);
    json!({
        "instruction_addr": format!("{:#x}", frame.pc),
        "package": module.map(|module| cut(&module.path, MAX_NAME_LETTERS)),
        "function": cut(&format!("{mark}{name}"), MAX_NAME_LETTERS),
        "filename": file.and_then(|file| file.rsplit(['/', '\\']).next()).map(|it| cut(it, 128)),
        "abs_path": file.map(|file| cut(file, MAX_NAME_LETTERS)),
        "lineno": place.and_then(|place| place.line),
        "in_app": is_own && !frame.guess,
        "vars": frame.guess.then(|| json!({"guess": "this frame is likely, not proved"})),
    })
}

/// `None` for a module without a debug id, which no server could look up.
fn image(os: Os, module: &Module<'_>) -> Option<Value> {
    let digits = module.debug_id.as_deref()?.to_ascii_lowercase();
    let parts = [0..8, 8..12, 12..16, 16..20, 20..32].map(|range| digits.get(range));
    let guid = parts.into_iter().collect::<Option<Vec<_>>>()?.join("-");
    let age = digits.get(32..)?.trim_start_matches('0');
    Some(json!({
        "type": if os == Os::Windows { "pe" } else { "elf" },
        "code_file": module.path,
        "code_id": module.code_id.as_deref().map(str::to_ascii_lowercase),
        "debug_id": if age.is_empty() { guid } else { format!("{guid}-{age}") },
        "debug_file": module.debug_file.as_deref().filter(|it| !it.is_empty()).unwrap_or(&module.path),
        "image_addr": format!("{:#x}", module.base),
        "image_size": module.size,
    }))
}

/// Tags are short and plain. `extra` has the notes as they are.
fn tags(report: &Report<'_>) -> Map<String, Value> {
    let plain = |letter: char| match letter.is_ascii_alphanumeric() || ".:-".contains(letter) {
        true => letter,
        false => '_',
    };
    let cause = report.cause.as_ref().map(|cause| ("cause", cause.kind.name()));
    let notes = report.process.notes.iter().map(|(key, value)| (&**key, &**value));
    let all = cause.into_iter().chain(notes).map(|(key, value)| {
        (String::from_iter(key.chars().take(MAX_TAG_LETTERS).map(plain)), tag_value(value))
    });
    let filled = all.filter(|(key, value)| !key.is_empty() && !value.is_empty());
    filled.map(|(key, value)| (key, value.into())).collect()
}

fn tag_value(text: &str) -> String {
    cut(text.replace(char::is_control, " ").trim(), MAX_TAG_LETTERS)
}

fn cut(text: &str, letters: usize) -> String {
    text.chars().take(letters).collect()
}

fn drop_nulls(value: &mut Value) {
    match value {
        Value::Array(items) => items.iter_mut().for_each(drop_nulls),
        Value::Object(fields) => {
            fields.retain(|_, field| !field.is_null());
            fields.values_mut().for_each(drop_nulls);
        }
        _ => {}
    }
}
