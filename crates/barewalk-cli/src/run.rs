//! `barewalk run`

use std::{
    env,
    ffi::OsString,
    path::{self, PathBuf},
    process::{Child, Command, ExitCode, Stdio},
    sync::{
        Arc,
        mpsc::{self, RecvTimeoutError},
    },
    thread,
    time::{Duration, Instant},
};

use barewalk::internal::{Cap, Environment};
use barewalk_inspect::{Error, Inspection, Inspector};

use crate::present::{self, Presenter, Stream, complain};

// As `env` and `timeout` have them, so that they are not taken for the program's own.
const OWN_FAILURE: u8 = 125;
const NOT_STARTED: u8 = 126;
const NOT_FOUND: u8 = 127;
/// A pipe that nobody reads must not keep a crashed program from ending.
const PRINT_DEADLINE: Duration = Duration::from_secs(5);
/// Docker kills a container that takes ten seconds to stop.
const SEND_DEADLINE: Duration = Duration::from_secs(5);

#[derive(clap::Args)]
pub(crate) struct Arguments {
    /// Also save each crash as a JSON file in this folder [default: $BAREWALK_REPORT_DIR]
    #[arg(long, value_name = "DIR")]
    report_dir: Option<PathBuf>,
    /// Save a minidump beside each JSON file
    #[arg(long)]
    minidump: bool,
    /// Also send each report there, like https://KEY@crashes.example.org/1
    #[arg(long, value_parser = crate::send::dsn)]
    dsn: Option<String>,
    #[command(flatten)]
    present: present::Options,
    /// Say for each frame how it was found, and why other methods failed
    #[arg(long)]
    explain: bool,
    /// The program and its arguments
    #[arg(required = true, trailing_var_arg = true, value_name = "PROGRAM")]
    command: Vec<OsString>,
}

pub(crate) fn main(arguments: Arguments) -> ExitCode {
    // A program that has barewalk linked in writes its own report, and must find the folder too.
    let needs_folder = arguments.dsn.is_some() && Environment::read().report_dir.is_none();
    let users = needs_folder
        .then(|| barewalk::internal::users_report_folder(arguments.command[0].as_ref()));
    if let Some(folder) = &arguments.report_dir.or(users.flatten()) {
        export(
            Environment::REPORT_DIR,
            path::absolute(folder).unwrap_or_else(|_| folder.clone()).into(),
        );
    }
    if arguments.minidump {
        export(Environment::MINIDUMP, "1".into());
    }
    let Environment { report_dir: folder, cap, minidump, .. } = Environment::read();
    if (arguments.minidump || arguments.dsn.is_some()) && folder.is_none() {
        let flag = if arguments.minidump { "--minidump" } else { "--dsn" };
        complain(format_args!("{flag} needs a folder to save it in; add --report-dir DIR"));
        return ExitCode::from(OWN_FAILURE);
    }
    folder.as_deref().inspect(|folder| barewalk::internal::make_folder(folder));
    let wants_minidump = folder.is_some() && minidump;
    let home = folder.clone();
    let inspector = Inspector::new().explain(arguments.explain).minidump(wants_minidump);
    let inspector =
        inspector.stamp(move |report| barewalk::internal::stamp(report, home.as_deref()));
    let symbols = arguments.present.symbols.clone();
    let send = || start_sender(arguments.dsn.as_deref()?, &symbols, folder.as_ref()?);
    let presenter = Arc::new(Presenter::new(arguments.present, Stream::Stderr));

    let mut on_crash = |found| {
        report(found, folder.as_ref(), cap, &presenter);
        drop(send());
    };
    // Again at the end, for a program that has written its own report, and for earlier reports.
    let (program, words) = (&arguments.command[0], &arguments.command[1..]);
    match inspector.run_and_then(program, words, &mut on_crash, &|| drop(send())) {
        Ok(status) => {
            // This is a container's first process, and any other ends with it.
            if let Some(mut sender) = cfg!(target_os = "linux").then(send).flatten() {
                let start = Instant::now();
                while matches!(sender.try_wait(), Ok(None)) && start.elapsed() < SEND_DEADLINE {
                    thread::sleep(Duration::from_millis(5));
                }
            }
            // `ExitCode` holds 8 bits, and Windows has 32.
            std::process::exit(status)
        }
        Err(error) => {
            complain(&error);
            ExitCode::from(match error {
                Error::ProgramNotFound(_) => NOT_FOUND,
                Error::ProgramNotStarted(_) => NOT_STARTED,
                _ => OWN_FAILURE,
            })
        }
    }
}

/// A process of its own, so that nothing waits for the network.
fn start_sender(dsn: &str, symbols: &[PathBuf], folder: &path::Path) -> Option<Child> {
    #[cfg(windows)]
    keep_standard_handles();
    let mut send = Command::new(env::current_exe().ok()?);
    send.args(["send", "--unattended", "--dsn", dsn]);
    send.args(symbols.iter().flat_map(|source| ["--symbols".as_ref(), source.as_os_str()]));
    send.arg("--").arg(folder).stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::null());
    send.spawn().map_err(|error| complain(format_args!("cannot start to send: {error}"))).ok()
}

/// A child would inherit them, and the reader of a pipe would wait for its end.
#[cfg(windows)]
fn keep_standard_handles() {
    use std::{io, os::windows::io::AsRawHandle};
    use windows_sys::Win32::Foundation::{HANDLE_FLAG_INHERIT, SetHandleInformation};
    for handle in
        [io::stdin().as_raw_handle(), io::stdout().as_raw_handle(), io::stderr().as_raw_handle()]
    {
        // SAFETY: only a flag changes, and a handle that is not valid gives an error.
        unsafe { SetHandleInformation(handle, HANDLE_FLAG_INHERIT, 0) };
    }
}

fn report(mut found: Inspection, folder: Option<&PathBuf>, cap: Cap, presenter: &Arc<Presenter>) {
    presenter.name_generated_code(&mut found);
    let failure = folder.and_then(|folder| {
        let minidump = found.minidump.as_deref();
        let cause = barewalk::internal::save_report(folder, cap, &found.report, minidump).err()?;
        Some(format!("cannot save the report in {}: {cause}", folder.display()))
    });
    // The program's last line may have had no end.
    let text = format!("\n{}", presenter.render_with(found.report, &found.files));
    let (presenter, (done, has_ended)) = (Arc::clone(presenter), mpsc::channel::<()>());
    let print = Arc::new(move || {
        drop(presenter.print(&text));
        failure.iter().for_each(complain);
    });
    let elsewhere = Arc::clone(&print);
    let spawned = thread::Builder::new().spawn(move || {
        elsewhere();
        drop(done);
    });
    match spawned {
        // Wine can hang, and then kill, a process that exits while one of its threads is ending.
        Ok(printer) => {
            if has_ended.recv_timeout(PRINT_DEADLINE) != Err(RecvTimeoutError::Timeout) {
                drop(printer.join());
            }
        }
        // The program may have crashed for the same lack of threads or memory.
        Err(_) => print(),
    }
}

fn export(name: &str, value: OsString) {
    // SAFETY: no other thread has been started yet.
    unsafe { env::set_var(name, value) };
}
