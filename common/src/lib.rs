//! What the host and the core must agree on.

mod backoff;
pub mod code;
pub mod config;
pub mod glob;
pub mod headers;
pub mod redaction;
pub mod redirect;
pub mod rights;
mod throttle;
pub mod units;
pub mod url;

pub use backoff::Backoff;
pub use glob::check_tool_glob;
pub use throttle::Throttle;
