//! The memory of a bridge: its process and every descendant but the echo server, from `/proc`.

use anyhow::{Context, Result};

use crate::procfs::{ProcessTree, field};

/// The largest process counts in full (RSS), and each other by its proportional share (PSS).
/// So a library counts whoever else maps it, and a watchdog does not count the binary twice over.
pub fn resident_bytes(root: u32) -> Result<f64> {
    let mut sizes = Vec::new();
    for pid in ProcessTree::of(root)?.bridge {
        sizes.push((bytes(pid, "smaps_rollup", "Rss:")?, bytes(pid, "smaps_rollup", "Pss:")?));
    }
    sizes.sort_unstable();
    let (largest, _) = sizes.pop().context("no process")?;
    Ok((largest + sizes.iter().map(|(_, share)| share).sum::<u64>()) as f64)
}

/// The sum of the processes' high-water marks, which the kernel keeps for RSS alone.
pub fn peak_bytes(root: u32) -> Result<f64> {
    let peaks = ProcessTree::of(root)?.bridge.into_iter().map(|pid| bytes(pid, "status", "VmHWM:"));
    Ok(peaks.sum::<Result<u64>>()? as f64)
}

fn bytes(pid: u32, file: &str, name: &str) -> Result<u64> {
    Ok(field(&format!("/proc/{pid}/{file}"), name)? * 1024)
}
