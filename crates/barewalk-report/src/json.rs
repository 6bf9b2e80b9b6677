//! The JSON report. `docs/report.schema.json` describes it.

use alloc::string::String;
use core::fmt::{self, Display, Formatter, Write};

use crate::{
    Breadcrumb, Crash, Frame, Milliseconds, Module, Os, Place, Report, Thread, Utc,
    escape::{Quoted, is_plain},
};

/// The `format` of the reports written here. It changes only when old readers would go wrong.
pub const FORMAT: u64 = 1;

/// Displays a report as JSON, on one line and without a line end.
#[derive(Clone, Copy, Debug)]
pub struct Json<'r, 'a>(pub &'r Report<'a>);

impl Display for Json<'_, '_> {
    fn fmt(&self, out: &mut Formatter<'_>) -> fmt::Result {
        self.write(out, Form::Plain)
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Form {
    Plain,
    /// With its crash key.
    Stored(u64),
    /// Without the frames, registers and modules, for a minidump, which has those anyway.
    Summary,
}

impl Json<'_, '_> {
    pub(crate) fn write(&self, out: &mut Formatter<'_>, form: Form) -> fmt::Result {
        let report = self.0;
        let process = &report.process;
        let mut object = Object::new(out);
        object.field("format", &FORMAT);
        if let Form::Stored(key) = form {
            object.field("crash_key", &format_args!("\"{key:016x}\""));
        }
        let is_whole = form != Form::Summary;
        object
            .field("id", &OrNull(report.id.map(Quoted)))
            .field("installation", &OrNull(report.installation.map(Quoted)))
            .text("os", Some(report.os.name()))
            .text("arch", Some(report.arch.name()))
            .field("pid", &OrNull(process.pid))
            .text("program", process.program.as_deref())
            .text("version", process.version.as_deref())
            .field("time", &OrNull(process.unix_seconds.map(|seconds| Quoted(Utc(seconds)))))
            .text("system", process.system.as_deref())
            .field("uptime", &OrNull(process.uptime_seconds))
            .nested("notes", &|out| {
                let mut notes = Object::new(out);
                for (key, value) in process.notes.iter() {
                    notes.text(key, Some(value));
                }
                notes.end()
            })
            .array("breadcrumbs", &process.breadcrumbs, breadcrumb)
            .array("attachments", &process.attachments, |out, each| Quoted(each).fmt(out))
            .nested("crash", &|out| match &report.crash {
                Some(fault) => crash(out, report.os, fault),
                None => out.write_str("null"),
            })
            .nested("cause", &|out| cause(out, report))
            .array("threads", &report.threads, |out, each| thread(out, report, each, is_whole))
            .array("modules", if is_whole { &report.modules } else { &[] }, |out, each| {
                module(out, report.os, each)
            })
            .array("warnings", &report.warnings, |out, each| Quoted(each).fmt(out))
            .end()
    }
}

fn crash(out: &mut Formatter<'_>, os: Os, crash: &Crash<'_>) -> fmt::Result {
    let (meaning, cause) = (crash.meaning(os), crash.cause(os));
    Object::new(out)
        .hex("code", Some(crash.code.into()))
        .text("name", meaning.map(|meaning| meaning.name))
        .hex("address", Some(crash.address))
        .field("thread", &crash.thread)
        .text("description", meaning.map(|meaning| meaning.description))
        .field("subcode", &OrNull(crash.subcode))
        .text("subcode_name", cause.map(|cause| cause.name))
        .text("subcode_description", cause.map(|cause| cause.description))
        .hex("fault_address", crash.fault_address)
        .array("parameters", &crash.parameters, |out, value| write!(out, "\"0x{value:x}\""))
        .field("sender", &OrNull(crash.sender))
        .text("message", crash.message.as_deref())
        .end()
}

pub(crate) fn cause(out: &mut Formatter<'_>, report: &Report<'_>) -> fmt::Result {
    let Some(cause) = &report.cause else { return out.write_str("null") };
    Object::new(out)
        .text("kind", Some(cause.kind.name()))
        .field("text", &Quoted(&report.cause_text() as &dyn Display))
        .text("access", cause.access.map(|access| access.name()))
        .hex("address", cause.address)
        .text("instruction", cause.instruction.as_deref())
        .nested("origin", &|out| {
            let Some(origin) = &cause.origin else { return out.write_str("null") };
            let mut object = Object::new(out);
            object.text("kind", Some(origin.kind.name())).text("register", Some(&origin.register));
            object.hex("pc", origin.pc).hex("callee", origin.callee);
            if let Some(place) = &origin.place {
                object.place(place).text("callee_function", origin.callee_name.as_deref());
            }
            object.end()
        })
        .text("message", cause.message.as_deref())
        .end()
}

fn breadcrumb(out: &mut Formatter<'_>, breadcrumb: &Breadcrumb<'_>) -> fmt::Result {
    Object::new(out)
        .field("time", &Quoted(Milliseconds(breadcrumb.unix_milliseconds)))
        .text("category", Some(&breadcrumb.category))
        .text("message", Some(&breadcrumb.message))
        .end()
}

fn thread(
    out: &mut Formatter<'_>,
    report: &Report<'_>,
    thread: &Thread<'_>,
    is_whole: bool,
) -> fmt::Result {
    Object::new(out)
        .field("id", &thread.id)
        .text("name", thread.name.as_deref())
        .text("state", thread.state.map(|state| state.name()))
        .field("waits_for", &OrNull(thread.waits_for))
        .text("end", Some(thread.end.name()))
        .explanation("end_explanation", &thread.end_explanation)
        .nested("registers", &|out| {
            let Some(registers) = thread.registers.as_ref().filter(|_| is_whole) else {
                return out.write_str("null");
            };
            let mut object = Object::new(out);
            for (name, value) in registers.named() {
                object.hex(name, Some(value));
            }
            object.end()
        })
        .array("frames", if is_whole { &thread.frames } else { &[] }, |out, each| {
            frame(out, report, each)
        })
        .end()
}

fn frame(out: &mut Formatter<'_>, report: &Report<'_>, frame: &Frame) -> fmt::Result {
    // Frames are most of a report, so the fields that each has are written in few pieces.
    let Frame { pc, guess, .. } = *frame;
    match frame.frame {
        Some(address) => write!(out, r#"{{"pc":"0x{pc:x}","frame":"0x{address:x}","module":"#),
        None => write!(out, r#"{{"pc":"0x{pc:x}","frame":null,"module":"#),
    }?;
    match report.module_at(pc) {
        Some(module) => quote(out, module.name(report.os))
            .and_then(|()| write!(out, r#","offset":"0x{:x}","method":""#, pc - module.base)),
        None => out.write_str(r#"null,"offset":null,"method":""#),
    }?;
    out.write_str(frame.method.name())?;
    let result = out.write_str(if guess { r#"","guess":true"# } else { r#"","guess":false"# });
    let mut object = Object { out, separator: ",", result };
    if frame.omitted > 0 {
        object.field("omitted", &frame.omitted);
    }
    if let Some(symbol) = &frame.symbol {
        object.place(&symbol.place);
        object.array("inlined", &symbol.inlined, |out, each| Object::new(out).place(each).end());
    }
    object.explanation("explanation", &frame.explanation).end()
}

fn module(out: &mut Formatter<'_>, os: Os, module: &Module<'_>) -> fmt::Result {
    Object::new(out)
        .text("name", Some(module.name(os)))
        .text("path", Some(&module.path))
        .hex("base", Some(module.base))
        .hex("size", Some(module.size))
        .text("code_id", module.code_id.as_deref())
        .text("debug_id", module.debug_id.as_deref())
        .text("debug_file", module.debug_file.as_deref())
        .nested("version", &|out| match module.version {
            Some(version) => write!(out, "\"{version}\""),
            None => out.write_str("null"),
        })
        .end()
}

/// Most text needs no escapes, and is quicker without the adapter that makes them.
fn quote(out: &mut Formatter<'_>, text: &str) -> fmt::Result {
    if !is_plain(text) {
        return Quoted(text).fmt(out);
    }
    out.write_char('"')?;
    out.write_str(text)?;
    out.write_char('"')
}

struct OrNull<T>(Option<T>);

impl<T: Display> Display for OrNull<T> {
    fn fmt(&self, out: &mut Formatter<'_>) -> fmt::Result {
        match &self.0 {
            Some(value) => value.fmt(out),
            None => out.write_str("null"),
        }
    }
}

/// An object being written. The first error is kept for [`Object::end`].
struct Object<'a, 'f> {
    out: &'a mut Formatter<'f>,
    separator: &'static str,
    result: fmt::Result,
}

// Out of line, since a copy for each field would be in every program.
impl<'a, 'f> Object<'a, 'f> {
    fn new(out: &'a mut Formatter<'f>) -> Self {
        Self { result: out.write_char('{'), separator: "", out }
    }

    #[inline(never)]
    fn nested(
        &mut self,
        key: &str,
        value: &dyn Fn(&mut Formatter<'_>) -> fmt::Result,
    ) -> &mut Self {
        let separator = core::mem::replace(&mut self.separator, ",");
        self.result = self.result.and_then(|()| {
            self.out.write_str(separator)?;
            quote(self.out, key)?;
            self.out.write_char(':')?;
            value(self.out)
        });
        self
    }

    #[inline(never)]
    fn field(&mut self, key: &str, value: &dyn Display) -> &mut Self {
        self.nested(key, &|out| write!(out, "{value}"))
    }

    #[inline(never)]
    fn text(&mut self, key: &str, value: Option<&str>) -> &mut Self {
        self.nested(key, &|out| match value {
            Some(text) => quote(out, text),
            None => out.write_str("null"),
        })
    }

    /// Addresses are strings, because many readers keep only 53 bits of a number.
    #[inline(never)]
    fn hex(&mut self, key: &str, value: Option<u64>) -> &mut Self {
        self.nested(key, &|out| match value {
            Some(value) => write!(out, "\"0x{value:x}\""),
            None => out.write_str("null"),
        })
    }

    fn array<T>(
        &mut self,
        key: &str,
        items: &[T],
        item: impl Fn(&mut Formatter<'_>, &T) -> fmt::Result,
    ) -> &mut Self {
        self.nested(key, &|out| {
            out.write_char('[')?;
            for (index, each) in items.iter().enumerate() {
                out.write_str(if index == 0 { "" } else { "," })?;
                item(out, each)?;
            }
            out.write_char(']')
        })
    }

    fn explanation(&mut self, key: &str, lines: &[String]) -> &mut Self {
        if lines.is_empty() {
            return self;
        }
        self.array(key, lines, |out, line| Quoted(line).fmt(out))
    }

    fn place(&mut self, place: &Place) -> &mut Self {
        self.text("function", place.function.as_deref())
            .text("file", place.file.as_deref())
            .field("line", &OrNull(place.line))
    }

    fn end(&mut self) -> fmt::Result {
        self.result.and_then(|()| self.out.write_char('}'))
    }
}
