//! barewalk as a stranger gets it: through Cargo, from an installed prefix, from an archive, and
//! by following the manual. Everything is used outside the checkout.

mod archives;
mod crates;
mod git;
mod linking;
mod manual;
mod pages;
mod prefix;
mod released;
mod schema;
mod support;
