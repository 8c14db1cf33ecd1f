//! The protocol core of mcp-bridge: everything that is decided, and nothing that is performed.
//!
//! [`Bridge::step`] takes the time and what has happened, and returns what to do and when to call
//! again. `wit/core.wit` is the contract. A message passes through these stages, and its answer
//! back through them:
//!
//! ```text
//! front → upstream (pending → era → mux → era → handshake) → intercept → transport, or merge
//! ```
//!
//! A stage calls only those after it, and polls them for what comes back, so none is entered
//! twice. All maps are B-trees: peers choose the keys, and `HashMap` has a fixed seed
//! on this target. They are filled with `extend`, since each `collect` brings a sort of 8 kB into the core.

// Each group is a layer, and uses only those below it.
mod component;

mod edge;

mod bridge;

mod relay;
mod reports;
mod router;

mod front;

mod upstream;

mod intercept;
mod map;
mod merge;

mod transport;

mod io;

mod wire;

mod access;
mod bindings;
mod heap;
mod ids;
mod json;

pub use bindings::machine;
pub use bridge::Bridge;
pub use edge::for_request;
