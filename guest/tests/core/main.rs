//! The core, driven natively on a virtual clock, with both of its peers simulated.

mod backpressure;
mod callers;
mod fairness;
mod forwarded_bytes;
mod hangs;
mod interceptors;
mod odd_messages;
mod replicas;
mod restarts;
mod retries;
mod server_requests;
mod sessions;
mod simulation;
mod specification;
mod splitting;
mod support;
mod timeouts;
