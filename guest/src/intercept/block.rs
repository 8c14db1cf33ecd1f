//! Lets nothing through to the server.

use mcp_bridge_common::config::Limits;

use super::interceptor::{Emitted, Interceptor};
use crate::io::Io;
use crate::wire::{Fault, Line, code, title};

pub(super) struct Block {
    pub(super) limits: Limits,
}

impl Interceptor for Block {
    fn before_stdin(&mut self, _: &mut Io, line: Line, out: &mut Emitted) {
        if line.message.is_none() {
            out.extend(line.refusal(&self.limits));
        } else if let Some((id, request)) = line.request_id().zip(line.message) {
            let reason = format!("blocked: no mock matches {}", title(&request));
            out.push(Line::error(&id, &Fault::new(code::METHOD_NOT_FOUND, reason)));
        }
    }
}
