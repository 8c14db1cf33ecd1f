//! Confines a tree to what it was granted. Only Linux can.
//!
//! - A mount namespace shows the tree its grants alone, and read-only unless they are for writing.
//! - Landlock guards files, ports and signals, with that namespace or without it.
//! - A seccomp filter closes the ways around Landlock.
//! - A supervisor, which is a thread of ours, joins the tree to the proxy and keeps its limits.
//!
//! All are prepared in our process, where a failure can be explained, and entered by the leader just
//! before `exec`. The watchdog stays outside.

mod events;
mod grants;

#[cfg_attr(target_os = "linux", path = "linux/mod.rs")]
#[cfg_attr(not(target_os = "linux"), path = "unsupported.rs")]
mod os;

pub use events::{Limit, Observer, Refusal, Refusals, SandboxEvent};
pub(crate) use grants::is_harmless;
pub use grants::{HostGrant, Limits, PROXY_ADDRESS, Sandbox, host_matches};
pub(crate) use os::Confinement;
pub use os::{check_namespaces, check_supervision, sandbox_gaps};
