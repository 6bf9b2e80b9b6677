//! Unwinds one frame from every instruction of some modules, by the walker and by
//! `RtlVirtualUnwind`, and prints where they differ and how many were compared.

use std::ffi::{CStr, c_char};
use std::ops::Range;
use std::{ptr, slice};

use barewalk_unwind::decoder::{Decoded, Op, Operand, decode};
use barewalk_unwind::{
    Arch, Context, Image, Memory, Method, Os, Register, Registers, Scratch, Target, Walk,
};

std::arch::global_asm!(include_str!("shapes.s"));

#[link(name = "kernel32")]
unsafe extern "system" {
    fn LoadLibraryA(name: *const c_char) -> u64;
    fn GetModuleHandleA(name: *const c_char) -> u64;
    fn RtlVirtualUnwind(
        kind: u32,
        base: u64,
        pc: u64,
        entry: &[u32; 3],
        context: &mut RawContext,
        data: &mut u64,
        frame: &mut u64,
        pointers: usize,
    ) -> usize;
}

unsafe extern "C" {
    safe static shapes_begin: u8;
    safe static shapes_end: u8;
    safe static after_call_rbx: u8;
    safe static after_call_rbp: u8;
    safe static after_call_rsi: u8;
    safe static after_call_rdi: u8;
    safe static after_call_r12: u8;
    safe static after_call_r13: u8;
    safe static after_call_r14: u8;
    safe static after_call_r15: u8;
}

/// Its first half is the frame, whose every word is a different address in the second half.
const STACK_WORDS: usize = 1 << 20;

#[repr(C, align(16))]
struct RawContext([u8; 1232]);

struct World {
    modules: Vec<Range<u64>>,
    stack: Vec<u64>,
}

fn bytes(addresses: Range<u64>) -> &'static [u8] {
    unsafe {
        slice::from_raw_parts(addresses.start as _, (addresses.end - addresses.start) as usize)
    }
}

struct Unchecked;

impl Memory for Unchecked {
    fn read(&self, address: u64, into: &mut [u8]) -> usize {
        into.copy_from_slice(bytes(address..address + into.len() as u64));
        into.len()
    }
}

impl Memory for World {
    fn read(&self, address: u64, into: &mut [u8]) -> usize {
        let stack = Some(self.word(0)..self.word(STACK_WORDS)).filter(|all| all.contains(&address));
        let room = self.module(address).or(stack).map_or(0, |range| range.end - address);
        let count = into.len().min(room as usize);
        if count == 0 { 0 } else { Unchecked.read(address, &mut into[..count]) }
    }
}

impl Target for World {
    fn os(&self) -> Os {
        Os::Windows
    }

    fn module(&self, address: u64) -> Option<Range<u64>> {
        self.modules.iter().find(|module| module.contains(&address)).cloned()
    }

    fn is_executable(&self, _: u64) -> Option<bool> {
        None
    }
}

impl World {
    fn word(&self, index: usize) -> u64 {
        self.stack.as_ptr() as u64 + 8 * index as u64
    }

    fn replace(&mut self, address: u64, value: u64) -> u64 {
        let index = (address - self.word(0)) as usize / 8;
        std::mem::replace(&mut self.stack[index], value)
    }

    /// Compares the return address's slot, and the caller's value of one register. `None` for a
    /// machine frame, which has no such slot.
    fn agrees(
        &mut self,
        scratch: &mut Scratch,
        base: u64,
        entry: &[u32; 3],
        pc: u64,
        (register, caller): (u8, u64),
    ) -> Option<bool> {
        let mut registers = Registers::new(Arch::X86_64, pc);
        (0..16).for_each(|number| {
            registers.set(Register(number), self.word(0x40000 + 64 * usize::from(number)))
        });
        registers.set(Arch::X86_64.sp(), self.word(1));
        let mut context = RawContext([0; _]);
        Context::Windows.write(&registers, &mut context.0);
        unsafe { RtlVirtualUnwind(0, base, pc, entry, &mut context, &mut 0, &mut 0, 0) };
        let truth = Context::Windows.read(Arch::X86_64, &context.0)?;
        let (slot, restored) = (truth.sp()? - 8, truth.get(Register(register))?);
        if slot + 4 * STACK_WORDS as u64 != truth.pc() {
            return None;
        }

        // The caller's frame must lie above, which a register that was never saved need not.
        let restored = if restored > slot { restored } else { self.word(STACK_WORDS - 64) };
        if truth.get(Register(register))? <= slot {
            registers.set(Register(register), restored);
        }
        let kept = [slot, restored].map(|address| (address, self.replace(address, caller)));
        let frames: Vec<_> = Walk::new(self, scratch, registers).take(2).collect();
        kept.iter().for_each(|&(address, value)| _ = self.replace(address, value));
        Some(matches!(&frames[..], [own, second] if own.frame == Some(slot - 8)
            && (second.pc, second.method, second.frame) == (caller, Method::Table, Some(restored - 8))))
    }
}

