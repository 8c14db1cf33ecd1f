//! The guards that only a core can enforce. It names those that it does through `wit/guards.wit`.

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Guard {
    ToolRules,
    ToolPins,
    Plugins,
    BlockUnmocked,
    /// Also of callers that have no session.
    Isolation,
    /// Both sides of a link. A core that lacks it would serve nothing.
    Merge,
    Roles,
    CallerIsolation,
    Audit,
}

impl Guard {
    pub const ALL: [Self; 9] = [
        Self::ToolRules,
        Self::ToolPins,
        Self::Plugins,
        Self::BlockUnmocked,
        Self::Isolation,
        Self::Merge,
        Self::Roles,
        Self::CallerIsolation,
        Self::Audit,
    ];

    /// As a core claims it.
    pub fn name(self) -> &'static str {
        match self {
            Self::ToolRules => "tool-rules",
            Self::ToolPins => "tool-pins",
            Self::Plugins => "plugins",
            Self::BlockUnmocked => "block-unmocked",
            Self::Isolation => "isolation",
            Self::Merge => "merge",
            Self::Roles => "roles",
            Self::CallerIsolation => "caller-isolation",
            Self::Audit => "audit",
        }
    }

    /// What asks for it.
    pub fn flags(self) -> &'static str {
        match self {
            Self::ToolRules => "--allow-tool and --deny-tool",
            Self::ToolPins => "--pin-tools",
            Self::Plugins => "--plugin",
            Self::BlockUnmocked => "--block-unmocked",
            Self::Isolation => "--isolate session",
            Self::Merge => "--merge",
            Self::Roles => "--access",
            Self::CallerIsolation => "--isolate caller",
            Self::Audit => "--audit",
        }
    }

    /// Whether it could be asked for before cores made claims, so that a core with none must still start.
    pub fn is_released(self) -> bool {
        matches!(self, Self::ToolRules | Self::ToolPins | Self::Plugins | Self::BlockUnmocked | Self::Isolation)
    }
}
