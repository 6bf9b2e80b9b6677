//! Why the program aborts: a C++ exception that nothing caught, or glibc's own message.

use std::ffi::{CStr, c_char, c_int, c_void};
use std::sync::Once;
use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering::SeqCst};
use std::{mem, ptr};

use barewalk_examine::message::{MAX_MESSAGE_BYTES as MAX_BYTES, abort_message, c_string};

use crate::sys::platform::loader::symbol;
use crate::sys::platform::switch::frameless;
use crate::sys::{self, Fixed, Pages, arena::lossy};

/// In the Itanium ABI's tables of virtual functions.
const TYPE_INFO_DO_CATCH: usize = 4;
const EXCEPTION_WHAT: usize = 2;

pub(super) type Words = Fixed<MAX_BYTES>;

/// glibc's pointer to the text of a failed `assert` or heap check, which it keeps for debuggers.
static ABORT_MESSAGE: AtomicUsize = AtomicUsize::new(0);
static EARLIER_TERMINATE: AtomicUsize = AtomicUsize::new(0);
/// The first thread in `std::terminate` with an exception, and the C string that describes that.
static TERMINATING: AtomicU64 = AtomicU64::new(0);
static EXCEPTION: AtomicUsize = AtomicUsize::new(0);

/// Found at install, since another thread may hold the loader's lock at the end.
const RUNTIME_NAMES: [&CStr; 4] = [
    c"__cxa_current_exception_type",
    c"__cxa_demangle",
    c"_ZTISt9exception",
    c"_ZSt17current_exceptionv",
];
static RUNTIME: [AtomicUsize; 4] = [const { AtomicUsize::new(0) }; 4];

/// # Safety
/// `F` is a pointer to the symbol's type.
unsafe fn known<F>(name: &CStr) -> Option<F> {
    let address = RUNTIME[RUNTIME_NAMES.iter().position(|own| *own == name)?].load(SeqCst);
    // SAFETY: as the caller promises.
    (address != 0).then(|| unsafe { mem::transmute_copy(&address) })
}

/// Runs at install.
pub(super) fn watch() {
    static WATCHING: Once = Once::new();
    // SAFETY: these are the types of the two symbols, and `stay_loaded` keeps our handler mapped.
    WATCHING.call_once(|| unsafe {
        for (name, address) in RUNTIME_NAMES.into_iter().zip(&RUNTIME) {
            address.store(symbol(name).unwrap_or(0), SeqCst);
        }
        ABORT_MESSAGE.store(symbol(c"__abort_msg").unwrap_or(0), SeqCst);
        if let Some(set) =
            symbol::<extern "C" fn(extern "C" fn()) -> usize>(c"_ZSt13set_terminatePFvvE")
        {
            EARLIER_TERMINATE.store(set(on_terminate), SeqCst);
        }
    });
}

frameless!(on_terminate, note_exception);

extern "C" fn note_exception(_: &mut usize) -> usize {
    // SAFETY: `std::terminate` called us, so the C++ runtime is ready.
    if let Some(words) = unsafe { current_exception() }
        && TERMINATING.compare_exchange(0, sys::thread_id(), SeqCst, SeqCst).is_ok()
        && let Ok(page) = sys::platform::reserve(MAX_BYTES + 1)
    {
        // SAFETY: the new page has room for the words and a NUL.
        unsafe { page.as_ptr().copy_from(words.as_ptr(), words.len()) };
        EXCEPTION.store(page.as_ptr().expose_provenance(), SeqCst);
    }
    match EARLIER_TERMINATE.load(SeqCst) {
        0 => libc::abort as unsafe extern "C" fn() -> ! as usize,
        earlier => earlier,
    }
}

/// The exception's type, and its `what()` if it is a `std::exception`.
unsafe fn current_exception() -> Option<Words> {
    /// An object with virtual functions. In a `std::type_info`, the mangled name follows.
    #[repr(C)]
    struct Object(*const *const c_void, *const c_char);
    /// `std::exception_ptr` is one pointer, but is returned in memory, as this is.
    #[repr(C)]
    struct Pointer(*const Object, mem::MaybeUninit<[usize; 3]>);
    type Demangle = extern "C" fn(*const c_char, usize, usize, *mut c_int) -> *const c_char;
    type DoCatch = extern "C" fn(*const Object, *const Object, &mut *const Object, u32) -> bool;
    type What = extern "C" fn(*const Object) -> *const c_char;

    // SAFETY: each type and layout is the Itanium C++ ABI's, as libstdc++ and libc++abi have it.
    unsafe {
        let text = |text: *const c_char| {
            lossy(if text.is_null() { b"" } else { CStr::from_ptr(text).to_bytes() })
        };
        let thrown = known::<extern "C" fn() -> *const Object>(c"__cxa_current_exception_type")?()
            .as_ref()?;
        // GCC marks the name of a local type with a star.
        let mangled = thrown.1.add(usize::from(*thrown.1.cast::<u8>() == b'*'));
        let name = known::<Demangle>(c"__cxa_demangle")?(mangled, 0, 0, ptr::null_mut());
        let name = text(if name.is_null() { mangled } else { name });

        let standard: *const Object = known(c"_ZTISt9exception")?;
        let mut object = known::<extern "C" fn() -> Pointer>(c"_ZSt17current_exceptionv")?().0;
        let catches =
            mem::transmute::<*const c_void, DoCatch>(*(*standard).0.add(TYPE_INFO_DO_CATCH));
        if object.is_null() || !catches(standard, thrown, &mut object, 1) {
            return Some(Words::of(&format_args!("uncaught {name}")));
        }
        let what = mem::transmute::<*const c_void, What>(*(*object).0.add(EXCEPTION_WHAT));
        Some(Words::of(&format_args!("uncaught {name}: {}", text(what(object)))))
    }
}

/// For the calling thread's SIGABRT.
pub(super) fn read() -> Option<Words> {
    let pages = Pages::new();
    if TERMINATING.load(SeqCst) == sys::thread_id() {
        return Some(Words::of(&c_string(&pages, EXCEPTION.load(SeqCst) as u64)))
            .filter(|it| !it.is_empty());
    }
    abort_message(&pages, sys::ARCH.word_bytes(), ABORT_MESSAGE.load(SeqCst) as u64)
        .map(|words| Words::of(&words))
}
