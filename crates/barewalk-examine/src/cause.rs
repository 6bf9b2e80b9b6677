//! Why a program crashed, from the faulting instruction, the registers and the memory map.
//!
//! A wrong cause is worse than none, so each is given only where the facts leave no other.

use barewalk_report::{
    Access, Cause, CauseKind as Kind, Crash, Frame, Method, Origin, OriginKind, Os,
};
use barewalk_unwind::{
    Arch, Memory, Registers,
    flow::{self, Caller, Code, Departure, Source},
};

/// No program has memory below this.
const NULL_PAGE_BYTES: u64 = 4096;
/// A field of a larger object behind a null pointer is not taken for one.
const MAX_OBJECT_BYTES: u64 = 1 << 20;
/// The widest vector.
const MAX_ALIGNMENT_BYTES: u64 = 64;

/// How glibc's messages begin, or what they hold.
const MESSAGES: [(&str, Kind); 16] = [
    ("panicked", Kind::Panic),
    ("uncaught std::bad_alloc", Kind::OutOfMemory),
    ("uncaught ", Kind::UncaughtException),
    ("pure virtual", Kind::PureVirtualCall),
    ("*** stack smashing", Kind::StackSmashed),
    ("free()", Kind::HeapCorruption),
    ("malloc(", Kind::HeapCorruption),
    ("malloc_consolidate", Kind::HeapCorruption),
    ("realloc(", Kind::HeapCorruption),
    ("munmap_chunk", Kind::HeapCorruption),
    ("mremap_chunk", Kind::HeapCorruption),
    ("tcache_thread_shutdown(", Kind::HeapCorruption),
    ("double free", Kind::HeapCorruption),
    ("corrupted ", Kind::HeapCorruption),
    ("Fatal glibc error: malloc", Kind::HeapCorruption),
    ("assertion failed", Kind::Assertion),
];

/// A crash, and its thread.
pub struct Fault<'a> {
    /// The signal or exception, with its message.
    pub crash: &'a Crash<'a>,
    /// The thread's registers at the fault.
    pub registers: &'a Registers,
    /// Its stack.
    pub frames: &'a [Frame],
    /// Whether the program could have read an address, if that is known.
    pub is_readable: &'a dyn Fn(u64) -> Option<bool>,
}

/// What the system has said of a bad access.
#[derive(Clone, Copy)]
enum Complaint {
    /// The CPU refused the instruction without naming an address.
    Protection,
    Page {
        address: u64,
        access: Option<Access>,
    },
    Misaligned,
    NoBacking,
}

