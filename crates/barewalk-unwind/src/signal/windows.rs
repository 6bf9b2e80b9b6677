//! The frames in which Windows' kernel enters `ntdll.dll`. For an exception or an asynchronous
//! procedure call (APC), it leaves a `CONTEXT` on the stack.

use crate::{
    Image, Memory, WindowsContext,
    position::{Pc, Position},
    program::Program,
};

/// A dispatcher has made its call within so many bytes of its start.
const DISPATCHER_BYTES: u64 = 0x80;
/// That for callbacks sets up an exception handler first.
const CALLBACK_DISPATCHER_BYTES: u64 = 0x100;
/// How many words the dispatcher may have put below what the kernel left.
const MAX_PUSHED_WORDS: i64 = 8;
/// The same, with an APC's arguments.
const MAX_APC_WORDS: i64 = 32;
/// At most the CPU's extended state lies between an exception's record and its `CONTEXT`.
const MAX_RECORD_DISTANCE: u64 = 16 << 10;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Dispatcher {
    Exception,
    Apc,
    /// It calls window procedures and hooks for a system call that has not yet returned.
    Callback,
}

/// Where each [`Dispatcher`] begins, as an offset in `ntdll.dll`.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Dispatchers([u32; 3]);

impl Dispatchers {
    pub(crate) fn of(memory: &dyn Memory, image: &Image, base: u64) -> Option<Self> {
        let names =
            ["KiUserExceptionDispatcher", "KiUserApcDispatcher", "KiUserCallbackDispatcher"];
        image.is_named(memory, "ntdll.dll").then(|| {
            let mut found = Self::default();
            for (offset, name) in found.0.iter_mut().zip(names) {
                *offset = image.export(memory, name).map_or(0, |it| it.wrapping_sub(base) as u32);
            }
            found
        })
    }
}

/// The one that `pc` is in. They are short, and follow one another.
#[inline(never)]
pub(crate) fn dispatcher(program: &Program, pc: Pc) -> Option<Dispatcher> {
    let module = program.module(pc.inside())?;
    let offset = pc.inside().wrapping_sub(module.base);
    let all = module.dispatchers?.0.into_iter();
    let (start, dispatcher) = all
        .zip([Dispatcher::Exception, Dispatcher::Apc, Dispatcher::Callback])
        .filter(|&(start, _)| (1..=offset).contains(&start.into()))
        .max_by_key(|&(start, _)| start)?;
    let bytes = match dispatcher {
        Dispatcher::Callback => CALLBACK_DISPATCHER_BYTES,
        _ => DISPATCHER_BYTES,
    };
    (offset - u64::from(start) < bytes).then_some(dispatcher)
}

/// The address of the `CONTEXT`, if `position` stands in a dispatcher that has one.
pub(super) fn saved_context(program: &Program, position: &Position) -> Option<u64> {
    let (words, is_by_pointer) = match dispatcher(program, position.pc)? {
        Dispatcher::Exception => (MAX_PUSHED_WORDS, program.cpu.contexts.is_dispatched_by_pointer),
        Dispatcher::Apc => (MAX_APC_WORDS, false),
        Dispatcher::Callback => return None,
    };
    let sp = position.sp();
    let slot = |index| program.words_from(sp, index);
    let mut candidates = (0..=words).filter_map(|index| {
        if !is_by_pointer {
            return Some(slot(index));
        }
        // The pointer to the record comes first, and an exception's code may look like flags.
        let (record, context) = (program.word(slot(index))?, program.word(slot(index + 1))?);
        (record.abs_diff(context) < MAX_RECORD_DISTANCE).then_some(context)
    });
    candidates.find(|&address| address >= sp && is_context(program, address))
}

/// Whether the flags at `address` announce this CPU's control and integer registers.
fn is_context(program: &Program, address: u64) -> bool {
    const CPU_MASK: u32 = 0x00ff_0003;
    let layout = WindowsContext::of(program.arch);
    let flags = program.memory().u32(address.wrapping_add(layout.flags_at as u64));
    flags.is_some_and(|flags| flags & CPU_MASK == layout.flags)
}