/// Wine knows only those epilogues that end in `ret`, and so is wrong in a tail call's.
fn leads_to_jump(rest: &[(u64, Decoded)]) -> bool {
    let sp = Arch::X86_64.sp();
    let mut ops = rest.iter().map(|(_, instruction)| instruction.op).peekable();
    ops.next_if(
        |first| matches!(*first, Op::Add(Operand::Register(to), _) | Op::Lea(to, _) if to == sp),
    );
    matches!(ops.find(|op| !matches!(op, Op::Pop(_))), Some(Op::Jump(_)))
}

fn instructions(code: Range<u64>) -> Vec<(u64, Decoded)> {
    let at = |pc: u64| Some((pc, decode(Arch::X86_64, bytes(pc..code.end), pc)?));
    std::iter::successors(at(code.start), |(pc, last)| at(pc + u64::from(last.length))).collect()
}

fn entries(base: u64) -> &'static [[u32; 3]] {
    let dword = |address: u64| u64::from(unsafe { *(address as *const u32) });
    let directory = base + dword(base + 0x3c) + 24 + 112 + 3 * 8;
    unsafe {
        slice::from_raw_parts((base + dword(directory)) as _, dword(directory + 4) as usize / 12)
    }
}

fn main() {
    let address = |symbol: &u8| ptr::from_ref(symbol) as u64;
    let callers = [
        (3, &after_call_rbx),
        (5, &after_call_rbp),
        (6, &after_call_rsi),
        (7, &after_call_rdi),
        (12, &after_call_r12),
        (13, &after_call_r13),
        (14, &after_call_r14),
        (15, &after_call_r15),
    ]
    .map(|(register, caller)| (register, address(caller)));
    let names: [&CStr; 3] = [c"own", c"kernelbase.dll", c"ucrtbase.dll"];
    let load = |name: &CStr| unsafe {
        if name == c"own" { GetModuleHandleA(ptr::null()) } else { LoadLibraryA(name.as_ptr()) }
    };
    let modules =
        names.map(load).map(|base| base..base + Image::at(&Unchecked, base).unwrap().size());
    let mut world = World { modules: modules.to_vec(), stack: vec![0; STACK_WORDS] };
    (0..STACK_WORDS).for_each(|index| world.stack[index] = world.word(index + STACK_WORDS / 2));
    let scratch = &mut Box::new(Scratch::new());

    let (mut compared, mut shapes) = (0, 0);
    for (name, module) in names.iter().zip(modules) {
        let base = module.start;
        // The callers are the measuring device, and cannot also be what is measured.
        let is_caller = |entry: &[u32; 3]| {
            let code = base + u64::from(entry[0])..base + u64::from(entry[1]);
            callers.iter().any(|(_, caller)| code.contains(caller))
        };
        for entry in entries(base).iter().filter(|entry| !is_caller(entry)) {
            let code = instructions(base + u64::from(entry[0])..base + u64::from(entry[1]));
            for (index, (pc, _)) in code.iter().enumerate() {
                let is_shape = (address(&shapes_begin)..address(&shapes_end)).contains(pc);
                let chosen = if is_shape { &callers[..] } else { &callers[compared % 8..][..1] };
                for &caller in chosen.iter().filter(|_| !leads_to_jump(&code[index..])) {
                    let Some(agrees) = world.agrees(scratch, base, entry, *pc, caller) else {
                        continue;
                    };
                    (compared, shapes) = (compared + 1, shapes + usize::from(is_shape));
                    if !agrees {
                        println!("differs: {name:?}+{:#x}, register {}", pc - base, caller.0);
                    }
                }
            }
        }
    }
    println!("compared {compared}\nshapes {shapes}");
}
