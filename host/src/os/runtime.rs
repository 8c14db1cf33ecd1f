//! Starts tokio runtimes, and makes room for their descriptors.

use anyhow::Result;
use tokio::runtime::Builder;

/// Runs `work` on this thread, with a runtime of its own.
pub(crate) fn block_on<T>(work: impl Future<Output = T>) -> Result<T> {
    block_with(Builder::new_current_thread(), work)
}

pub(crate) fn block_with<T>(mut builder: Builder, work: impl Future<Output = T>) -> Result<T> {
    let tasks = builder.enable_all().build()?;
    let outcome = tasks.block_on(work);
    // A read of a terminal or a name look-up may never return.
    tasks.shutdown_background();
    Ok(outcome)
}

/// For a runtime of `count` threads, or of one for each processor.
pub(crate) fn workers(count: Option<usize>) -> Builder {
    let mut builder = Builder::new_multi_thread();
    builder.thread_name("worker");
    if let Some(count) = count {
        builder.worker_threads(count);
    }
    builder
}

/// The usual soft limit, 1,024, is less than the calls that may be in flight.
pub(crate) fn raise_descriptor_limit() {
    #[cfg(unix)]
    {
        use rustix::process::{Resource, getrlimit, setrlimit};

        let mut limit = getrlimit(Resource::Nofile);
        // macOS refuses more than 10,240 where the hard limit says "unlimited".
        limit.current = limit.current.map(|current| current.max(limit.maximum.unwrap_or(10_240).min(65_536)));
        _ = setrlimit(Resource::Nofile, limit);
    }
}