impl Fault<'_> {
    /// `None` if it is unknown.
    pub fn cause(&self, code: &mut Code<'_>) -> Option<Cause<'static>> {
        let Crash { code: number, subcode, fault_address, .. } = *self.crash;
        let is_windows = code.target().os() == Os::Windows;
        let page = |access| fault_address.map(|address| Complaint::Page { address, access });
        let complaint = match (is_windows, number, subcode) {
            (false, 7 | 11, Some(0x80)) => Complaint::Protection,
            (false, 11, Some(1 | 2) | None) => page(None)?,
            (false, 7, Some(1)) | (true, 0x8000_0002, _) => Complaint::Misaligned,
            (false, 7, Some(2)) => Complaint::NoBacking,
            (true, 0xc000_0005, _)
                if fault_address
                    == Some(u64::MAX >> (64 - 8 * self.registers.arch().word_bytes())) =>
            {
                Complaint::Protection
            }
            (true, 0xc000_0005, Some(1)) => page(Some(Access::Write))?,
            (true, 0xc000_0005, _) => page(None)?,
            _ => return self.kind_by_code(code, is_windows).map(Cause::new),
        };
        self.bad_call(code, complaint).or_else(|| self.bad_access(code, complaint))
    }

    fn kind_by_code(&self, code: &Code<'_>, is_windows: bool) -> Option<Kind> {
        let details = code.details(self.registers.marked_pc());
        Some(match (is_windows, self.crash.code, self.crash.subcode) {
            _ if self.crash.sender.is_some() => Kind::Sent,
            (_, 0, _) => Kind::Panic,
            (false, 6, _) | (true, 3 | 0x4000_0015, _) | (true, 0xc000_0409, Some(7)) => {
                self.kind_by_message().unwrap_or(Kind::Abort)
            }
            (false, 8, Some(..=0)) if self.is_in_division_helper(code) => Kind::DivideByZero,
            (false, _, Some(..=0) | None) => return None,
            (false, 8, Some(1)) | (true, 0xc000_0094, _) => {
                let (divisor, mask) = details?.divisor?;
                if code.value(divisor, self.registers)? & mask == 0 {
                    Kind::DivideByZero
                } else {
                    Kind::IntegerOverflow
                }
            }
            (false, 8, Some(2)) | (true, 0xc000_0095, _) => Kind::IntegerOverflow,
            (false, 8, Some(3)) | (true, 0xc000_008e, _) => Kind::DivideByZero,
            (false, 4, _) | (true, 0xc000_001d | 0xc000_0096, _) => {
                code.is_readable(self.registers.pc()).then_some(())?;
                if details.is_some_and(|it| it.is_trap) {
                    Kind::Trap
                } else {
                    Kind::IllegalInstruction
                }
            }
            (false, 5, Some(1 | 0x80)) | (true, 0x8000_0003 | 0x4000_001f, _) => Kind::Trap,
            (true, 0xc000_00fd, _) => Kind::StackOverflow,
            (true, 0xc000_0409, Some(0 | 2)) => Kind::StackSmashed,
            (true, 0xc000_0374, _) | (true, 0xc000_0409, Some(50)) => Kind::HeapCorruption,
            (true, 0xc000_0017, _) => Kind::OutOfMemory,
            (true, 0xc000_0420, _) => Kind::Assertion,
            (true, 0x2047_4343 | 0xe06d_7363, _) => {
                self.kind_by_message().unwrap_or(Kind::UncaughtException)
            }
            _ => return None,
        })
    }

    /// 32-bit Arm divides in libgcc, which raises the signal itself. That function is known by the
    /// instruction after its call, `pop {r1, pc}`, which no compiler emits.
    fn is_in_division_helper(&self, code: &Code<'_>) -> bool {
        const RAISE_FRAMES: usize = 4;
        let memory: &dyn Memory = code.target();
        let mut callers = self.frames.iter().skip(1).take(RAISE_FRAMES).take_while(|it| !it.guess);
        self.registers.arch() == Arch::Arm
            && callers.any(|it| {
                memory.u16(it.pc) == Some(0xbd02) || memory.u32(it.pc) == Some(0xe8bd_8002)
            })
    }

    fn kind_by_message(&self) -> Option<Kind> {
        const ASSERTION: &[u8; 12] = b": Assertion ";
        let message = self.crash.message.as_deref()?;
        let known = MESSAGES.iter().find(|(start, _)| message.starts_with(start)).map(|it| it.1);
        known.or_else(|| {
            message.as_bytes().array_windows().any(|it| it == ASSERTION).then_some(Kind::Assertion)
        })
    }

    /// The frame's caller, if that is proved.
    fn caller(&self) -> Option<&Frame> {
        self.frames.get(1).filter(|frame| !frame.guess && frame.method != Method::Signal)
    }

    fn bad_call(&self, code: &Code<'_>, complaint: Complaint) -> Option<Cause<'static>> {
        let (pc, arch) = (self.registers.pc(), self.registers.arch());
        let (address, has_returned) = match complaint {
            // A signed or tagged address reaches the kernel without its top byte.
            Complaint::Page { address, .. } if address << 8 == pc << 8 => (
                pc,
                code.has_returned(self.registers)
                    && (arch.link().is_some() || self.caller().is_none()),
            ),
            Complaint::Misaligned if !pc.is_multiple_of(arch.instruction_alignment_bytes()) => {
                (pc, code.has_returned(self.registers))
            }
            Complaint::Protection => match code.departure(self.registers)? {
                Departure::Call(to) if !is_canonical(to) => (to, false),
                Departure::Return(to) if !is_canonical(to) => (to, true),
                _ => return None,
            },
            _ => return None,
        };
        // A return may also lead into a library that has been unloaded, but not to text or to null.
        let bytes = address.to_le_bytes();
        let is_text = bytes
            .iter()
            .take(arch.word_bytes() as usize)
            .all(|byte| byte.is_ascii_graphic() || *byte == bytes[0]);
        let is_null = address < NULL_PAGE_BYTES;
        if has_returned && (is_text || is_null || address >> 48 != 0 && !is_canonical(address)) {
            return Some(Cause::new(Kind::StackSmashed));
        }
        let kind = if is_null { Kind::NullCall } else { Kind::BadCall };
        Some(Cause { access: Some(Access::Execute), address: Some(address), ..Cause::new(kind) })
    }

    fn bad_access(&self, code: &mut Code<'_>, complaint: Complaint) -> Option<Cause<'static>> {
        let (registers, details) =
            (self.registers, code.details(self.registers.marked_pc()).unwrap_or_default());
        let target =
            |access: &flow::Access| access.address.value(registers).filter(|_| access.is_exact);
        let mut accesses = details.accesses.into_iter().flatten();
        let given =
            self.crash.fault_address.filter(|_| !matches!(complaint, Complaint::Protection));
        let faulting = match (given, details.accesses) {
            (_, [Some(only), None] | [None, Some(only)]) => Some(only),
            (Some(address), _) => {
                accesses.find(|it| target(it).is_some_and(|start| address.wrapping_sub(start) < 8))
            }
            (None, _) => {
                accesses.find(|it| target(it).is_some_and(|address| !is_canonical(address)))
            }
        };
        let address = given.or_else(|| target(&faulting?));
        // QEMU says 0 for an address that is beyond the host's.
        let worked_out = faulting.and_then(|it| target(&it)).filter(|&it| it << 8 >> 56 != 0);
        if given == Some(0) && worked_out.is_some() {
            return self.bad_access(code, Complaint::Protection);
        }
        let mut access = faulting.map(|it| if it.is_write { Access::Write } else { Access::Read });
        let pointer = faulting.and_then(|it| it.address.pointer(registers));
        let kind = match complaint {
            Complaint::Protection if details.is_privileged => {
                return Some(Cause::new(Kind::IllegalInstruction));
            }
            Complaint::Protection if !is_canonical(address?) => Kind::BadAccess,
            Complaint::Protection if details.is_vector && address? % MAX_ALIGNMENT_BYTES != 0 => {
                Kind::MisalignedAccess
            }
            Complaint::Protection => return None,
            Complaint::Misaligned => Kind::MisalignedAccess,
            Complaint::NoBacking => Kind::TruncatedFile,
            Complaint::Page { address, .. }
                if self.is_beyond_stack(address, pointer == Some(registers.arch().sp())) =>
            {
                return Some(Cause { address: Some(address), ..Cause::new(Kind::StackOverflow) });
            }
            Complaint::Page { address, access: told } => {
                let is_told = code.target().os() == Os::Windows;
                access = told.or(access).or(is_told.then_some(Access::Read));
                let is_unmapped = !is_told && self.crash.subcode == Some(1);
                let is_null = pointer.and_then(|pointer| registers.get(pointer)) == Some(0);
                match access {
                    _ if address < NULL_PAGE_BYTES => Kind::NullDereference,
                    Some(Access::Write) if !is_unmapped && (self.is_readable)(address)? => {
                        Kind::ReadOnlyWrite
                    }
                    _ if is_null && address < MAX_OBJECT_BYTES => Kind::NullDereference,
                    None if !is_unmapped => return None,
                    _ => Kind::BadAccess,
                }
            }
        };
        let origin = pointer.and_then(|pointer| self.origin(code, pointer));
        Some(Cause { access, address, origin, ..Cause::new(kind) })
    }

    /// Whether the function's own frame reaches past the end of a real stack. A wild pointer may
    /// also point there, but then the stack pointer does not.
    fn is_beyond_stack(&self, address: u64, is_by_sp: bool) -> bool {
        const RED_ZONE_BYTES: u64 = 128;
        let (Some(sp), Some(caller)) = (self.registers.sp(), self.caller()) else { return false };
        let own = self.frames.first().and_then(|frame| frame.frame);
        let frame_end = own.max(caller.frame.filter(|_| self.registers.arch().link().is_some()));
        address < frame_end.unwrap_or(sp).max(sp + 1)
            && (is_by_sp || address >= sp.saturating_sub(RED_ZONE_BYTES))
    }

    fn origin(&self, code: &mut Code<'_>, pointer: barewalk_unwind::Register) -> Option<Origin> {
        let arch = self.registers.arch();
        let entry_sp = self
            .frames
            .first()?
            .frame
            .filter(|_| arch.link().is_none())
            .map(|frame| frame + arch.word_bytes());
        let caller = self.caller().map(|caller| Caller { return_address: caller.pc, entry_sp });
        let (kind, pc, callee) = match code.origin(self.registers, pointer, caller)? {
            Source::Returned { pc, callee } => (OriginKind::Returned, Some(pc), callee),
            Source::Argument(pc) => (OriginKind::Argument, pc, None),
            Source::Loaded(pc) => (OriginKind::Loaded, Some(pc), None),
        };
        let register = *arch.register_names().get(usize::from(pointer.0))?;
        Some(Origin { pc, callee, ..Origin::new(kind, register.into()) })
    }
}

/// With five levels of page tables more addresses are, but then they do not fault this way.
fn is_canonical(address: u64) -> bool {
    matches!(address as i64 >> 47, 0 | -1)
}
