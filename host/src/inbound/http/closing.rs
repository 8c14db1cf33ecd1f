//! How the listener stops without dropping a request that is on its way.
//!
//! A proxy cannot send a POST again once its connection has closed under it. So a connection ends with a reply that
//! says so, or after it has been idle for a while.

use std::sync::Arc;
use std::time::{Duration, Instant};

use tokio::sync::watch;

const TICK: Duration = Duration::from_millis(10);

/// The listener waits for every clone to be dropped.
#[derive(Clone)]
pub(super) struct Closing(watch::Receiver<Option<Duration>>);

/// Each open exchange of a connection holds a clone.
#[derive(Clone, Default)]
pub(super) struct Exchanges(Arc<()>);

impl Closing {
    /// The sender begins it, with the time for which an idle connection stays open.
    pub(super) fn new() -> (watch::Sender<Option<Duration>>, Self) {
        let (sender, receiver) = watch::channel(None);
        (sender, Self(receiver))
    }

    pub(super) fn has_begun(&self) -> bool {
        self.0.borrow().is_some()
    }

    pub(super) async fn begun(mut self) -> Duration {
        self.0.wait_for(Option::is_some).await.ok().and_then(|linger| *linger).unwrap_or_default()
    }

    /// Returns when the connection may be closed.
    pub(super) async fn outlast(&self, exchanges: &Exchanges) {
        let (linger, mut idle_since) = (self.clone().begun().await, Instant::now());
        while idle_since.elapsed() < linger {
            tokio::time::sleep(TICK).await;
            if Arc::strong_count(&exchanges.0) > 1 {
                idle_since = Instant::now();
            }
        }
    }
}
