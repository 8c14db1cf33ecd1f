//! What processes ask of the processor: its time, and context switches.

use std::collections::HashMap;
use std::time::Duration;

use anyhow::{Context, Result};
use nix::time::clock_getcpuclockid;
use nix::unistd::Pid;

use crate::procfs::{ProcessTree, field, threads};

/// User and system time, in seconds.
#[derive(Clone, Copy)]
pub struct CpuTime {
    pub bridge: f64,
    /// The part of `bridge` that its first thread used.
    pub main_thread: f64,
    pub load_generator: f64,
    pub echo_server: f64,
}

/// One reading of the clocks of everything that takes part in a call.
pub struct CpuClocks {
    bridge: f64,
    main_thread: f64,
    load_generator: f64,
    /// A rival may start a server for each call, and so one may end at any time.
    echo_servers: Vec<Option<f64>>,
}

/// How often each thread has left the processor, by its id.
pub struct ContextSwitches(HashMap<u32, u64>);

impl CpuClocks {
    pub fn read(tree: &ProcessTree) -> Result<Self> {
        let root = tree.bridge[0];
        Ok(Self {
            bridge: tree.bridge.iter().map(|&pid| seconds(pid)).sum::<Result<f64>>()?,
            main_thread: field(&format!("/proc/{root}/task/{root}/schedstat"), "")? as f64 / 1e9,
            load_generator: seconds(std::process::id())?,
            echo_servers: tree.echo_servers.iter().map(|&pid| seconds(pid).ok()).collect(),
        })
    }

    /// The time since an `earlier` reading of the same tree, divided by `count`.
    pub fn since(&self, earlier: &Self, count: f64) -> CpuTime {
        let servers = self.echo_servers.iter().zip(&earlier.echo_servers);
        let echo_server = servers.filter_map(|(&now, &then)| Some(now? - then?)).reduce(|sum, one| sum + one);
        CpuTime {
            bridge: (self.bridge - earlier.bridge) / count,
            main_thread: (self.main_thread - earlier.main_thread) / count,
            load_generator: (self.load_generator - earlier.load_generator) / count,
            echo_server: echo_server.unwrap_or(0.0) / count,
        }
    }
}

impl ContextSwitches {
    pub fn so_far(pids: &[u32]) -> Result<Self> {
        let mut counts = HashMap::new();
        for &pid in pids {
            for thread in threads(pid)? {
                let count = |name| field(&format!("/proc/{pid}/task/{thread}/status"), name);
                // A thread may end between the listing and the reading.
                if let (Ok(slept), Ok(preempted)) =
                    (count("voluntary_ctxt_switches:"), count("nonvoluntary_ctxt_switches:"))
                {
                    counts.insert(thread, slept + preempted);
                }
            }
            counts.get(&pid).with_context(|| format!("process {pid} has no count of context switches"))?;
        }
        Ok(Self(counts))
    }

    /// A thread that has ended took its count along, but it woke at least once to end.
    pub fn since(&self, earlier: &Self) -> u64 {
        let ended = earlier.0.keys().filter(|thread| !self.0.contains_key(thread)).count();
        let counts = self.0.iter().map(|(thread, count)| count - earlier.0.get(thread).unwrap_or(&0));
        counts.sum::<u64>() + ended as u64
    }
}

/// A process's CPU clock counts nanoseconds, and keeps the time of threads that have ended.
fn seconds(pid: u32) -> Result<f64> {
    let time = clock_getcpuclockid(Pid::from_raw(pid.cast_signed())).and_then(|clock| clock.now());
    Ok(Duration::from(time.with_context(|| format!("cannot read the CPU clock of process {pid}"))?).as_secs_f64())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn threads_that_come_or_go_do_not_hide_context_switches() {
        let earlier = ContextSwitches(HashMap::from([(1, 100), (2, 500)]));
        let later = ContextSwitches(HashMap::from([(1, 110), (3, 4)]));
        assert_eq!(later.since(&earlier), 10 + 1 + 4);
    }
}
