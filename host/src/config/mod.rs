//! What the user has asked for: the plan, and the files that it is read from. Nothing here starts anything.

pub(crate) mod access;
pub(crate) mod devproxy;
pub(crate) mod document;
pub(crate) mod edge;
pub(crate) mod editor_file;
pub(crate) mod files;
pub(crate) mod grant_numbers;
pub(crate) mod listener;
pub(crate) mod login;
pub(crate) mod members;
pub(crate) mod oauth;
pub(crate) mod observers;
pub(crate) mod observing;
pub(crate) mod personal;
pub(crate) mod pins;
pub(crate) mod plan;
pub(crate) mod plugins;
pub(crate) mod recording;
pub(crate) mod sandbox_rules;
pub(crate) mod server_list;
pub(crate) mod source;
pub(crate) mod target;

pub(crate) const BYTE_ORDER_MARK: &[u8] = "\u{feff}".as_bytes();

/// A mistake in the command line or the environment. It exits with 2.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub(crate) struct UsageError(String);

pub(crate) fn usage(message: impl std::fmt::Display) -> anyhow::Error {
    UsageError(message.to_string()).into()
}

/// The most that a core may pass on of one message, since it may have added to one of the largest size.
pub(crate) const fn max_edited_size(max_message: usize) -> usize {
    max_message * 2 + 64 * 1024
}
