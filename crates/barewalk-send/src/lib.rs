//! Sends the reports that barewalk has saved to `barewalk collect`, Sentry or Bugsink.
//!
//! ```no_run
//! use barewalk_send::{Consent, Sender};
//!
//! # fn user_agrees(_report: &str) -> bool { true }
//! Sender::new("https://KEY@crashes.example.org/1")?
//!     .consent(|pending| if user_agrees(&pending.text()) { Consent::Allow } else { Consent::Refuse })
//!     .send_in_background("crashes")?;
//! # Ok::<(), std::io::Error>(())
//! ```

mod background;
mod companions;
mod dsn;
#[doc(hidden)]
pub mod envelope;
mod event;
mod files;
mod home;
mod pending;
mod receipt;
mod sender;
mod transport;

pub use pending::{Consent, Pending};
pub use sender::{Outcome, Sender};
#[doc(hidden)]
pub use {
    companions::{attachment_label, numbered_attachment},
    pending::Load,
    sender::reports_in_folder,
};
