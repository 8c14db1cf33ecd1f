//! The one loop: gather events, step the core, perform its actions, sleep until more happens.

use std::collections::{HashMap, VecDeque};
use std::pin::pin;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use anyhow::Result;
use mcp_bridge_common::config::LogLevel;
use mcp_bridge_gate::Answer;
use tokio::sync::mpsc::UnboundedReceiver;
use tokio::time::{Instant, sleep_until};

use super::briefing::Briefing;
use super::limits::{ActionLimits, CORE_FAILED};
use super::reporting::{self, Reporting};
use super::status::Status;
use crate::channel::{ChannelHandle, DriverInput, Inbox};
use crate::config::grant_numbers::{BACK_END, CALLERS, REPORTS, STATUS};
use crate::grants::Grants;
use crate::telemetry::log;
use crate::telemetry::observers::Observers;
use crate::wasm::machine::{self, Action, Channel, Event, FailureKind, Reply};
use crate::wasm::{CoreInstance, TickGuard};

/// Bounds how long one step keeps the others waiting.
const MAX_BATCH: usize = 256;
/// A step's events are copied into the core all at once, before it can refuse any.
const BYTES_PER_STEP: usize = 512 * 1024;
/// After this many actions, or a step this long, the other tasks get a turn.
const ACTIONS_PER_YIELD: usize = 1024;
const LONG_STEP: Duration = Duration::from_millis(20);
/// A deadline that has passed must not make the loop spin, and waking early does no harm.
const SHORTEST_SLEEP: Duration = Duration::from_micros(100);
const LONGEST_SLEEP: Duration = Duration::from_secs(24 * 3600);

pub(crate) struct Driver {
    pub(crate) inbox: Inbox,
    pub(crate) inputs: UnboundedReceiver<DriverInput>,
    pub(crate) channels: HashMap<Channel, ChannelHandle, foldhash::fast::RandomState>,
    pub(crate) grants: Grants,
    pub(crate) observers: Observers,
    pub(crate) status: Arc<Status>,
    pub(crate) status_channel: Option<Channel>,
    pub(super) reporting: Reporting,
    pub(super) briefing: Briefing,
    pub(crate) action_limits: ActionLimits,
}

impl Driver {
    /// Returns the core's exit code, or why it stopped. Either way every channel is closed.
    pub(crate) async fn drive(&mut self, instance: CoreInstance) -> Result<i32> {
        self.status.reset();
        let outcome = self.run(instance).await;
        if let Err(trap) = &outcome {
            self.status.fail(format!("{trap:#}"));
            self.abort_streams();
        }
        self.channels.clear();
        (self.status_channel, self.reporting.channel) = (None, None);
        self.briefing.set_channel(None);
        // The next instance uses the same numbers, and must not hear this one's channels.
        while self.inputs.try_recv().is_ok() {}
        self.action_limits.redactor.clear();
        outcome
    }

    /// Refuses the requests that come from now on.
    pub(crate) fn close_inbox(&mut self) {
        self.inputs.close();
        while self.inputs.try_recv().is_ok() {}
    }

    /// A stream that merely ended would pass for a complete one.
    fn abort_streams(&mut self) {
        let error = Answer::refusal(CORE_FAILED.0, CORE_FAILED.1, Vec::new()).body;
        for (_, handle) in self.channels.drain().filter(|(channel, _)| *channel != 0 && channel.is_multiple_of(2)) {
            if handle.is_event_stream {
                handle.write(format!("event: message\ndata: {error}\n\n").into_bytes());
            }
            handle.abort();
        }
    }

