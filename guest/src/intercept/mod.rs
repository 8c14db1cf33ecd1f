//! One ordered chain of interceptors in front of the transport, the same under every verb.
//!
//! What goes to the server passes through the chain from first to last, and what comes back from
//! last to first. An interceptor passes, changes, drops, delays or answers a line by what it emits,
//! and when. So an answer that one makes up is seen by those before it, and by none after it.

mod block;
mod chain;
mod chance;
mod faults;
mod intercepted;
mod interceptor;
mod latency;
mod mocks;
mod plugin;
mod policy;
mod recording;
mod replay;
mod settings;
mod template;
mod tracer;

pub(crate) use intercepted::wrap;
pub(crate) use settings::{Settings, is_used};
