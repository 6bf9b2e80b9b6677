//! Why the system will not let us trace a process, and the way out.

use std::{fs, io};

use super::{
    Tid,
    proc::{self, Status},
};

pub(super) fn explain(tid: Tid, cause: &io::Error) -> String {
    let status = Status::of(tid);
    if let Some(tracer) = status.as_ref().and_then(|status| status.id("TracerPid")) {
        let name = proc::thread_name(tracer, tracer).unwrap_or_default();
        return format!("it is already traced, by {name} (process {tracer}), and only one may be");
    }
    let scope = fs::read_to_string("/proc/sys/kernel/yama/ptrace_scope").unwrap_or_default();
    let own = Status::of(std::process::id() as Tid);
    let differs = |name| {
        let [theirs, ours] = [&status, &own].map(|one| one.as_ref().map(|one| one.field(name)));
        theirs != ours
    };
    // SAFETY: the call has no arguments and cannot fail.
    let is_root = unsafe { libc::geteuid() } == 0;
    let is_filtered = own.as_ref().is_some_and(|own| own.field("Seccomp") == "2");
    let reason = match scope.trim() {
        _ if cause.raw_os_error() == Some(libc::ENOSYS) => {
            "this system has no ptrace, as under an emulator or in some sandboxes"
        }
        "3" => "kernel.yama.ptrace_scope is 3, which forbids all tracing",
        _ if !is_root && (differs("Uid") || differs("Gid")) => {
            "it belongs to another user; run barewalk as that user or as root"
        }
        "1" | "2" if !is_root && !is_filtered => {
            "kernel.yama.ptrace_scope restricts tracing; set it to 0, or run barewalk as root"
        }
        _ if is_filtered => {
            "a seccomp filter may forbid ptrace; give a container the SYS_PTRACE capability"
        }
        _ => "the system forbids tracing it; that takes root or the SYS_PTRACE capability",
    };
    format!("{cause}: {reason}")
}
