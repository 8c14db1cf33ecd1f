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

/// Sorts, smallest first. For each type, `sort` would add 4 kB to the core, and a heap adds a tenth of that.
pub fn in_order<T: Ord>(items: impl IntoIterator<Item = T>) -> impl Iterator<Item = T> {
    std::collections::BinaryHeap::from_iter(items).into_sorted_vec().into_iter()
}