    async fn run(&mut self, mut instance: CoreInstance) -> Result<i32> {
        let (started, epoch_offset) = (Instant::now(), SystemTime::UNIX_EPOCH.elapsed()?);
        let (mut inputs, mut waiting, mut events) = (Vec::new(), VecDeque::new(), Vec::new());
        let (mut timer, mut timer_is_for) = (pin!(sleep_until(started)), None);
        loop {
            let began = started.elapsed();
            let ticks = TickGuard::new();
            let outcome = instance.step((epoch_offset + began).as_micros() as u64, &events)?;
            drop(ticks);
            events.clear();
            // Each action may cause an event, and those must not pile up from step to step.
            let batch = MAX_BATCH + outcome.actions.len();
            for (action, count) in outcome.actions.into_iter().zip(1usize..) {
                if let Some(code) = self.perform(action) {
                    return Ok(code);
                }
                if count.is_multiple_of(ACTIONS_PER_YIELD) {
                    tokio::task::yield_now().await;
                }
            }
            let now = started.elapsed();
            if now - began > LONG_STEP {
                tokio::task::yield_now().await;
            }
            // The deadline moves with nearly every call. Waking early is cheaper than moving the timer each time.
            if let Some(deadline) = outcome.deadline.filter(|deadline| timer_is_for.is_none_or(|set| *deadline < set)) {
                let wait = Duration::from_micros(deadline).saturating_sub(epoch_offset + now);
                timer.as_mut().reset(started + now + wait.clamp(SHORTEST_SLEEP, LONGEST_SLEEP));
                timer_is_for = Some(deadline);
            }
            if waiting.is_empty() {
                tokio::select! {
                    biased;
                    _ = self.inputs.recv_many(&mut inputs, batch) => {}
                    () = &mut timer, if timer_is_for.is_some() => timer_is_for = None,
                    () = self.briefing.changed(), if self.briefing.is_wanted() => {}
                }
                waiting.extend(inputs.drain(..));
            }
            events.extend(self.briefing.news());
            let mut bytes = 0;
            while let Some(input) = waiting.pop_front_if(|_| bytes < BYTES_PER_STEP) {
                self.admit(input, |driver, event| {
                    bytes += size(&event);
                    driver.action_limits.redactor.redact(event, &mut events);
                });
            }
        }
    }

    fn admit(&mut self, input: DriverInput, mut pass_on: impl FnMut(&mut Self, Event)) {
        match input {
            DriverInput::Request { request, handle, arrived, is_whole } => {
                let channel = request.channel;
                handle.note_admitted();
                self.channels.insert(channel, handle);
                if let Some(introduction) = self.briefing.introduce(request.caller) {
                    pass_on(self, introduction);
                }
                pass_on(self, Event::Request(request));
                if !arrived.is_empty() {
                    pass_on(self, Event::Data(machine::Chunk { channel, bytes: arrived }));
                }
                if is_whole {
                    pass_on(self, Event::End(channel));
                }
            }
            DriverInput::Event(event) if self.is_awaited(&event) => pass_on(self, event),
            DriverInput::Event(_) => {}
            DriverInput::Barrier(barrier) => _ = barrier.send(()),
        }
    }

    /// Keeps the contract's promise that nothing follows a channel's last event.
    fn is_awaited(&mut self, event: &Event) -> bool {
        match event {
            Event::Failed(machine::Failure { channel, .. }) | Event::Exited(machine::Termination { channel, .. }) => {
                self.channels.remove(channel).is_some()
            }
            Event::Response(machine::Response { channel, .. })
            | Event::Data(machine::Chunk { channel, .. })
            | Event::Diagnostics(machine::Chunk { channel, .. })
            | Event::End(channel)
            | Event::Held(channel)
            | Event::Released(channel)
            | Event::Congested(channel)
            | Event::Drained(channel) => self.channels.contains_key(channel),
            Event::Request(_) | Event::Shutdown => true,
        }
    }

    fn perform(&mut self, action: Action) -> Option<i32> {
        match action {
            Action::Open(opening) if opening.grant == STATUS => self.status_channel = Some(opening.channel),
            Action::Open(opening) if opening.grant == CALLERS => self.briefing.set_channel(Some(opening.channel)),
            Action::Open(opening) if opening.grant == REPORTS => self.open(opening.channel, false, |driver, handle| {
                driver.reporting.channel = Some(opening.channel);
                reporting::send_orders(handle.to_core(), driver.status.clone());
                Ok(())
            }),
            Action::Write(chunk) if self.reporting.channel == Some(chunk.channel) => self.reporting.take(&chunk.bytes),
            Action::Write(chunk) if self.status_channel == Some(chunk.channel) => {
                self.status.read_reports(&chunk.bytes)
            }
            Action::Open(opening) => self.open(opening.channel, opening.grant == BACK_END, |driver, handle| {
                driver.grants.open(opening.grant, handle)
            }),
            Action::Fetch(fetch) => self.open(fetch.channel, false, |driver, handle| {
                let texts = fetch.headers.iter().flat_map(|(name, value)| [name, value]).chain(&fetch.target);
                handle.count_held(texts.map(String::len).sum::<usize>() + fetch.body.as_ref().map_or(0, Vec::len));
                driver.check_held(usize::MAX)?;
                driver.grants.fetch(fetch, handle)
            }),
            Action::Reply(reply) => self.reply(reply),
            Action::Write(chunk) => self.write(chunk.channel, chunk.bytes),
            Action::Finish(channel) if channel != 0 && channel.is_multiple_of(2) => _ = self.channels.remove(&channel),
            Action::Finish(channel) => self.channels.get_mut(&channel)?.finish(),
            Action::Close(channel) => {
                self.channels.remove(&channel);
                self.action_limits.redactor.forget(channel);
            }
            Action::Pause(channel) => self.channels.get(&channel)?.set_paused(true),
            Action::Resume(channel) => self.channels.get(&channel)?.set_paused(false),
            Action::Log(line) => log::emit(log_level(line.level), &line.text),
            Action::Trace(trace) => self.observers.observe(&trace),
            Action::Health(is_healthy) => self.status.set_healthy(is_healthy),
            Action::Exit(code) => return Some(code),
        }
        None
    }

