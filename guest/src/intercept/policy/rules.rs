//! Which tools may be seen and called, by name.

use mcp_bridge_common::config::ToolPolicy;

use crate::wire::{Fault, code, excerpt, fold};

/// Eight times what the specification recommends. It bounds the work of matching.
pub(super) const MAX_NAME: usize = 1024;

pub(crate) struct Rules {
    /// With none, all that is not denied is allowed.
    pub(super) allowed: Option<Vec<Glob>>,
    pub(super) denied: Vec<Glob>,
}

#[derive(Clone)]
pub(super) struct Glob {
    pub(super) text: String,
    /// A denial does, since a server may too. What is allowed does not, since a server may not.
    ignores_case: bool,
    letters: Vec<char>,
}

impl Glob {
    fn new(text: String, ignores_case: bool) -> Self {
        Self { letters: letters(&text, ignores_case), text, ignores_case }
    }

    pub(super) fn matches(&self, name: &str) -> bool {
        matches(&self.letters, &letters(name, self.ignores_case))
    }
}

impl Rules {
    pub(crate) fn new(ToolPolicy { allow_tools, deny_tools, .. }: &ToolPolicy) -> Result<Self, String> {
        allow_tools.iter().flatten().chain(deny_tools).try_for_each(|glob| mcp_bridge_common::check_tool_glob(glob))?;
        let globs =
            |texts: &[String], ignores_case| texts.iter().map(|text| Glob::new(text.clone(), ignores_case)).collect();
        Ok(Self { allowed: allow_tools.as_deref().map(|texts| globs(texts, false)), denied: globs(deny_tools, true) })
    }

    pub(super) fn check(&self, name: &str) -> Result<(), Fault> {
        let any_matches = |globs: &[Glob]| globs.iter().any(|glob| glob.matches(name));
        // A server may trim a name, end it at a NUL, or drop half of a surrogate pair.
        let is_unclear = |letter: char| letter.is_control() || matches!(letter, '\u{feff}' | '\u{fffd}');
        let reason = if name.len() > MAX_NAME || name.trim() != name || name.contains(is_unclear) {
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

pub(super) fn folded(text: &str) -> Vec<char> {
    text.chars().map(fold).flat_map(char::to_lowercase).collect()
}

fn letters(text: &str, ignores_case: bool) -> Vec<char> {
    if ignores_case { folded(text) } else { text.chars().collect() }
}

fn matches(glob: &[char], name: &[char]) -> bool {
    let (mut in_glob, mut in_name) = (0, 0);
    // Only the latest star is ever given more of the name, so no glob takes exponential time.
    let mut after_star = None;
    while in_name < name.len() {
        match (glob.get(in_glob), after_star) {
            (Some('*'), _) => {
                in_glob += 1;
                after_star = Some((in_glob, in_name));
            }
            (Some(&letter), _) if letter == '?' || letter == name[in_name] => {
                (in_glob, in_name) = (in_glob + 1, in_name + 1)
            }
            (_, Some((resume, taken))) => {
                (in_glob, in_name) = (resume, taken + 1);
                after_star = Some((in_glob, in_name));
            }
            (_, None) => return false,
        }
    }
    glob[in_glob..].iter().all(|letter| *letter == '*')
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    proptest! {
        #[test]
        fn a_glob_matches_what_its_regex_does(glob in "[abé*?]{0,7}", name in "[abé*]{0,8}") {
            let regex = regex_lite::Regex::new(&format!("^{}$", glob.replace('?', ".").replace('*', ".*"))).unwrap();
            let [glob, letters] = [&glob, &name].map(|text| Vec::from_iter(text.chars()));
            prop_assert_eq!(super::matches(&glob, &letters), regex.is_match(&name));
        }
    }
}
