//! The functions of `include/barewalk.h`, which has their contracts.
#![expect(clippy::missing_safety_doc, missing_docs, reason = "the header is their documentation")]

mod options;
#[cfg(target_os = "linux")]
mod threads;

use std::borrow::Cow;
use std::ffi::{CStr, CString, c_char, c_int, c_uint, c_void};
use std::{io, slice, time::Duration};

use barewalk_rust as barewalk;

/// The same on Linux and in Windows' C runtime.
const EINVAL: c_int = 22;
const ENOSPC: c_int = 28;

fn status(outcome: io::Result<()>) -> c_int {
    let own = |error: &io::Error| {
        if error.kind() == io::ErrorKind::QuotaExceeded { ENOSPC } else { EINVAL }
    };
    outcome.map_or_else(|error| error.raw_os_error().unwrap_or(own(&error)), |()| 0)
}

/// # Safety
/// `text` is null or a C string that outlives `'a`.
unsafe fn c_string<'a>(text: *const c_char) -> Option<&'a CStr> {
    // SAFETY: as the caller promises.
    (!text.is_null()).then(|| unsafe { CStr::from_ptr(text) })
}

/// # Safety
/// `pcs` is null or has room for `max` entries.
unsafe fn entries<'a>(pcs: *mut usize, max: usize) -> &'a mut [usize] {
    const MAX_SLICE: usize = isize::MAX as usize / size_of::<usize>();
    if pcs.is_null() {
        return &mut [];
    }
    // SAFETY: as the caller promises; the entries are only written.
    unsafe { slice::from_raw_parts_mut(pcs, max.min(MAX_SLICE)) }
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn barewalk_install(options: *const c_void) -> c_int {
    // SAFETY: the header asks for null or a `barewalk_options`.
    let builder = unsafe { options::read(options) };
    builder.map_or(EINVAL, |builder| status(builder.install()))
}

#[unsafe(no_mangle)]
pub extern "C" fn barewalk_uninstall() {
    barewalk::uninstall();
}

#[unsafe(no_mangle)]
pub extern "C" fn barewalk_thread_init() -> c_int {
    status(barewalk::thread_init())
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn barewalk_set_note(key: *const c_char, value: *const c_char) -> c_int {
    // SAFETY: the header asks for C strings.
    let [key, value]: [Option<Cow<'_, str>>; 2] =
        [key, value].map(|text| unsafe { c_string(text) }.map(CStr::to_string_lossy));
    match (key, value) {
        (None, _) => return EINVAL,
        (Some(key), None) => barewalk::remove_note(&key),
        (Some(key), Some(value)) if !barewalk::set_note(&key, &value) => return ENOSPC,
        _ => {}
    }
    0
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn barewalk_add_breadcrumb(
    category: *const c_char,
    message: *const c_char,
) -> c_int {
    // SAFETY: the header asks for C strings.
    let [category, message] = [category, message].map(|text| unsafe { c_string(text) });
    let Some(message) = message else { return EINVAL };
    barewalk::internal::add_breadcrumb(category.unwrap_or_default().to_bytes(), message.to_bytes());
    0
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn barewalk_attach_file(path: *const c_char) -> c_int {
    // SAFETY: the header asks for a C string.
    unsafe { c_string(path) }
        .and_then(options::path)
        .map_or(EINVAL, |path| status(barewalk::attach_file(path)))
}

#[unsafe(no_mangle)]
#[inline(never)]
pub unsafe extern "C" fn barewalk_report_now(message: *const c_char) -> c_int {
    // SAFETY: the header asks for null or a C string.
    let message = unsafe { c_string(message) }.unwrap_or_default().to_string_lossy();
    status(barewalk::internal::report_for_caller(&message))
}

#[unsafe(no_mangle)]
pub extern "C" fn barewalk_heartbeat(milliseconds: c_uint) -> c_int {
    status(barewalk::heartbeat(Duration::from_millis(milliseconds.into())))
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn barewalk_earlier_reports(
    visit: Option<unsafe extern "C-unwind" fn(*const c_char, *mut c_void)>,
    user: *mut c_void,
) -> c_int {
    let Some(visit) = visit else { return EINVAL };
    status(barewalk::earlier_reports().and_then(|reports| {
        reports.into_iter().try_for_each(|path| {
            let path = CString::new(path.into_os_string().into_encoded_bytes())?;
            // SAFETY: the header asks for a function of this type.
            unsafe { visit(path.as_ptr(), user) };
            Ok(())
        })
    }))
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn barewalk_report(info: *const c_void, context: *const c_void) {
    // SAFETY: the header asks for the same.
    unsafe { barewalk::report(info, context) };
}

#[unsafe(no_mangle)]
#[inline(never)]
pub unsafe extern "C" fn barewalk_capture(pcs: *mut usize, max: usize) -> usize {
    // SAFETY: the header asks for room for `max` entries.
    barewalk::internal::capture_callers(unsafe { entries(pcs, max) })
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn barewalk_capture_from(
    context: *const c_void,
    pcs: *mut usize,
    max: usize,
) -> usize {
    // SAFETY: the header asks for a context, and room for `max` entries.
    unsafe { barewalk::capture_from(context, entries(pcs, max)) }
}
