//! The load generator: a closed loop on one thread, which checks every answer.

mod call;
mod exchange;
mod get_stream;
mod http;
mod stdio;
mod template;

use std::time::{Duration, Instant};

use anyhow::{Context, Result};

use crate::sampling::median;
pub use call::Call;
pub use get_stream::GetStream;
pub use http::{Address, HttpClient};
pub use stdio::StdioClient;

/// No step of any suite comes near this unless a contender hangs.
const HANG: Duration = Duration::from_secs(60);

pub enum Client {
    Http(HttpClient),
    Stdio(StdioClient),
}

#[derive(Clone, Copy)]
pub enum Until {
    Calls(usize),
    /// Calls start for this long; those in flight are then awaited.
    Elapsed(Duration),
}

/// The calls of one run, as they are started and answered.
struct Tally {
    until: Until,
    began: Instant,
    started: usize,
    seconds: Vec<f64>,
}

pub struct Run {
    seconds: Vec<f64>,
    elapsed: Duration,
}

impl Client {
    /// The opening that the client's era calls for.
    pub async fn greet(&mut self) -> Result<()> {
        match self {
            Self::Http(client) => client.greet(1).await,
            Self::Stdio(client) => unless_hung(HANG, client.greet()).await,
        }
    }

    pub async fn run(&mut self, call: &Call, in_flight: usize, until: Until) -> Result<Run> {
        let limit = match until {
            Until::Calls(_) => HANG,
            Until::Elapsed(time) => time + HANG,
        };
        match self {
            Self::Http(client) => unless_hung(limit, client.run(call, in_flight, until)).await,
            Self::Stdio(client) => unless_hung(limit, client.run(call, in_flight, until)).await,
        }
    }
}

impl Tally {
    fn new(until: Until) -> Self {
        Self { until, began: Instant::now(), started: 0, seconds: Vec::new() }
    }

    /// Counts another call as started, unless the run is over. A run has at least one.
    fn start_call(&mut self) -> bool {
        let more = match self.until {
            Until::Calls(calls) => self.started < calls,
            Until::Elapsed(time) => self.started == 0 || self.began.elapsed() < time,
        };
        self.started += usize::from(more);
        more
    }

    fn record(&mut self, sent: Instant, answered: Instant) {
        self.seconds.push((answered - sent).as_secs_f64());
    }

    fn finish(&mut self) -> Run {
        Run { elapsed: self.began.elapsed(), seconds: std::mem::take(&mut self.seconds) }
    }
}

impl Run {
    pub fn median_seconds(self) -> f64 {
        median(self.seconds)
    }

    pub fn slowest_seconds(&self) -> f64 {
        self.seconds.iter().copied().fold(0.0, f64::max)
    }

    pub fn calls(&self) -> f64 {
        self.seconds.len() as f64
    }

    pub fn calls_a_second(&self) -> f64 {
        self.calls() / self.elapsed.as_secs_f64()
    }
}

async fn unless_hung<T>(limit: Duration, work: impl Future<Output = Result<T>>) -> Result<T> {
    let outcome = tokio::time::timeout(limit, work).await;
    outcome.with_context(|| format!("no answer within {limit:?}"))?
}
