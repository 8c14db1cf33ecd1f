//! Reading `/proc`: which processes make up a bridge, and their fields.

use std::fs;

use anyhow::{Context, Result};

/// A bridge's process and its descendants.
pub struct ProcessTree {
    /// The root comes first.
    pub bridge: Vec<u32>,
    pub echo_servers: Vec<u32>,
}

impl ProcessTree {
    pub fn of(root: u32) -> Result<Self> {
        let parents: Vec<(u32, u64)> = numbered("/proc")?
            .into_iter()
            .filter_map(|pid| Some((pid, field(&format!("/proc/{pid}/status"), "PPid:").ok()?)))
            .collect();
        let echo_program = std::env::current_exe()?;
        let mut tree = Self { bridge: vec![root], echo_servers: Vec::new() };
        let mut visited = 0;
        while let Some(&member) = tree.bridge.get(visited) {
            for &(child, _) in parents.iter().filter(|&&(_, parent)| parent == u64::from(member)) {
                match fs::read_link(format!("/proc/{child}/exe")) {
                    Ok(program) if program == echo_program => tree.echo_servers.push(child),
                    Ok(_) => tree.bridge.push(child),
                    // It has ended.
                    Err(_) => {}
                }
            }
            visited += 1;
        }
        Ok(tree)
    }
}

pub fn threads(pid: u32) -> Result<Vec<u32>> {
    numbered(&format!("/proc/{pid}/task"))
}

/// The number that follows `name` on the first line that begins with it.
pub fn field(path: &str, name: &str) -> Result<u64> {
    let text = fs::read_to_string(path).with_context(|| format!("cannot read {path}"))?;
    let value = text.lines().find_map(|line| line.strip_prefix(name)?.split_whitespace().next());
    Ok(value.with_context(|| format!("no {name} in {path}"))?.parse()?)
}

fn numbered(folder: &str) -> Result<Vec<u32>> {
    let entries = fs::read_dir(folder).with_context(|| format!("cannot list {folder}"))?;
    Ok(entries.filter_map(|entry| entry.ok()?.file_name().to_str()?.parse().ok()).collect())
}
