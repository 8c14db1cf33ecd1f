//! The ways for clients to reach the bridge: stdio, or HTTP.

mod answers;
mod http;
mod stdio;

pub(crate) use http::{
    Accepted, HttpFront, Isolation, ParamPolicy, Refusal, SessionIds, Settings as HttpSettings, refuse_late,
    session_not_found,
};
pub(crate) use stdio::StdioFront;

use crate::ids::{CallerId, FrontTimer};
use crate::io::Io;
use crate::machine::Event;
use crate::upstream::{Delivery, Upstreams};
use crate::wire::{Fault, Id, Message, Method, code, mcp};

pub(crate) trait Front {
    fn handle_event(&mut self, io: &mut Io, upstreams: &mut Upstreams, event: Event);
    fn handle_delivery(&mut self, io: &mut Io, upstreams: &mut Upstreams, delivery: Delivery);
    fn handle_timer(&mut self, _: &mut Io, _: &mut Upstreams, _: FrontTimer) {}
    /// Ends all that a revoked caller has.
    fn dismiss(&mut self, _: &mut Io, _: &mut Upstreams, _: CallerId) {}
    /// Goes on with something that had to wait, if it can go now. Returns whether it did.
    fn resume(&mut self, _: &mut Io, _: &mut Upstreams) -> bool {
        false
    }
    /// Refuses new requests from now on.
    fn begin_draining(&mut self);
    /// Whether no answer is due. A listen has none.
    fn is_idle(&self) -> bool;
    /// Whether there is no more work, and none can come.
    fn is_finished(&self, io: &Io) -> bool;
    /// Answers every open request, and ends every stream.
    fn close(&mut self, io: &mut Io);
}

fn shutting_down() -> Fault {
    Fault::new(code::OVERLOADED, "the bridge is shutting down")
}

/// The answer to a request that is still open when the bridge stops.
fn cut_short(id: &Id, method: Method) -> Message {
    match method {
        Method::Listen => mcp::listen_ended(id),
        _ => Message::error(id, &Fault::new(code::CONNECTION_LOST, "the bridge shut down before the server answered")),
    }
}
