//! Follows every thread of the program and of its children, and tells a crash from a recovery.

use std::{
    collections::{HashMap, HashSet},
    fs,
    io::{self, Write},
    os::unix::fs::MetadataExt,
    rc::Rc,
};

use libc::c_int;

use super::{
    crash::{self, Victim},
    events::{Events, Next},
    origin::{Fault, History},
    resumptions::Resumptions,
};
use crate::{
    linux::signal::Signal,
    snapshot::Snapshot,
    sys::linux::{
        Tid,
        proc::{self, Status},
        ptrace::{Event, Tracee},
        signals,
    },
};

/// System calls are not traced, so the program runs at full speed. Without `PTRACE_O_EXITKILL` it
/// survives us.
pub(super) const OPTIONS: c_int = libc::PTRACE_O_TRACECLONE
    | libc::PTRACE_O_TRACEFORK
    | libc::PTRACE_O_TRACEVFORK
    | libc::PTRACE_O_TRACEEXEC
    | libc::PTRACE_O_TRACEEXIT;
/// If a report takes longer, SIGALRM ends the tracer, and the crash takes its course.
const REPORT_DEADLINE_SECONDS: u32 = 120;
/// A stderr that nobody reads must not keep the program from ending.
const NOTICE_DEADLINE_SECONDS: u32 = 1;
/// The flag in `/proc/PID/stat` of the thread that took a fatal signal.
const PF_DUMPCORE: u64 = 0x200;

struct Tracer<'a> {
    on_crash: &'a mut dyn FnMut(Snapshot<'_>),
    has_proc: bool,
    history: History,
    events: Events,
    resumptions: Resumptions,
    /// Processes that have had their one report.
    reported: HashSet<Tid>,
    /// For each thread, where there is no `/proc`.
    auxiliary_vectors: HashMap<Tid, Rc<[u8]>>,
}

