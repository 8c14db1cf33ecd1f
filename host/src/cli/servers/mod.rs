//! A set of servers, as a list or the command line names them.

mod backend;
mod flags;
mod loops;
mod members;
mod merge;
mod set;

pub(super) use backend::{EntryFlags, target};
pub(super) use flags::ListFlags;
pub(super) use members::{expect_no_loop, listener_for, members};
pub(super) use merge::MergeFlags;
pub(super) use set::ServingFlags;
