//! A core's channel of reports, and the orders that go back on it.

use std::sync::Arc;

use serde_json::json;

use super::status::Status;
use crate::access::Callers;
use crate::channel::EventSender;
use crate::telemetry::activity::{self, Reporter};
use crate::wasm::machine::{Channel, Chunk, Event};

pub(crate) struct Reporting {
    reporter: Arc<Reporter>,
    pub(super) channel: Option<Channel>,
}

impl Reporting {
    /// A merger has no `server`.
    pub(super) fn new(server: Option<String>, callers: Arc<Callers>) -> Self {
        Self {
            reporter: Reporter { server, name_of_caller: Box::new(move |id| callers.name_of(id)) }.into(),
            channel: None,
        }
    }

    pub(super) fn take(&self, lines: &[u8]) {
        activity::get().into_iter().for_each(|activity| activity.take_later(&self.reporter, lines));
    }
}

/// The first order is queued at once, so that no call overtakes it.
pub(super) fn send_orders(to_core: EventSender, status: Arc<Status>) {
    let mut outage = activity::outage();
    let order = move |to_core: &EventSender, refuse: Option<String>, restart: bool| {
        let bytes = format!("{}\n", json!({ "refuse": refuse, "restart": restart })).into();
        to_core.send(Event::Data(Chunk { channel: to_core.channel(), bytes }));
    };
    order(&to_core, outage.as_mut().and_then(|outage| outage.borrow_and_update().clone()), false);
    tokio::spawn(async move {
        loop {
            let restart = tokio::select! {
                Some(Ok(())) = async { Some(outage.as_mut()?.changed().await) } => false,
                () = status.restart.notified() => true,
                () = to_core.closed() => return,
            };
            order(&to_core, outage.as_mut().and_then(|outage| outage.borrow_and_update().clone()), restart);
        }
    });
}
