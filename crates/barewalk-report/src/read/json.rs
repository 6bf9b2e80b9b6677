//! One JSON report. Only `format`, `os`, `arch`, `threads` and each frame's `pc` must be there.

use std::{
    borrow::Cow,
    boxed::Box,
    collections::BTreeMap,
    fmt,
    string::{String, ToString},
    vec::Vec,
};

use serde::{Deserialize, Deserializer, de};
use serde_json::{Map, Value};

use super::{Error, Saved};
use crate::{
    self as model, Access, CauseKind, End, FORMAT, Id, Method, Milliseconds, OriginKind, State, Utc,
};

/// `None` for JSON that is no report at all.
pub(super) fn parse(text: &str, line: u64) -> Option<Result<Saved, Error>> {
    #[derive(Deserialize)]
    struct Versioned {
        format: u64,
    }
    let damaged = |cause| Error::Damaged { line, cause };
    let error = match serde_json::from_str::<Report<'_>>(text) {
        Ok(report) if report.format <= FORMAT => {
            let saved = |report| Saved { report, original_json: Some(text.into()) };
            return Some(report.into_model().map(saved).map_err(damaged));
        }
        Ok(Report { format, .. }) => return Some(Err(Error::Newer { line, format })),
        Err(error) => error,
    };
    if let Ok(Versioned { format }) = serde_json::from_str(text)
        && format > FORMAT
    {
        return Some(Err(Error::Newer { line, format }));
    }
    let has = |key| text.contains(key);
    // The parser was given one line, however many the report has.
    let cause = error.to_string().replace("line 1 column", "byte");
    let cause = if error.is_eof() { "it is cut short".into() } else { cause };
    (has("\"format\"") && (has("\"os\"") || has("\"arch\""))).then_some(Err(damaged(cause)))
}

#[derive(Clone, Copy, Default)]
struct Hex(u64);

impl<'de> Deserialize<'de> for Hex {
    fn deserialize<D: Deserializer<'de>>(input: D) -> Result<Self, D::Error> {
        input.deserialize_str(Self(0))
    }
}

impl de::Visitor<'_> for Hex {
    type Value = Self;

    fn expecting(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str("a hexadecimal number such as \"0x401000\"")
    }

    fn visit_str<E: de::Error>(self, text: &str) -> Result<Self, E> {
        let value = text.strip_prefix("0x").and_then(super::hex);
        value.map(Self).ok_or_else(|| E::invalid_value(de::Unexpected::Str(text), &self))
    }
}

/// A string that is copied only if it holds an escape.
#[derive(Deserialize, PartialEq, Eq, PartialOrd, Ord)]
struct Str<'a>(#[serde(borrow)] Cow<'a, str>);

#[derive(Deserialize)]
struct Report<'a> {
    format: u64,
    id: Option<String>,
    installation: Option<String>,
    os: String,
    arch: String,
    pid: Option<u32>,
    program: Option<String>,
    version: Option<String>,
    time: Option<String>,
    notes: Option<Map<String, Value>>,
    system: Option<String>,
    uptime: Option<f64>,
    breadcrumbs: Option<Vec<Breadcrumb>>,
    attachments: Option<Vec<Cow<'static, str>>>,
    crash: Option<Crash>,
    cause: Option<Cause>,
    #[serde(borrow)]
    threads: Vec<Thread<'a>>,
    #[serde(default)]
    modules: Vec<Module>,
    #[serde(default)]
    warnings: Vec<Cow<'static, str>>,
}

