//! `include/barewalk_send.h`, which has the contracts.

use std::{
    ffi::{CStr, CString, c_char, c_int, c_uint, c_void},
    io,
    panic::{AssertUnwindSafe, catch_unwind},
    path::PathBuf,
};

use barewalk_rust::internal::{Environment, stay_loaded};
use barewalk_send_rust::{Consent, Outcome, Pending, Sender};

const MINIDUMPS: c_uint = 1;
const WAIT: c_uint = 2;
const EAGAIN: c_int = 11;
const EINVAL: c_int = 22;

type Ask = unsafe extern "C" fn(*const c_char, *const c_char, *mut c_void) -> c_int;

/// `barewalk_send_options`
#[repr(C)]
pub struct Options {
    size: usize,
    dsn: *const c_char,
    report_dir: *const c_char,
    flags: c_uint,
    consent: Option<Ask>,
    context: *mut c_void,
}

/// # Safety
/// `options` is null, or as the header describes it.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn barewalk_send_earlier_reports(options: *const Options) -> c_int {
    // SAFETY: every version of the structure begins with its size.
    if options.is_null() || unsafe { options.cast::<usize>().read() } < size_of::<Options>() {
        return EINVAL;
    }
    // SAFETY: it is at least as large as ours.
    let Options { dsn, report_dir, flags, consent, context, .. } = unsafe { options.read() };
    // SAFETY: each is null or a C string.
    let text =
        |it: *const c_char| (!it.is_null()).then(|| unsafe { CStr::from_ptr(it) }.to_str().ok())?;
    let given = text(report_dir).filter(|folder| !folder.is_empty()).map(PathBuf::from);
    let sender = text(dsn).and_then(|dsn| Sender::new(dsn).ok());
    let (Some(sender), Some(folder)) = (sender, Environment::read().report_dir.or(given)) else {
        return EINVAL;
    };
    let context = context.expose_provenance();
    let sender = sender.minidumps(flags & MINIDUMPS != 0).consent(move |pending| {
        consent.map_or(Consent::Allow, |ask| self::ask(ask, context, pending))
    });
    stay_loaded();
    let done = if flags & WAIT == 0 {
        sender.send_in_background(folder).map(|()| 0)
    } else {
        let is_unsent = |(_, outcome): &(PathBuf, Outcome)| matches!(outcome, Outcome::Unsent(_));
        let sent = catch_unwind(AssertUnwindSafe(|| sender.send_folder(folder)));
        let Ok(sent) = sent else { return EAGAIN };
        sent.map(|all| if all.iter().any(is_unsent) { EAGAIN } else { 0 })
    };
    done.unwrap_or_else(|error: io::Error| error.raw_os_error().unwrap_or(EINVAL))
}

fn ask(ask: Ask, context: usize, pending: &Pending) -> Consent {
    // Both forms spell control characters out, so neither holds a zero.
    let [text, json] =
        [&pending.text(), pending.json()].map(|it| CString::new(it).unwrap_or_default());
    let context = std::ptr::with_exposed_provenance_mut(context);
    // SAFETY: the header asks that both stay valid, for another thread too.
    match unsafe { ask(text.as_ptr(), json.as_ptr(), context) } {
        1 => Consent::Allow,
        2 => Consent::Refuse,
        _ => Consent::Postpone,
    }
}
