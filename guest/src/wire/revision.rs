//! The revisions of MCP.

pub(crate) const MODERN: &str = "2026-07-28";
pub(crate) const LATEST_LEGACY: &str = "2025-11-25";
pub(crate) const LEGACY: [&str; 4] = [LATEST_LEGACY, "2025-06-18", "2025-03-26", "2024-11-05"];

pub(crate) fn legacy_revision(name: &str) -> Option<&'static str> {
    // The SDKs still agree to the draft of the first revision.
    let name = if name == "2024-10-07" { "2024-11-05" } else { name };
    LEGACY.into_iter().find(|known| *known == name)
}

/// Revisions are dates, so they sort.
pub(crate) fn is_modern_revision(name: &str) -> bool {
    name.len() == MODERN.len() && name.starts_with('2') && name >= MODERN
}