#[derive(Deserialize)]
struct Crash {
    code: Hex,
    subcode: Option<i32>,
    address: Option<Hex>,
    fault_address: Option<Hex>,
    thread: Option<u64>,
    #[serde(default)]
    parameters: Vec<Hex>,
    sender: Option<u32>,
    message: Option<String>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Breadcrumb {
    time: String,
    category: String,
    message: String,
}

#[derive(Deserialize)]
struct Cause {
    kind: String,
    access: Option<String>,
    address: Option<Hex>,
    instruction: Option<String>,
    origin: Option<Origin>,
    message: Option<String>,
}

#[derive(Deserialize)]
struct Origin {
    kind: String,
    register: Option<String>,
    pc: Option<Hex>,
    callee: Option<Hex>,
    function: Option<String>,
    file: Option<String>,
    line: Option<u32>,
    callee_function: Option<String>,
}

impl Cause {
    /// `None` for a kind of a later version.
    fn into_model(self) -> Option<model::Cause<'static>> {
        let accesses = [Access::Read, Access::Write, Access::Execute];
        Some(model::Cause {
            access: accesses.into_iter().find(|it| Some(it.name()) == self.access.as_deref()),
            address: self.address.map(|address| address.0),
            instruction: self.instruction.map(Into::into),
            origin: self.origin.and_then(Origin::into_model),
            message: self.message.map(Into::into),
            ..model::Cause::new(*CauseKind::ALL.iter().find(|kind| kind.name() == self.kind)?)
        })
    }
}

impl Origin {
    fn into_model(self) -> Option<model::Origin> {
        let Self { function, file, line, callee_function: callee_name, .. } = self;
        let is_named = function.is_some() || file.is_some() || callee_name.is_some();
        let mut kinds =
            [OriginKind::Returned, OriginKind::Argument, OriginKind::Loaded].into_iter();
        let register = self.register.map_or("the pointer".into(), Into::into);
        Some(model::Origin {
            pc: self.pc.map(|pc| pc.0),
            callee: self.callee.map(|callee| callee.0),
            place: is_named
                .then(|| model::Place { function, file, line, _later_fields: () }.into()),
            callee_name,
            ..model::Origin::new(kinds.find(|kind| kind.name() == self.kind)?, register)
        })
    }
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Thread<'a> {
    id: u64,
    name: Option<String>,
    state: Option<String>,
    waits_for: Option<u64>,
    end: Option<String>,
    end_explanation: Vec<String>,
    #[serde(borrow)]
    registers: Option<BTreeMap<Str<'a>, Hex>>,
    frames: Vec<Frame<'a>>,
}

#[derive(Deserialize)]
struct Frame<'a> {
    pc: Hex,
    frame: Option<Hex>,
    #[serde(borrow)]
    module: Option<Str<'a>>,
    offset: Option<Hex>,
    method: Option<Str<'a>>,
    #[serde(default)]
    guess: bool,
    omitted: Option<u64>,
    function: Option<String>,
    file: Option<String>,
    line: Option<u32>,
    inlined: Option<Vec<Place>>,
    #[serde(default)]
    explanation: Vec<String>,
}

#[derive(Deserialize)]
struct Place {
    function: Option<String>,
    file: Option<String>,
    line: Option<u32>,
}

#[derive(Deserialize)]
struct Module {
    name: Option<String>,
    path: Option<String>,
    base: Hex,
    size: Option<Hex>,
    code_id: Option<String>,
    debug_id: Option<String>,
    debug_file: Option<String>,
    version: Option<String>,
}