    fn open(
        &mut self,
        channel: Channel,
        is_process: bool,
        start: impl FnOnce(&mut Self, &mut ChannelHandle) -> Result<(), String>,
    ) {
        if channel.is_multiple_of(2) || channel == 1 || self.channels.contains_key(&channel) {
            return self.action_limits.log_refusal("it opened a channel that is in use, or is the host's to open");
        }
        let (mut handle, to_core) = self.inbox.open(channel);
        if let Err(reason) = self.action_limits.acquire_permit(&handle, is_process) {
            self.action_limits.log_refusal(reason);
            to_core.fail(FailureKind::Unsent, reason);
        } else if let Err(reason) = start(self, &mut handle) {
            to_core.fail(FailureKind::Refused, reason);
        }
        self.channels.insert(channel, handle);
    }

    fn reply(&mut self, reply: Reply) {
        let (channel, is_whole) = (reply.channel, reply.body.is_some());
        let Some(handle) = self.channels.get_mut(&channel) else { return };
        let Some(client) = handle.reply.take() else {
            return self.action_limits.log_refusal("it replied where no reply is awaited");
        };
        if let Err(reason) = self.action_limits.check_reply(&reply) {
            handle.to_core().fail(FailureKind::Refused, &reason);
            return self.action_limits.log_refusal(&reason);
        }
        handle.is_event_stream = !is_whole && reply.headers.iter().any(|(_, value)| value == "text/event-stream");
        _ = client.send((reply, (!is_whole).then(|| handle.output())));
        if is_whole {
            self.channels.remove(&channel);
        }
    }

    fn write(&mut self, channel: Channel, bytes: Vec<u8>) {
        let Some(unsent) = self.channels.get(&channel).map(|handle| handle.write(bytes)) else { return };
        let outcome = if unsent > self.action_limits.max_unsent {
            let reason = "the peer does not read what it is sent (--max-message)";
            self.action_limits.log_refusal(reason);
            Err(reason.into())
        } else {
            self.check_held(unsent)
        };
        if let Err(reason) = outcome
            && let Some(handle) = self.channels.get_mut(&channel)
        {
            handle.finish();
            handle.to_core().fail(FailureKind::Broken, reason);
        }
    }

    /// A peer that keeps up, with no `unsent` bytes, is the last to pay for those that do not.
    fn check_held(&mut self, unsent: usize) -> Result<(), String> {
        if self.inbox.held() <= self.action_limits.max_held.saturating_mul(if unsent == 0 { 2 } else { 1 }) {
            return Ok(());
        }
        let reason = "too many bytes wait for peers that do not read them (--max-memory)";
        self.action_limits.log_refusal(reason);
        Err(reason.into())
    }
}

fn size(event: &Event) -> usize {
    let of_headers =
        |headers: &machine::Headers| headers.iter().map(|(name, value)| name.len() + value.len()).sum::<usize>();
    match event {
        Event::Data(chunk) | Event::Diagnostics(chunk) => chunk.bytes.len(),
        Event::Request(request) => request.target.len() + of_headers(&request.headers),
        Event::Response(response) => of_headers(&response.headers),
        _ => 0,
    }
}

fn log_level(level: machine::Level) -> LogLevel {
    match level {
        machine::Level::Error => LogLevel::Error,
        machine::Level::Warn => LogLevel::Warn,
        machine::Level::Info => LogLevel::Info,
        machine::Level::Debug => LogLevel::Debug,
    }
}
