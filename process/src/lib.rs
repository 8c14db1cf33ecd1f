//! Starts a command, with no shell, and makes sure that nothing it started outlives it, or us.
//!
//! [`Launch`] describes the command. Its process is the *leader*; the leader and all its
//! descendants are a [`Tree`]. A tree ends when its leader exits, when it is dropped, and when this
//! process dies in any way. On Unix a watchdog process sees to that, so `main` must begin with
//! [`take_over_if_helper`]. On Windows a job object does. On Linux a [`Sandbox`] can confine a tree.

mod env_file;
mod exit;
mod launch;
mod resolve;
mod sandbox;
mod stop;
mod tree;
mod words;

#[cfg_attr(unix, path = "unix/mod.rs")]
#[cfg_attr(windows, path = "windows/mod.rs")]
mod os;

pub use env_file::{EnvFileError, read_env_file};
pub use exit::Exit;
pub use launch::{Launch, Spawned};
pub use os::{Signals, reap_orphans, survive_file_size_limit, take_over_if_helper};
pub use sandbox::{
    HostGrant, Limit, Limits, Observer, PROXY_ADDRESS, Refusal, Refusals, Sandbox, SandboxEvent, check_namespaces,
    check_supervision, host_matches, sandbox_gaps,
};
pub use stop::Stop;
pub use tree::Tree;
pub use words::{SplitError, split_command};
