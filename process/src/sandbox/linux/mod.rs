//! The sandbox on Linux.

mod confinement;
mod filter;
mod layout;
mod namespace;
mod rules;
mod supervisor;
mod syscall;
mod system;

pub(crate) use confinement::Confinement;
pub use namespace::check_namespaces;
pub use rules::sandbox_gaps;
pub use supervisor::check_supervision;