/// Returns when the program has ended. The tracer's own end then lets go of its daemons, and only
/// after that does the program's parent hear of it.
pub(super) fn watch(program: Tracee, on_crash: &mut dyn FnMut(Snapshot<'_>)) {
    let mut tracer = Tracer {
        on_crash,
        has_proc: proc::is_usable(),
        history: History::default(),
        events: Events::new(),
        resumptions: Resumptions::default(),
        reported: HashSet::new(),
        auxiliary_vectors: HashMap::new(),
    };
    loop {
        match tracer.events.next(tracer.resumptions.next_deadline()) {
            Next::Deadline => tracer.resumptions.meet_deadline(),
            Next::Event(tracee, Event::Ended) if tracee == program => break,
            Next::Event(tracee, Event::Ended) => {
                tracer.forget(tracee.0);
                tracee.reap();
            }
            Next::Event(tracee, stop) => tracer.on_stop(tracee, stop),
            Next::Leave => return,
        }
    }
    let survivor = tracer.events.living.into_iter().filter(|&tid| lives_on(Tracee(tid))).min();
    drop(tracer.resumptions);
    if let Some(survivor) = survivor {
        set_deadline(NOTICE_DEADLINE_SECONDS);
        let _ = writeln!(
            io::stderr(),
            "barewalk: the program has ended but process {survivor} lives on, and its crashes will not \
             be reported; keep a daemon in the foreground, or use LD_PRELOAD=libbarewalk_preload.so"
        );
    }
}

fn lives_on(tracee: Tracee) -> bool {
    !matches!(tracee.peek(), Some(Event::Exiting | Event::Ended))
}

impl Tracer<'_> {
    fn on_stop(&mut self, tracee: Tracee, stop: Event) {
        // After `exec`, the id may be that of another thread.
        if stop != Event::Executed && self.resumptions.go_on(tracee, stop) {
            return;
        }
        match stop {
            Event::Signal(number) if Signal::means_crash(number as u32) => {
                let is_fatal = self.on_crash_signal(tracee).is_some();
                if is_fatal {
                    // The kernel lets no signal kill a traced init. Let go, it faults again and dies.
                    match Status::of(tracee.0).is_some_and(|status| status.is_init()) {
                        true => tracee.detach(stop),
                        false => tracee.resume(stop),
                    }
                    return crash::await_death(tracee);
                }
            }
            Event::Signal(_) => self.history.note_other_signal(tracee),
            Event::Spawned => _ = self.on_spawn(tracee),
            Event::Executed => self.on_exec(tracee),
            Event::Exiting => _ = self.on_exit(tracee),
            // Each new tracee begins with such a stop.
            Event::Interrupted | Event::GroupStop => _ = self.events.living.insert(tracee.0),
            Event::SystemCall | Event::Ended => {}
        }
        self.resumptions.resume(tracee, stop);
    }

    /// `Some` if the signal is fatal, and so was reported.
    fn on_crash_signal(&mut self, tracee: Tracee) -> Option<()> {
        let signal = tracee.signal()?;
        let fault = Fault { signal, registers: tracee.registers()? };
        // For a fault that is blocked or ignored, the kernel has already restored the default.
        let status = self.has_proc.then(|| Status::of(tracee.0)).flatten();
        let is_in =
            |set| status.as_ref().is_none_or(|status| status.has_signal(set, signal.number));
        let is_immune = signal.is_sent() && status.as_ref().is_some_and(Status::is_init);
        if is_in("SigCgt") || is_in("SigIgn") || is_immune {
            self.history.note(tracee.0, fault);
            return None;
        }
        self.report(tracee, fault, false)
    }

    /// Catches what no signal stop foretold: a kill by seccomp, or any crash without `/proc`.
    fn on_exit(&mut self, tracee: Tracee) -> Option<()> {
        self.events.living.remove(&tracee.0);
        let status = tracee.event_message().filter(|&status| libc::WIFSIGNALED(status))?;
        let number = Some(libc::WTERMSIG(status) as u32).filter(|&n| Signal::means_crash(n))?;
        let registers = tracee.registers()?;
        let fault = match self.history.take_last(tracee.0, number, &registers) {
            Some(fault) => fault,
            None if self.has_proc && took_the_signal(tracee.0)? => {
                Fault { signal: Signal { number, code: None, address: 0 }, registers }
            }
            None => return None,
        };
        self.report(tracee, fault, true)
    }

    fn report(&mut self, tracee: Tracee, fault: Fault, is_exiting: bool) -> Option<()> {
        let status = self.has_proc.then(|| Status::of(tracee.0)).flatten();
        let pid = status.and_then(|status| status.id("Tgid")).unwrap_or(tracee.0);
        self.reported.insert(pid).then_some(())?;
        let auxiliary_vector = self.auxiliary_vectors.get(&tracee.0).map(|vector| &**vector);
        let victim = Victim { pid, tracee, fault, is_exiting, auxiliary_vector };
        set_deadline(REPORT_DEADLINE_SECONDS);
        if let Some(snapshot) = victim.snapshot(&self.history) {
            (self.on_crash)(snapshot);
        }
        set_deadline(0);
        Some(())
    }

    fn on_spawn(&mut self, parent: Tracee) -> Option<()> {
        let child = Tracee(parent.event_message()?);
        // Its own first stop, and even its end, may have been seen already.
        if child.poll().is_ok() {
            self.events.add(child);
        }
        let vector = Rc::clone(self.auxiliary_vectors.get(&parent.0)?);
        self.auxiliary_vectors.entry(child.0).or_insert(vector);
        Some(())
    }

    fn on_exec(&mut self, tracee: Tracee) {
        tracee.acknowledge_exec();
        // Any thread that executes a program takes over the first thread's id.
        self.forget(tracee.event_message().unwrap_or(tracee.0));
        self.forget(tracee.0);
        self.events.living.insert(tracee.0);
        if self.has_proc {
            warn_of_lost_privileges(tracee.0);
        } else {
            let vector = crash::auxiliary_vector_at_start(tracee).unwrap_or_default();
            self.auxiliary_vectors.insert(tracee.0, vector.into());
        }
    }

    fn forget(&mut self, tid: Tid) {
        self.history.forget(tid);
        self.resumptions.forget(tid);
        self.events.living.remove(&tid);
        self.reported.remove(&tid);
        self.auxiliary_vectors.remove(&tid);
    }
}

fn set_deadline(seconds: u32) {
    signals::unblock(libc::SIGALRM);
    // SAFETY: the calls take numbers, and install no handler.
    unsafe {
        libc::signal(libc::SIGALRM, libc::SIG_DFL);
        libc::alarm(seconds);
    }
}

fn took_the_signal(tid: Tid) -> Option<bool> {
    let stat = proc::read(tid, &format!("task/{tid}/stat")).ok()?;
    let after_name = str::from_utf8(stat.rsplit(|&byte| byte == b')').next()?).ok()?;
    Some(after_name.split_whitespace().nth(6)?.parse::<u64>().ok()? & PF_DUMPCORE != 0)
}

/// The kernel ignores the set-user-id bit of a program with an unprivileged tracer.
fn warn_of_lost_privileges(tid: Tid) {
    // The set-group-id bit means nothing without the group's right to execute.
    const SETS_GROUP: u32 = libc::S_ISGID | libc::S_IXGRP;
    // SAFETY: the calls have no arguments and cannot fail.
    let (user, group) = unsafe { (libc::geteuid(), libc::getegid()) };
    let link = format!("/proc/{tid}/exe");
    let is_privileged = |file: fs::Metadata| {
        file.mode() & libc::S_ISUID != 0 && file.uid() != user
            || file.mode() & SETS_GROUP == SETS_GROUP && file.gid() != group
    };
    if user != 0 && fs::metadata(&link).is_ok_and(is_privileged) {
        let path = fs::read_link(link).unwrap_or_default();
        let _ = writeln!(
            io::stderr(),
            "barewalk: {path:?} is setuid or setgid, and runs without those rights while it is \
             traced; run barewalk as root, or link the program with barewalk"
        );
    }
}
