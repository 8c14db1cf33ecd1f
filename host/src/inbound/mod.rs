//! How clients reach the core.

pub(crate) mod http;
pub(crate) mod stdio;
mod streams;

pub(crate) use streams::stdin_is_pipe;
