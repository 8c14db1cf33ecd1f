//! Runs cores: the loop, restarts, and the limits that hold whatever a core does.

mod briefing;
pub(crate) mod driver;
pub(crate) mod edge;
pub(crate) mod guards;
pub(crate) mod limits;
pub(crate) mod registry;
mod reporting;
mod response_redaction;
pub(crate) mod status;
pub(crate) mod supervisor;
