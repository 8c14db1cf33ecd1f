//! Whose file it is, where that changes what an entry means.

use std::path::Path;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Editor {
    /// Any that has `mcpServers`, but for Gemini: Claude, Cursor, Windsurf and more.
    Other,
    Gemini,
    VsCode,
    Zed,
    Opencode,
    Codex,
}

impl Editor {
    /// Only its folder tells Gemini's file from the others.
    pub(super) fn or_gemini(self, file: &Path) -> Self {
        if self == Self::Other && is_geminis(file) { Self::Gemini } else { self }
    }
}

pub(super) fn is_geminis(file: &Path) -> bool {
    std::path::absolute(file).is_ok_and(|file| file.iter().any(|part| part == ".gemini"))
}
