//! Which of a server's tools are on, as the globs of a tool policy.
//!
//! Where the globs cannot say exactly what an editor means, they leave a tool off.

use mcp_bridge_common::check_tool_glob;

use crate::config::document::{LineError, Node};

const ALLOWING_KEYS: [&str; 4] = ["allowTools", "includeTools", "enabled_tools", "enabledTools"];
const DENYING_KEYS: [&str; 4] = ["denyTools", "excludeTools", "disabled_tools", "disabledTools"];
pub(super) const KEYS: [&str; 9] = {
    let ([a, b, c, d], [e, f, g, h]) = (ALLOWING_KEYS, DENYING_KEYS);
    [a, b, c, d, e, f, g, h, "tools"]
};
/// Two lists are compared glob by glob.
const MAX_GLOBS: usize = 1024;

#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct ToolFilter {
    /// With none, all that is not denied is on.
    pub(crate) allowed: Option<Vec<String>>,
    pub(crate) denied: Vec<String>,
}

impl ToolFilter {
    pub(super) fn of_entry(entry: &Node) -> Result<Self, LineError> {
        let globs = |list: &Node| {
            let globs = Vec::from_iter(list.names()?.into_iter().filter(|name| !name.is_empty()));
            check(&globs).map(|()| globs).map_err(|cause| list.error(cause))
        };
        let mut filter = Self::default();
        for key in ALLOWING_KEYS {
            filter = filter.and(&Self { allowed: entry.read(key, globs)?, denied: Vec::new() });
        }
        // Copilot's is a list of those that are on. Codex's is an object, and says which need approval.
        let listed = entry.get("tools")?.filter(|tools| !tools.is_object()).map(globs).transpose()?;
        filter = filter.and(&Self { allowed: listed, denied: Vec::new() });
        for key in DENYING_KEYS {
            filter.denied.extend(entry.read(key, globs)?.unwrap_or_default());
        }
        Ok(filter)
    }

    /// From globs over `SERVER`, `separator` and a tool's name, each on or off. A later one beats an earlier one.
    pub(super) fn of_rules(rules: &[(String, bool)], server: &str, separator: &str) -> Result<Self, String> {
        let mut filter = Self::default();
        for (glob, is_on) in rules {
            let globs = if glob == server { vec!["*"] } else { remainders(glob, &format!("{server}{separator}")) };
            for glob in globs.into_iter().filter(|glob| !glob.is_empty()) {
                match (is_all(glob), is_on) {
                    (true, _) => filter = Self { allowed: (!is_on).then(Vec::new), denied: Vec::new() },
                    (false, false) => filter.denied.push(glob.into()),
                    (false, true) => {
                        filter.denied.retain(|denied| !covers(glob, denied));
                        filter.allowed.iter_mut().for_each(|allowed| allowed.push(glob.into()));
                    }
                }
            }
        }
        filter.checked()
    }

    pub(super) fn checked(self) -> Result<Self, String> {
        self.allowed.iter().chain([&self.denied]).try_for_each(|globs| check(globs))?;
        Ok(self)
    }

    /// The tools that both leave on.
    pub(crate) fn and(&self, other: &Self) -> Self {
        let within = |inner: &[String], outer: &[String]| -> Vec<String> {
            inner.iter().filter(|glob| outer.iter().any(|outer| covers(outer, glob))).cloned().collect()
        };
        let mut allowed = match (&self.allowed, &other.allowed) {
            (Some(ours), Some(theirs)) => Some([within(ours, theirs), within(theirs, ours)].concat()),
            (ours, theirs) => ours.clone().or_else(|| theirs.clone()),
        };
        if let Some(globs) = &mut allowed {
            globs.sort();
            globs.dedup();
        }
        Self { allowed, denied: [&self.denied[..], &other.denied].concat() }
    }
}

fn check(globs: &[String]) -> Result<(), String> {
    if globs.len() > MAX_GLOBS {
        return Err(format!("more than {MAX_GLOBS} tools are named"));
    }
    globs.iter().try_for_each(|glob| check_tool_glob(glob))
}

fn is_all(glob: &str) -> bool {
    glob.chars().all(|letter| letter == '*')
}

/// Whether `outer` matches all that `inner` does.
fn covers(outer: &str, inner: &str) -> bool {
    remainders(outer, inner).into_iter().any(is_all)
}

/// The ends of `glob` that can be left once it has matched `start`. Only a `*` matches a `*` there.
fn remainders<'a>(glob: &'a str, start: &str) -> Vec<&'a str> {
    let mut ends = vec![glob];
    for letter in start.chars() {
        let mut next = Vec::new();
        for end in ends {
            let mut rest = end.trim_start_matches('*').chars();
            next.extend(end.starts_with('*').then_some(end));
            if rest.next().is_some_and(|own| own == letter || own == '?' && letter != '*') {
                next.push(rest.as_str());
            }
        }
        next.sort_by_key(|end| end.len());
        next.dedup();
        ends = next;
    }
    ends
}

#[cfg(test)]
mod tests {
    use super::*;

    fn filter(allowed: Option<&[&str]>, denied: &[&str]) -> ToolFilter {
        let owned = |globs: &[&str]| globs.iter().map(|glob| glob.to_string()).collect();
        ToolFilter { allowed: allowed.map(owned), denied: owned(denied) }
    }

    #[test]
    fn two_lists_allow_only_what_both_do() {
        let both =
            filter(Some(&["get_*", "echo", "a?"]), &["x"]).and(&filter(Some(&["get_a", "e*", "a*", "b"]), &["y"]));
        assert_eq!(both, filter(Some(&["a?", "echo", "get_a"]), &["x", "y"]));
        assert_eq!(filter(Some(&["a"]), &[]).and(&filter(Some(&["b"]), &[])), filter(Some(&[]), &[]));
    }

    #[test]
    fn rules_for_all_servers_become_those_of_one() {
        let of = |rules: &[(&str, bool)]| {
            let rules = Vec::from_iter(rules.iter().map(|(glob, is_on)| (glob.to_string(), *is_on)));
            ToolFilter::of_rules(&rules, "git", "_").unwrap()
        };
        assert_eq!(of(&[("bash", false), ("gitlab_*", false)]), filter(None, &[]));
        assert_eq!(of(&[("git", false)]), filter(Some(&[]), &[]));
        assert_eq!(of(&[("g*", false), ("git_log", true)]), filter(Some(&["log"]), &[]));
        assert_eq!(of(&[("*_push", false)]), filter(None, &["push", "*_push"]));
        assert_eq!(of(&[("git_push", false), ("*", true)]), filter(None, &[]));
    }
}
