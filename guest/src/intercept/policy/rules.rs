//! Which tools may be seen and called, by name.

use mcp_bridge_common::config::ToolPolicy;
use mcp_bridge_common::glob::{self, Glob};

use crate::wire::{Fault, code, excerpt};

pub(crate) struct Rules {
    /// With none, all that is not denied is allowed.
    pub(super) allowed: Option<Vec<Glob>>,
    pub(super) denied: Vec<Glob>,
}

impl Rules {
    pub(crate) fn new(ToolPolicy { allow_tools, deny_tools, .. }: &ToolPolicy) -> Result<Self, String> {
        allow_tools.iter().flatten().chain(deny_tools).try_for_each(|glob| mcp_bridge_common::check_tool_glob(glob))?;
        let globs = |texts: &[String], new: fn(&str) -> Glob| texts.iter().map(|text| new(text)).collect();
        let allowed = allow_tools.as_deref().map(|texts| globs(texts, Glob::allowing));
        Ok(Self { allowed, denied: globs(deny_tools, Glob::denying) })
    }

    pub(super) fn check(&self, name: &str) -> Result<(), Fault> {
        let any_matches = |globs: &[Glob]| globs.iter().any(|glob| glob.matches(name));
        let reason = if glob::is_unclear(name) {
            "has a name that the tool policy cannot read with certainty: too long, padded, or with control characters"
        } else if any_matches(&self.denied) {
            "is denied (--deny-tool)"
        } else if self.allowed.as_ref().is_some_and(|globs| !any_matches(globs)) {
            "is not allowed (--allow-tool)"
        } else {
            return Ok(());
        };
        Err(refusal(name, reason))
    }
}

/// With the code that the specification gives a call to an unknown tool.
pub(super) fn refusal(name: &str, reason: &str) -> Fault {
    Fault::new(code::INVALID_PARAMS, format!("the tool {} {reason}", excerpt(name.as_bytes())))
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    proptest! {
        #[test]
        fn a_glob_matches_what_its_regex_does(glob in "[abé*?]{0,7}", name in "[abé*]{0,8}") {
            let regex = regex_lite::Regex::new(&format!("^{}$", glob.replace('?', ".").replace('*', ".*"))).unwrap();
            prop_assert_eq!(super::Glob::allowing(&glob).matches(&name), regex.is_match(&name));
        }
    }
}
