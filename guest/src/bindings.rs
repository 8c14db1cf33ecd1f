//! The types of `wit/`. They are also the library's, so nothing is converted.

#![allow(unsafe_code, reason = "the generated code follows the canonical ABI")]

pub use exports::mcp_bridge::core::machine;
pub(crate) use exports::mcp_bridge::core::{edge, guards};
use machine::Event;

wit_bindgen::generate!({ path: "../wit", world: "guarded-bridge", default_bindings_module: "crate::bindings" });

impl Event {
    pub fn channel(&self) -> Option<machine::Channel> {
        match self {
            Self::Request(machine::Request { channel, .. })
            | Self::Response(machine::Response { channel, .. })
            | Self::Data(machine::Chunk { channel, .. })
            | Self::Diagnostics(machine::Chunk { channel, .. })
            | Self::Failed(machine::Failure { channel, .. })
            | Self::Exited(machine::Termination { channel, .. })
            | Self::End(channel)
            | Self::Held(channel)
            | Self::Released(channel)
            | Self::Congested(channel)
            | Self::Drained(channel) => Some(*channel),
            Self::Shutdown => None,
        }
    }
}
