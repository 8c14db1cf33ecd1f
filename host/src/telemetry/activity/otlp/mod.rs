//! Exports spans and metrics over OTLP/HTTP, on a thread of its own. A call only ever adds to a bounded queue.

mod conventions;

use std::sync::mpsc::{Receiver, sync_channel};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use anyhow::{Result, ensure};
use conventions::{Conventions, EndedSpan};
use futures_util::future::OptionFuture;
use reqwest::Client;
use reqwest::header::CONTENT_TYPE;
use tokio::sync::Notify;
use tokio_util::sync::CancellationToken;

use super::counters::Counters;
use super::report::Request;
use crate::config::observing::{Otlp, OtlpSignal};
use crate::config::target::Target;
use crate::net::urls::bare;
use crate::os::runtime::block_on;
use crate::telemetry::log;

const BATCH: usize = 2048;
const MAX_QUEUED: usize = 16 * BATCH;
const ATTEMPTS: u32 = 3;
const LAST_WAIT: Duration = Duration::from_secs(3);

pub(super) struct Exporter {
    queue: Arc<Queue>,
    /// Its sender is dropped when the thread has sent all.
    done: Mutex<Receiver<()>>,
}

#[derive(Default)]
struct Queue {
    spans: Mutex<Vec<EndedSpan>>,
    has_batch: Notify,
    stopping: CancellationToken,
}

impl Exporter {
    pub(super) fn start(otlp: Otlp, is_stdio: bool, counters: fn() -> Option<Counters>) -> Result<Self> {
        let (queue, (working, done)) = (Arc::<Queue>::default(), sync_channel::<()>(0));
        let (own, conventions) = (queue.clone(), Conventions::new(&otlp.resource, is_stdio));
        std::thread::Builder::new().spawn(move || {
            let _working = working;
            let spans = OptionFuture::from(otlp.traces.as_ref().map(|to| own.send_spans(to, &conventions)));
            let metrics =
                OptionFuture::from(otlp.metrics.as_ref().map(|to| own.send_metrics(to, &conventions, counters)));
            _ = block_on(async { tokio::join!(spans, metrics) });
        })?;
        Ok(Self { queue, done: done.into() })
    }

    pub(super) fn add_span(&self, request: &Request, server: Option<&str>, caller: Option<&str>, is_listed: bool) {
        let Some(span) = EndedSpan::new(request, server, caller, is_listed) else { return };
        let mut spans = self.queue.spans();
        if spans.len() >= MAX_QUEUED {
            return log::warn_throttled("spans", || "dropped a span: the collector does not keep up".into());
        }
        spans.push(span);
        if spans.len() == BATCH {
            self.queue.has_batch.notify_one();
        }
    }

    pub(super) fn flush(&self) {
        self.queue.stopping.cancel();
        _ = self.done.lock().unwrap_or_else(PoisonError::into_inner).recv_timeout(LAST_WAIT);
    }
}

impl Queue {
    async fn send_spans(&self, signal: &OtlpSignal, conventions: &Conventions) {
        let (mut client, mut is_last) = (None, false);
        while !is_last {
            _ = tokio::time::timeout(signal.interval, self.stopping.run_until_cancelled(self.has_batch.notified()))
                .await;
            is_last = self.stopping.is_cancelled();
            let spans = std::mem::take(&mut *self.spans());
            for batch in spans.chunks(BATCH) {
                self.send(signal, &mut client, &conventions.traces(batch)).await;
            }
        }
    }

    async fn send_metrics(&self, signal: &OtlpSignal, conventions: &Conventions, counters: fn() -> Option<Counters>) {
        let (mut client, mut is_last) = (None, false);
        while !is_last {
            is_last = tokio::time::timeout(signal.interval, self.stopping.cancelled()).await.is_ok();
            if let Some(counters) = counters().filter(|counters| counters.all().next().is_some()) {
                self.send(signal, &mut client, &conventions.metrics(&counters)).await;
            }
        }
    }

    async fn send(
        &self,
        signal: &OtlpSignal,
        client: &mut Option<Client>,
        request: &(impl prost::Message + serde::Serialize),
    ) {
        let body = bytes::Bytes::from(if signal.is_json {
            serde_json::to_vec(request).unwrap_or_default()
        } else {
            request.encode_to_vec()
        });
        for attempt in 1..=ATTEMPTS {
            let Err(error) = post(signal, client, body.clone()).await else { return };
            let is_final = error.downcast_ref::<Rejected>().is_some();
            if is_final || attempt == ATTEMPTS || self.stopping.is_cancelled() {
                return log::warn_throttled("otlp", || {
                    format!("cannot export to {}: {}", bare(&signal.url), error.root_cause())
                });
            }
            _ = tokio::time::timeout(Duration::from_secs(attempt.into()), self.stopping.cancelled()).await;
        }
    }

    fn spans(&self) -> MutexGuard<'_, Vec<EndedSpan>> {
        self.spans.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// With a status on which OTLP forbids another try.
#[derive(Debug, thiserror::Error)]
#[error("it answered {0}")]
struct Rejected(u16);

async fn post(signal: &OtlpSignal, client: &mut Option<Client>, body: bytes::Bytes) -> Result<()> {
    let client = match client {
        Some(client) => client,
        None => {
            let target = Target { ca_files: Vec::from_iter(signal.ca_file.clone()), ..Target::new(signal.url.clone()) };
            client.insert(target.client(&signal.url)?.timeout(signal.timeout).build()?)
        }
    };
    let kind = if signal.is_json { "application/json" } else { "application/x-protobuf" };
    let request = client.post(signal.url.clone()).headers(signal.headers.clone()).header(CONTENT_TYPE, kind).body(body);
    let status = request.send().await?.status().as_u16();
    ensure!(!matches!(status, 429 | 502..=504), "it answered {status}");
    if (200..300).contains(&status) { Ok(()) } else { Err(Rejected(status).into()) }
}
