//! Says which files would have helped a walk, which were taken on trust, and which are gone.

use std::collections::{BTreeMap, BTreeSet};

use barewalk_report::{Frame, Thread};
use barewalk_unwind::{End, Method, Os};

use crate::snapshot::Snapshot;
use crate::view::{Module, View};

pub(crate) fn about_files(view: &View<'_>, threads: &[Thread<'_>], os: Os) -> Vec<String> {
    // For each module on a stack: whether one of those stacks is in doubt.
    let mut used = BTreeMap::new();
    for thread in threads {
        let is_weak = |frame: &Frame| {
            frame.guess || matches!(frame.method, Method::FramePointer | Method::Scan)
        };
        let in_doubt = thread.end != End::Root || thread.frames.iter().any(is_weak);
        for module in thread.frames.iter().filter_map(|frame| view.module_at(frame.instruction())) {
            used.entry(module.loaded.base).or_insert((module, false)).1 |= in_doubt;
        }
    }
    used.into_values().filter_map(|(module, in_doubt)| advice(module, in_doubt, os)).collect()
}

/// Names the unloaded modules that held a frame's code, or the memory of the fault.
pub(crate) fn about_unloaded(
    snapshot: &Snapshot<'_>,
    view: &View<'_>,
    threads: &[Thread<'_>],
) -> Vec<String> {
    const MAX_ADDRESSES: usize = 64;
    let pcs = threads.iter().flat_map(|thread| thread.frames.iter().map(|frame| frame.pc));
    let fault = snapshot.crash.as_ref().and_then(|crash| crash.fault_address);
    let outside = fault.into_iter().chain(pcs).filter(|&at| view.module_at(at).is_none());
    let named = BTreeSet::from_iter(outside.take(MAX_ADDRESSES)).into_iter().filter_map(|at| {
        let holders = snapshot.unloaded.iter().filter(|gone| gone.addresses().contains(&at));
        // Several may have had that place in turn.
        let places = BTreeSet::from_iter(
            holders.map(|gone| format!("{}+{:#x}", gone.name(snapshot.os), at - gone.base)),
        );
        let places = Vec::from_iter(places).join(" or ");
        (!places.is_empty()).then(|| format!("{at:#x} was {places}, which has been unloaded"))
    });
    named.collect()
}

fn advice(module: Module<'_>, in_doubt: bool, os: Os) -> Option<String> {
    let (loaded, search) = (module.loaded, module.search()?);
    let name = loaded.name(os);
    let id = loaded.code_id.map(|id| id.to_string()).or(loaded.debug_id.map(|id| id.to_string()));
    if let Some(binary) = &search.binary {
        let path = binary.path.display();
        let is_assumed = loaded.identity_is_assumed || search.is_unproved;
        return (is_assumed && module.needed_its_file()).then(|| {
            format!("the dump has no identity for {name}; {path} was used, as its layout fits")
        });
    }
    if module.has_stack_records() {
        return None;
    }
    let id = id.map(|id| format!(" ({id})")).unwrap_or_default();
    let is_wanted = module.needed_its_file() && !loaded.is_vdso();
    match &search.refused {
        Some(other) if is_wanted => Some(format!(
            "{} was not used: its identity differs from that of {name}{id}; \
             give the right file's folder with --binaries",
            other.display()
        )),
        None if is_wanted && in_doubt => Some(format!(
            "{name}{id} was not found and would help the walk; give its folder with --binaries"
        )),
        _ => None,
    }
}
