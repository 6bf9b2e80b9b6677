//! Fills a slot that names something in another module, as the loader did.

use std::{collections::VecDeque, mem};

use barewalk_unwind::{Export, Image};

use super::{Module, View};
use crate::binary::{
    Fixup, Format, Layout, Value,
    elf::{Definition, Elf, Reference, Request},
    pe::ExportName,
};
use crate::bytes::Fields;

/// Exports that forward to each other must not keep us busy.
const MAX_FORWARDS: usize = 8;
/// Who implements an API set is in a table that no dump holds. These hosts implement nearly all.
const API_SET_HOSTS: &[(&str, &[&str])] = &[
    ("api-ms-win-crt-", &["ucrtbase"]),
    ("api-ms-win-core-", &["kernelbase", "kernel32", "ntdll"]),
];

impl<'a> View<'a> {
    pub(super) fn bind(&self, module: Module<'a>, slot: &Fixup) -> Option<u64> {
        match slot.value {
            Value::Symbol(reference) => {
                let address = self.bind_symbol(module, reference)?.wrapping_add(reference.addend);
                let origin = module.loaded.base + slot.offset;
                Some(if reference.is_pc_relative { address.wrapping_sub(origin) } else { address })
            }
            Value::Import(import) => {
                let layout = &self.binary(module)?.layout;
                self.bind_import(module, import.library(layout), import.name(layout)?)
            }
            Value::Rebased(_) | Value::Unknown => None,
        }
    }

    fn elf(&self, module: Module<'a>) -> Option<(&'a Elf, &'a Layout)> {
        let binary = self.binary(module)?;
        let Format::Elf(elf) = &binary.format else { return None };
        Some((elf, &binary.layout))
    }

    fn bind_symbol(&self, module: Module<'a>, reference: Reference) -> Option<u64> {
        let (elf, layout) = self.elf(module)?;
        let request = elf.request(layout, reference.symbol, reference.is_call)?;
        let own = || elf.is_symbolic().then(|| elf.define(layout, &request))?;
        let (owner, definition) = match request.fixed.or_else(own) {
            Some(definition) => (module, definition),
            None => self.look_up(module, &request)?,
        };
        let Definition::Offset(offset) = definition else { return None };
        owner.loaded.base.checked_add(offset)
    }

    /// Searches the program and what it needs, breadth first; then likewise from the module that
    /// asks, which may have come by `dlopen`; then the rest.
    fn look_up(
        &self,
        asking: Module<'a>,
        request: &Request<'_>,
    ) -> Option<(Module<'a>, Definition)> {
        let asking = self.listed.iter().position(|one| one.loaded.base == asking.loaded.base)?;
        let mut roots = [0, asking].into_iter().chain(0..self.listed.len());
        let (mut queue, mut seen) = (VecDeque::new(), vec![false; self.listed.len()]);
        loop {
            let index = queue.pop_front().or_else(|| roots.next())?;
            let module = self.listed[index];
            if !mem::replace(&mut seen[index], true)
                && let Some((elf, layout)) = self.elf(module)
            {
                if let Some(definition) = elf.define(layout, request) {
                    return Some((module, definition));
                }
                let find =
                    || elf.needed(layout).filter_map(|name| self.library_called(name)).collect();
                queue.extend(module.state.needed.get_or_init(find));
            }
        }
    }

    /// A process maps the file behind the link: `libz.so.1.2.13` for `libz.so.1`, and in older
    /// systems `libc-2.31.so` for `libc.so.6`.
    fn library_called(&self, needed: &[u8]) -> Option<usize> {
        let needed = str::from_utf8(needed).ok()?.rsplit('/').next()?;
        let stem = needed.split(".so").next()?;
        self.listed.iter().position(|Module { name, .. }| {
            let version = name.strip_prefix(stem).and_then(|rest| rest.strip_prefix('-'));
            name.strip_prefix(needed).is_some_and(|rest| rest.is_empty() || rest.starts_with('.'))
                || version.is_some_and(|rest| rest.starts_with(|c: char| c.is_ascii_digit()))
        })
    }

    fn bind_import(
        &self,
        mut asking: Module<'a>,
        mut library: &'a [u8],
        mut name: ExportName<'a>,
    ) -> Option<u64> {
        for _ in 0..MAX_FORWARDS {
            let wanted = str::from_utf8(library).ok()?.to_ascii_lowercase();
            let is_api_set = wanted.starts_with("api-") || wanted.starts_with("ext-");
            let (owner, export) = if is_api_set {
                self.export_of_api_set(asking, &wanted, name)?
            } else {
                self.dlls_called(&wanted).find_map(|module| self.export(module, name))?
            };
            match export {
                Export::Own(offset) => return owner.loaded.base.checked_add(offset),
                Export::Forwarded(text) => {
                    let text = str::from_utf8(self.binary(owner)?.layout.string_at(text)).ok()?;
                    let (next, next_name) = text.rsplit_once('.')?;
                    (asking, library) = (owner, next.as_bytes());
                    name = match next_name.strip_prefix('#') {
                        Some(ordinal) => ExportName::Ordinal(ordinal.parse().ok()?),
                        None => ExportName::Name(next_name.as_bytes()),
                    };
                }
            }
        }
        None
    }

    fn export_of_api_set(
        &self,
        asking: Module<'a>,
        set: &str,
        name: ExportName<'_>,
    ) -> Option<(Module<'a>, Export)> {
        // An ordinal means something else in every library.
        let ExportName::Name(_) = name else { return None };
        let is_other = |module: &Module<'_>| module.loaded.base != asking.loaded.base;
        let usual = API_SET_HOSTS.iter().filter(|(prefix, _)| set.starts_with(prefix));
        let hosts = usual.flat_map(|(_, hosts)| *hosts).flat_map(|host| self.dlls_called(host));
        for host in hosts.filter(is_other) {
            // Without the likely host's file, another module's export would be a guess.
            self.binary(host)?;
            if let Some(found) = self.export(host, name) {
                return Some(found);
            }
        }
        let exports =
            self.listed.iter().copied().filter(is_other).filter_map(|m| self.export(m, name));
        let mut owners = exports.filter(|(_, export)| matches!(export, Export::Own(_)));
        owners.next().filter(|_| owners.next().is_none())
    }

    fn dlls_called(&self, library: &str) -> impl Iterator<Item = Module<'a>> {
        self.listed.iter().copied().filter(move |module| {
            module.name.split_at_checked(library.len()).is_some_and(|(stem, rest)| {
                stem.eq_ignore_ascii_case(library)
                    && (rest.is_empty() || rest.eq_ignore_ascii_case(".dll"))
            })
        })
    }

    fn export(&self, module: Module<'a>, name: ExportName<'_>) -> Option<(Module<'a>, Export)> {
        // The file lies at address 0, so these are offsets.
        let layout = &self.binary(module)?.layout;
        let exports = Image::at(layout, 0)?.exports(layout)?;
        let export = match name {
            ExportName::Name(name) => exports.by_name(name),
            ExportName::Ordinal(ordinal) => exports.by_ordinal(ordinal),
        };
        Some((module, export?))
    }
}
