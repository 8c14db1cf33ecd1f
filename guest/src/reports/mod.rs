//! One small report for each request, with no payload, and the names that the server lists.

mod inventory;
mod requests;
mod trace;

pub(crate) use inventory::Inventory;
pub(crate) use requests::{Ending, Requests, Route, report_refusal};