impl Report<'_> {
    fn into_model(self) -> Result<model::Report<'static>, String> {
        let (os, arch) = super::platform(&self.os, &self.arch)?;
        let mut modules: Vec<_> = self.modules.into_iter().map(Module::into_model).collect();
        let first_thread = self.threads.first().map_or(0, |thread| thread.id);
        let threads = self.threads.into_iter().map(|each| each.into_model(arch, &mut modules));
        let threads = threads.collect();
        let note = |(key, value): (String, Value)| match value {
            Value::String(text) => (key.into(), text.into()),
            other => (key.into(), other.to_string().into()),
        };
        let breadcrumb = |Breadcrumb { time, category, message }| model::Breadcrumb {
            unix_milliseconds: Milliseconds::parse(&time).map_or(0, |time| time.0),
            category: category.into(),
            message: message.into(),
            _later_fields: (),
        };
        let process = model::Process {
            system: self.system.map(Into::into),
            uptime_seconds: self.uptime.map(|seconds| seconds as u64),
            breadcrumbs: self.breadcrumbs.into_iter().flatten().map(breadcrumb).collect(),
            attachments: self.attachments.unwrap_or_default().into(),
            pid: self.pid,
            program: self.program.map(Into::into),
            version: self.version.map(Into::into),
            unix_seconds: self.time.and_then(|time| Some(Utc::parse(&time)?.0)),
            notes: self.notes.into_iter().flatten().map(note).collect(),
            _later_fields: (),
        };
        let crash = self.crash.map(|crash| model::Crash {
            code: crash.code.0 as u32,
            subcode: crash.subcode,
            address: crash.address.unwrap_or_default().0,
            fault_address: crash.fault_address.map(|address| address.0),
            thread: crash.thread.unwrap_or(first_thread),
            parameters: crash.parameters.iter().map(|value| value.0).collect(),
            sender: crash.sender,
            message: crash.message.map(Into::into),
            _later_fields: (),
        });
        let (modules, warnings) = (modules.into(), self.warnings.into());
        Ok(model::Report {
            id: self.id.as_deref().and_then(Id::parse),
            installation: self.installation.as_deref().and_then(Id::parse),
            cause: self.cause.and_then(Cause::into_model),
            os,
            arch,
            process,
            crash,
            threads,
            modules,
            warnings,
            _later_fields: (),
        })
    }
}

impl Thread<'_> {
    fn into_model(
        self,
        arch: model::Arch,
        modules: &mut Vec<model::Module<'static>>,
    ) -> model::Thread<'static> {
        let frames = self.frames.into_iter().enumerate().map(|(depth, frame)| {
            if let (Some(name), Some(offset)) = (&frame.module, frame.offset) {
                super::cover(modules, &name.0, frame.pc.0, offset.0);
            }
            frame.into_model(depth)
        });
        let end = End::ALL.iter().find(|end| Some(end.name()) == self.end.as_deref());
        model::Thread {
            id: self.id,
            name: self.name.map(Into::into),
            state: State::ALL.iter().copied().find(|it| Some(it.name()) == self.state.as_deref()),
            waits_for: self.waits_for,
            registers: self.registers.and_then(|saved| {
                super::registers(arch, |name| Some(saved.iter().find(|pair| pair.0.0 == name)?.1.0))
            }),
            frames: frames.collect(),
            end: end.copied().unwrap_or(End::NoCaller),
            end_explanation: self.end_explanation,
            _later_fields: (),
        }
    }
}

impl Frame<'_> {
    fn into_model(self, depth: usize) -> model::Frame {
        let Self { function, file, line, inlined, .. } = self;
        let is_named = function.is_some() || file.is_some() || inlined.is_some();
        let place = |Place { function, file, line }| model::Place {
            function,
            file,
            line,
            _later_fields: (),
        };
        let method = self.method.and_then(|name| Method::ALL.iter().find(|m| m.name() == name.0));
        // A method of a later version counts as the one that claims least.
        let weakest = if depth == 0 { Method::Context } else { Method::Scan };
        model::Frame {
            pc: self.pc.0,
            frame: self.frame.map(|address| address.0),
            method: method.copied().unwrap_or(weakest),
            guess: self.guess,
            omitted: self.omitted.unwrap_or(0),
            symbol: is_named.then(|| {
                let inlined = inlined.into_iter().flatten().map(place).collect();
                Box::new(model::Symbol {
                    place: model::Place { function, file, line, _later_fields: () },
                    inlined,
                    _later_fields: (),
                })
            }),
            explanation: self.explanation,
            _later_fields: (),
        }
    }
}

impl Module {
    fn into_model(self) -> model::Module<'static> {
        model::Module {
            path: self.path.or(self.name).unwrap_or_default().into(),
            base: self.base.0,
            size: self.size.unwrap_or_default().0,
            code_id: self.code_id.map(Into::into),
            debug_id: self.debug_id.map(Into::into),
            debug_file: self.debug_file.map(Into::into),
            version: self.version.as_deref().and_then(crate::FileVersion::parse),
            _later_fields: (),
        }
    }
}
