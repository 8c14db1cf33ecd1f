//! The host's side of a plugin's channel, in the frames that docs/cores.md describes.

use super::{Channel, Host};

pub(crate) const BEFORE_STDIN: u8 = 0;
pub(crate) const AFTER_STDOUT: u8 = 1;
pub(crate) const AFTER_STDERR: u8 = 2;

#[derive(Clone, Copy, Debug)]
pub(crate) enum Verdict {
    Pass,
    Replace,
    Answer,
    Refuse,
    Failed,
}

impl Verdict {
    pub(crate) fn frame(self, text: &str) -> Vec<u8> {
        [&[self as u8][..], &(text.len() as u32).to_le_bytes(), text.as_bytes()].concat()
    }
}

impl Host {
    /// The lines that the core has sent to a plugin, each after its hook.
    pub(crate) fn plugin_lines(&mut self, channel: Channel) -> Vec<(u8, String)> {
        let bytes = std::mem::take(self.unread(channel));
        let (mut rest, mut lines) = (&bytes[..], Vec::new());
        while !rest.is_empty() {
            let (&[hook, length @ ..], after) = rest.split_first_chunk::<5>().expect("a whole head");
            let text;
            (text, rest) = after.split_at(u32::from_le_bytes(length) as usize);
            lines.push((hook, String::from_utf8(text.to_vec()).unwrap()));
        }
        lines
    }
}
