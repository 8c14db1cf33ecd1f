//! The core, driven natively on a virtual clock, with both of its peers simulated.

mod callers;
mod forwarded_bytes;
mod hangs;
mod neighbours;
mod odd_messages;
mod questions;
mod replicas;
mod restarts;
mod retries;
mod sessions;
mod simulation;
mod specification;
mod splitting;
mod support;
mod timeouts;
