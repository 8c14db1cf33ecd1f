//! The host's source files, under the names by which they know each other. A target imports all of this at its root.
//!
//! Whatever would read a file, the clock or randomness has a stand-in, so that an input always does the same.

pub mod files;

#[path = "../../host/src/config"]
pub mod config {
    pub use super::files as source;

    pub mod access;
    pub mod document;
    pub mod personal;
    pub mod sandbox_rules;
    pub mod server_list;

    pub mod login {
        pub struct LoginOptions {
            pub allows_private_clients: bool,
            pub registration_timeout: std::time::Duration,
        }
    }

    pub mod oauth {
        mod preset;
        pub(crate) use preset::Preset;
    }
}

#[path = "../../host/src/net"]
pub mod net {
    pub mod urls;
}

#[path = "../../host/src/telemetry"]
pub mod telemetry {
    pub mod redaction;
}

pub mod os {
    pub use super::files as private;

    pub mod clock {
        pub fn now_seconds() -> u64 {
            1_000_000_000
        }
    }

    pub mod random {
        pub fn bytes<const N: usize>() -> [u8; N] {
            [7; N]
        }

        pub fn secret() -> String {
            "not-so-random".into()
        }
    }
}

// The rest stands for `mcp_bridge_process`, which would bring in tokio.
#[path = "../../process/src"]
mod process {
    pub mod words;

    pub mod sandbox {
        mod events;
        pub mod grants;
    }
}

use std::ffi::OsString;
use std::path::PathBuf;

pub use files::read_env_file;
pub use process::sandbox::grants::{HostGrant, Sandbox};
pub use process::words::split_command;

#[derive(Default)]
pub struct Launch {
    pub env: Vec<(OsString, OsString)>,
    pub cwd: Option<PathBuf>,
    pub sandbox: Option<Sandbox>,
}

impl Launch {
    pub fn variable(&self, name: &str) -> Option<OsString> {
        self.env.iter().rfind(|(key, _)| key == name).map(|(_, value)| value.clone())
    }
}
