//! `symbolize`, `triage`, and names in the text of the other commands.

mod agreement;
mod arm;
mod common;
mod edited;
mod formats;
mod lookalikes;
mod oracle;
mod page;
mod servers;
mod shown;
mod triage;
