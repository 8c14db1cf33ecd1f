//! Warns of a glob that matches none of the server's tools: a misspelt denial denies nothing.

use mcp_bridge_common::glob::{Glob, MAX_NAME, lower_case};

use crate::io::{Io, log};

/// A glob that has matched no tool so far.
pub(super) struct Unmatched {
    flag: &'static str,
    pub(super) glob: Glob,
    /// With its distance from the glob.
    nearest: Option<(usize, String)>,
}

impl Unmatched {
    pub(super) fn new(flag: &'static str, glob: &Glob) -> Self {
        Self { flag, glob: glob.clone(), nearest: None }
    }

    /// Takes note of a listed tool. Returns whether the glob is still unmatched.
    pub(super) fn outlasts(&mut self, name: &str) -> bool {
        if name.len() > MAX_NAME {
            return true;
        }
        let distance = strsim::osa_distance(&lower_case(&self.glob.text), &lower_case(name));
        if self.nearest.as_ref().is_none_or(|(least, _)| distance < *least) {
            self.nearest = Some((distance, name.into()));
        }
        !self.glob.matches(name)
    }

    pub(super) fn report(self, io: &mut Io) {
        let nearest = self.nearest.map(|(_, name)| format!("; the nearest is {name}")).unwrap_or_default();
        log!(io, Warn, "{} {} matches no tool that the server lists{nearest}", self.flag, self.glob.text);
    }
}
