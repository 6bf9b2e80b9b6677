//! A Breakpad file's `STACK CFI` and `STACK WIN` records, which stand in for a missing binary's tables.

mod postfix;

use std::{ops::Range, path::Path};

use barewalk_files::{
    file,
    formats::breakpad::{fields, hex, lines, span},
};
use barewalk_unwind::{Arch, Os, Rule, StatedRule, Term};
use memmap2::Mmap;

use postfix::Variables;

/// A function with more changes of its rules than this has none.
const MAX_CHANGES: usize = 1 << 16;
/// So many earlier records are tried for one that encloses an address.
const MAX_NESTING: usize = 64;

/// The offsets that each record covers and its place in the file, by start.
#[derive(Default)]
struct Index(Vec<(Range<u64>, usize)>);

impl Index {
    /// The innermost one.
    fn at(&self, offset: u64) -> Option<usize> {
        let earlier = &self.0[..self.0.partition_point(|(code, _)| code.start <= offset)];
        Some(earlier.iter().rev().take(MAX_NESTING).find(|(code, _)| code.contains(&offset))?.1)
    }
}

pub(crate) struct StackRecords {
    bytes: Mmap,
    cfi: Index,
    frame_data: Index,
    fpo: Index,
}

/// A `STACK WIN` record.
struct WindowsFrame<'a> {
    argument_bytes: u64,
    saved_bytes: u64,
    local_bytes: u64,
    /// The assignments that give the caller's registers, or else whether `ebp` is saved.
    program: Result<&'a str, bool>,
}

impl StackRecords {
    /// `None` if the file has no such record.
    pub(crate) fn open(path: &Path) -> Option<Self> {
        let bytes = file::map(path).ok()?;
        let [mut cfi, mut frame_data, mut fpo]: [Index; 3] = Default::default();
        for (at, line) in lines(&bytes, 0) {
            let Some(record) = line.strip_prefix("STACK ") else { continue };
            let [kind, subkind, start, size, _] = fields(record);
            let index = match (kind, subkind) {
                ("CFI", "INIT") => &mut cfi,
                ("WIN", "4") => &mut frame_data,
                ("WIN", "0") => &mut fpo,
                _ => continue,
            };
            index.0.extend(span(start, size).map(|code| (code, at)));
        }
        let mut is_empty = true;
        for Index(index) in [&mut cfi, &mut frame_data, &mut fpo] {
            index.sort_by_key(|(code, _)| (code.start, std::cmp::Reverse(code.end)));
            is_empty &= index.is_empty();
        }
        (!is_empty).then_some(Self { bytes, cfi, frame_data, fpo })
    }

    /// `popped_bytes` is what the frame's callee has taken as arguments, if that is known.
    pub(crate) fn rule(
        &self,
        (os, arch): (Os, Arch),
        offset: u64,
        popped_bytes: Option<u64>,
    ) -> Option<StatedRule> {
        match self.windows_frame(offset).filter(|_| arch == Arch::X86) {
            Some(frame) => frame.rule(popped_bytes),
            None => Some(StatedRule { rule: self.cfi_rule(os, arch, offset)?, is_estimate: false }),
        }
    }

    /// The size of the arguments of the function at `offset`.
    pub(crate) fn argument_bytes(&self, offset: u64) -> Option<u64> {
        Some(self.windows_frame(offset)?.argument_bytes)
    }

    fn cfi_rule(&self, os: Os, arch: Arch, offset: u64) -> Option<Rule> {
        let mut records = lines(&self.bytes, self.cfi.at(offset)?).map(|(_, line)| line);
        let [_, _, _, _, _, first] = fields(records.next()?);
        let changes = records.map_while(|record| {
            let [address, rules] = fields(record.strip_prefix("STACK CFI ")?);
            Some(rules).filter(|_| hex(address).is_some_and(|address| address <= offset))
        });
        let rows: Vec<_> = [first].into_iter().chain(changes).take(MAX_CHANGES + 1).collect();
        let latest =
            |name: &str| rows.iter().rev().find_map(|row| postfix::expression_of(row, name));
        let mut variables = Variables::new(arch);
        let cfa = variables.evaluate(latest(".cfa").filter(|_| rows.len() <= MAX_CHANGES)?)?;
        variables.set(".cfa", cfa);
        let return_address = match latest(".ra") {
            None | Some(".undef") => {
                return Some(Rule::stated(os, arch, Term::UNKNOWN, Term::UNKNOWN, &|_| {
                    Term::UNKNOWN
                }));
            }
            Some(expression) => variables.evaluate(expression)?,
        };
        let saved =
            |name: &str| latest(name).map_or(variables.get(name), |it| variables.evaluate(it));
        Some(Rule::stated(os, arch, cfa, return_address, &|name| {
            saved(name).unwrap_or(Term::UNKNOWN)
        }))
    }

    fn windows_frame(&self, offset: u64) -> Option<WindowsFrame<'_>> {
        let at = self.frame_data.at(offset).or_else(|| self.fpo.at(offset))?;
        let [_, _, _, _, _, _, _, arguments, saved, locals, _, has_program, rest] =
            fields(lines(&self.bytes, at).next()?.1);
        let size = |digits| hex(digits).filter(|&bytes| bytes <= u32::MAX.into());
        Some(WindowsFrame {
            argument_bytes: size(arguments)?,
            saved_bytes: size(saved)?,
            local_bytes: size(locals)?,
            program: if has_program == "1" { Ok(rest) } else { Err(rest == "1") },
        })
    }
}

impl WindowsFrame<'_> {
    /// A rule that counts from `esp` is an estimate, since the record is silent on the arguments
    /// that the function has pushed for other calls.
    fn rule(&self, popped_bytes: Option<u64>) -> Option<StatedRule> {
        let (popped_bytes, mut variables) = (popped_bytes.unwrap_or(0), Variables::new(Arch::X86));
        let esp = variables.get("esp")?;
        let slot = esp.plus((popped_bytes + self.local_bytes + self.saved_bytes) as i64);
        for name in [".raSearch", ".raSearchStart"] {
            variables.set(name, slot);
        }
        for (name, bytes) in [
            (".cbCalleeParams", popped_bytes),
            (".cbSavedRegs", self.saved_bytes),
            (".cbLocals", self.local_bytes),
            (".cbParams", self.argument_bytes),
        ] {
            variables.set_number(name, bytes as i64);
        }
        match self.program {
            Ok(program) => variables.run(program)?,
            Err(saves_ebp) => {
                variables.set("eip", slot.load());
                // The record does not say in which order registers were pushed.
                if saves_ebp {
                    variables.set("ebp", Term::UNKNOWN);
                }
            }
        }
        let return_address = variables.get("eip")?;
        let saved = |name: &str| {
            let is_known = name == "ebp" || self.saved_bytes == 0 || variables.is_set(name);
            variables.get(name).filter(|_| is_known).unwrap_or(Term::UNKNOWN)
        };
        Some(StatedRule {
            rule: Rule::stated(
                Os::Windows,
                Arch::X86,
                return_address.slot()?.plus(4),
                return_address,
                &saved,
            ),
            is_estimate: return_address.register() == esp.register(),
        })
    }
}
