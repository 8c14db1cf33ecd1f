//! A back end made of other servers, its *members*. Each is another instance of the core, reached over a link.
//!
//! A member already speaks both eras, restarts its server and applies its own policy. So merging is routing by
//! name, gathering lists, and rewriting the names and URIs on the way. For clients that share it, the merger speaks
//! 2026-07-28, where each request stands by itself. A client that has it alone is passed on in its own era.

mod calls;
mod connect;
mod description;
mod listens;
mod lists;
mod member;
mod members;
mod merger;
mod names;
mod routing;
mod search;
mod settings;
mod uris;

pub(crate) use merger::Merger;
pub(crate) use settings::Settings;
