//! Servers that are processes. They crash, fail to start, and write their output in any pieces.

use std::collections::{BTreeMap, BTreeSet};

use mcp_bridge_guest::machine::FailureKind;

use super::env::{BackEnd, Env};
use super::server::Server;
use crate::support::Channel;

#[derive(Default)]
pub(super) struct Children {
    pub(super) is_modern: bool,
    pub(super) may_crash: bool,
    pub(super) running: BTreeMap<Channel, (Server, Vec<u8>)>,
    /// Those that are not reading their input.
    pub(super) congested: BTreeSet<Channel>,
}

impl Children {
    /// Starts the processes that are due, and lets each read its input.
    fn read(&mut self, Env { host, history, random, has_faults }: &mut Env) {
        while let Some(channel) = host.opened.pop_front() {
            if self.may_crash && *has_faults && random.one_in(8) {
                host.fail(channel, FailureKind::Unsent);
            } else {
                self.running.insert(channel, (Server::new(self.is_modern), Vec::new()));
            }
        }
        self.running.retain(|channel, _| !host.wire(*channel).is_closed);
        for (channel, (server, output)) in &mut self.running {
            if !self.congested.contains(channel) {
                host.messages(*channel).iter().for_each(|message| server.receive(history, message));
            }
            output.extend(server.said.drain(..).flat_map(|(_, message)| format!("{message}\n").into_bytes()));
        }
    }
}

impl BackEnd for Children {
    fn servers(&mut self) -> Vec<&mut Server> {
        self.running.values_mut().map(|(server, _)| server).collect()
    }

    fn deliver_some(&mut self, env: &mut Env) {
        self.read(env);
        if let Some((channel, (_, output))) = env.random.any(&mut self.running) {
            let length = env.random.below(output.len() * 2 + 1).min(output.len());
            env.host.feed(*channel, output.drain(..length));
        }
    }

    fn flush(&mut self, env: &mut Env) {
        let congested = std::mem::take(&mut self.congested).into_iter();
        congested.filter(|channel| self.running.contains_key(channel)).for_each(|channel| env.host.drain(channel));
        loop {
            self.read(env);
            let Some((channel, (_, output))) = self.running.iter_mut().find(|(_, (_, output))| !output.is_empty())
            else {
                return;
            };
            env.host.feed(*channel, std::mem::take(output));
        }
    }

    fn inject_fault(&mut self, env: &mut Env) {
        self.read(env);
        let Some(channel) = env.random.any(self.running.keys().copied()).filter(|_| self.may_crash) else { return };
        let (_, output) = self.running.remove(&channel).unwrap();
        // The last line may be whole but for its newline.
        let ends = (0..output.len()).filter(|at| output[*at] == b'\n').chain([output.len() / 2]);
        env.host.feed(channel, &output[..env.random.any(ends).unwrap()]);
        env.host.crash(channel);
    }

    fn congest(&mut self, env: &mut Env) -> bool {
        self.read(env);
        let chosen = env.random.any(self.running.keys().copied()).filter(|channel| self.congested.insert(*channel));
        chosen.inspect(|channel| env.host.congest(*channel)).is_some()
    }
}
