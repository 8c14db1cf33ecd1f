//! What all the peers of one run share.

use super::server::{History, Server};
use crate::support::{Host, Random};

pub(super) struct Env {
    pub(super) host: Host,
    pub(super) random: Random,
    pub(super) history: History,
    /// Whether things may still go wrong.
    pub(super) has_faults: bool,
}

pub(super) trait BackEnd {
    fn servers(&mut self) -> Vec<&mut Server>;
    /// Takes what the bridge has sent, and delivers a part of what the servers have said.
    fn deliver_some(&mut self, env: &mut Env);
    /// The same, until neither side has more to say.
    fn flush(&mut self, env: &mut Env);
    fn inject_fault(&mut self, env: &mut Env);
    /// Has a server stop reading until the next `flush`. Returns whether one did.
    fn congest(&mut self, _: &mut Env) -> bool {
        false
    }
}
