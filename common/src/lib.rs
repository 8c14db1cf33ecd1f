//! What the host and the core must agree on.

pub mod code;
pub mod config;
pub mod defaults;
mod glob;
pub mod redaction;
mod throttle;
pub mod units;

pub use glob::check_tool_glob;
pub use throttle::Throttle;
