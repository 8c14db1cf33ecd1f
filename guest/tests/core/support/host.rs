//! A host on a virtual clock. It holds the core to the contract in `wit/core.wit` at every step.

use std::collections::{BTreeMap, VecDeque};
use std::time::Duration;

use mcp_bridge_guest::Bridge;
pub(crate) use mcp_bridge_guest::machine::Channel;
use mcp_bridge_guest::machine::{
    Action, Chunk, Event, Failure, FailureKind, Fetch, Headers, Request, Response, Termination,
};
use serde_json::Value;

pub(crate) const STDIO: Channel = 0;
/// Sun, 09 Sep 2001 01:46:40 GMT
const START: Duration = Duration::from_secs(1_000_000_000);
/// More wake-ups than this in one wait are a livelock.
const MAX_WAKE_UPS: usize = 5000;
const BACK_END: u32 = 0;

pub(crate) struct Host {
    bridge: Bridge,
    /// Since the start.
    pub(crate) now: Duration,
    deadline: Option<Duration>,
    wires: BTreeMap<Channel, Wire>,
    last_request: Channel,
    /// The channels that the core has opened to the back end, and that the test has not taken yet.
    pub(crate) opened: VecDeque<Channel>,
    /// The other channels that it has open, each with its grant.
    granted: BTreeMap<Channel, u32>,
    /// Each paused channel, and how many of its reads will still arrive.
    paused: BTreeMap<Channel, usize>,
    /// What the peers of paused channels have done, and the core has not been told.
    waiting: VecDeque<Event>,
    /// How many reads are under way when a pause comes.
    pub(crate) late_reads: usize,
    /// How many reads have had to wait for a `resume`.
    pub(crate) delayed_reads: usize,
    pub(crate) is_healthy: bool,
    /// Who the gate says makes the next requests.
    pub(crate) caller: u64,
    pub(crate) log: Vec<String>,
    /// Of all the data that the core has been given.
    pub(crate) given_bytes: usize,
    /// The most that it has held at once, in any step.
    pub(crate) peak_bytes: i64,
    held_bytes: i64,
    pub(crate) exit_code: Option<i32>,
}

#[derive(Debug)]
pub(crate) enum Peer {
    Stdio,
    Client,
    Process,
    Remote(Fetch),
    /// A file, a plugin or the pins.
    Grant,
}

pub(crate) struct Wire {
    pub(crate) peer: Peer,
    /// The core's reply, on a client's channel.
    pub(crate) head: Option<(u16, Headers)>,
    /// What the core has written, and the test has not read.
    pub(crate) unread: Vec<u8>,
    pub(crate) is_finished: bool,
    pub(crate) is_closed: bool,
    /// Whether the core has been told that the peer is gone.
    pub(crate) is_gone: bool,
}

impl Host {
    pub(crate) fn new(config: &Value) -> Self {
        Self::seeded(config, 0)
    }

    pub(crate) fn seeded(config: &Value, seed: u8) -> Self {
        Self::around(Bridge::new(&config.to_string(), &[seed; 32]).unwrap())
    }

    pub(crate) fn around(bridge: Bridge) -> Self {
        let mut host = Self {
            bridge,
            now: Duration::ZERO,
            deadline: None,
            wires: BTreeMap::new(),
            last_request: 0,
            opened: VecDeque::new(),
            granted: BTreeMap::new(),
            paused: BTreeMap::new(),
            waiting: VecDeque::new(),
            late_reads: 1,
            delayed_reads: 0,
            is_healthy: true,
            caller: 0,
            log: Vec::new(),
            given_bytes: 0,
            peak_bytes: 0,
            held_bytes: 0,
            exit_code: None,
        };
        host.add(STDIO, Peer::Stdio);
        host.step(Vec::new());
        host
    }

    pub(crate) fn wire(&self, channel: Channel) -> &Wire {
        &self.wires[&channel]
    }

    pub(crate) fn unread(&mut self, channel: Channel) -> &mut Vec<u8> {
        &mut self.wire_mut(channel).unread
    }

    pub(crate) fn granted(&self) -> impl Iterator<Item = (Channel, u32)> {
        self.granted.iter().map(|(channel, grant)| (*channel, *grant))
    }

    /// The one channel that is open for `grant`.
    #[track_caller]
    pub(crate) fn channel_of(&self, grant: u32) -> Channel {
        let [(channel, _)] = Vec::from_iter(self.granted().filter(|open| open.1 == grant))[..] else {
            panic!("grant {grant} is not open exactly once: {:?}", self.granted)
        };
        channel
    }

    pub(crate) fn paused(&self) -> Vec<Channel> {
        self.paused.keys().copied().collect()
    }

    /// One step, and one more for each read that was waiting for a channel that is resumed.
    pub(crate) fn step(&mut self, events: Vec<Event>) {
        self.step_once(events);
        while self.exit_code.is_none()
            && let Some(place) = self.waiting.iter().position(|event| !self.paused.contains_key(&channel(event)))
        {
            let event = self.waiting.remove(place);
            self.step_once(Vec::from_iter(event));
        }
    }

    /// What the host learns by reading a channel, and so not while that is paused.
    fn read_event(&mut self, event: Event) {
        match self.paused.get_mut(&channel(&event)) {
            Some(0) => {
                self.delayed_reads += 1;
                return self.waiting.push_back(event);
            }
            Some(late_reads) => *late_reads -= 1,
            None => {}
        }
        self.step(vec![event]);
    }

    fn step_once(&mut self, events: Vec<Event>) {
        assert_eq!(self.exit_code, None, "the core has exited");
        let size = |event: &Event| if let Event::Data(chunk) = event { chunk.bytes.len() } else { 0 };
        self.given_bytes += events.iter().map(size).sum::<usize>();
        // The core frees the events and we free the actions, so both happen within the count.
        let mut outcome = None;
        let counts = allocation_counter::measure(|| {
            let own = self.bridge.step((START + self.now).as_micros() as u64, events.clone());
            allocation_counter::opt_out(|| outcome = Some(own.clone()));
        });
        self.peak_bytes = self.peak_bytes.max(self.held_bytes + counts.bytes_max as i64);
        self.held_bytes += counts.bytes_current;
        let outcome = outcome.unwrap();
        self.deadline = outcome.deadline.map(|at| Duration::from_micros(at).saturating_sub(START));
        outcome.actions.into_iter().for_each(|action| self.perform(action));
    }

    /// Jumps from deadline to deadline until `is_done`, and returns how long that took.
    pub(crate) fn wait_for(&mut self, is_done: impl Fn(&Self) -> bool) -> Duration {
        let start = self.now;
        for _ in 0..MAX_WAKE_UPS {
            if is_done(self) {
                return self.now - start;
            }
            self.now = self.now.max(self.deadline.expect("the core has no deadline, so it would wait for ever"));
            self.step(Vec::new());
        }
        panic!("the core keeps waking up, and gets nowhere");
    }

    pub(crate) fn advance(&mut self, time: Duration) {
        let end = self.now + time;
        self.wait_for(|host| host.exit_code.is_some() || host.deadline.is_none_or(|deadline| deadline > end));
        self.now = end;
    }

    /// The head of an HTTP request from a client.
    pub(crate) fn begin_request(&mut self, method: &str, target: &str, headers: &[(&str, &str)]) -> Channel {
        let (channel, event) = self.new_request(method, target, headers);
        self.step(vec![event]);
        channel
    }

    /// The same, for a step that the test makes.
    pub(crate) fn new_request(&mut self, method: &str, target: &str, headers: &[(&str, &str)]) -> (Channel, Event) {
        self.last_request += 2;
        let (channel, headers) = (self.last_request, owned(headers));
        self.add(channel, Peer::Client);
        let request = Request { channel, method: method.into(), target: target.into(), headers, caller: self.caller };
        (channel, Event::Request(request))
    }

    /// The head of the reply to a fetch.
    pub(crate) fn respond(&mut self, channel: Channel, status: u16, headers: &[(&str, &str)]) {
        self.step(vec![Event::Response(Response { channel, status, headers: owned(headers) })]);
    }

    pub(crate) fn feed(&mut self, channel: Channel, bytes: impl AsRef<[u8]>) {
        self.read_event(Event::Data(Chunk { channel, bytes: bytes.as_ref().to_vec() }));
    }

    pub(crate) fn end(&mut self, channel: Channel) {
        self.read_event(Event::End(channel));
    }

    pub(crate) fn congest(&mut self, channel: Channel) {
        self.step(vec![Event::Congested(channel)]);
    }

    pub(crate) fn drain(&mut self, channel: Channel) {
        self.step(vec![Event::Drained(channel)]);
    }

    /// What was not read is lost with the channel.
    pub(crate) fn fail(&mut self, channel: Channel, kind: FailureKind) {
        self.waiting.retain(|event| event.channel() != Some(channel));
        self.paused.remove(&channel);
        self.wire_mut(channel).is_gone = true;
        self.step(vec![Event::Failed(Failure { channel, kind, reason: "it failed".into() })]);
    }

    pub(crate) fn crash(&mut self, channel: Channel) {
        self.wire_mut(channel).is_gone = true;
        self.read_event(Event::Exited(Termination { channel, code: 3, reason: "exit status 3".into() }));
    }

    /// Stops the core, and checks that it leaves nothing open.
    pub(crate) fn shut_down(self) {
        let left = self.stop();
        assert!(left.is_empty(), "{left:?} were never closed");
    }

    /// Checks that every client is answered, and gives the peers that the exit cuts off.
    pub(crate) fn stop(mut self) -> Vec<Peer> {
        self.opened.clear();
        self.step(vec![Event::Shutdown]);
        while self.exit_code.is_none() {
            self.wait_for(|host| host.exit_code.is_some() || !host.opened.is_empty());
            if let Some(delete) = self.opened.pop_front().filter(|_| self.exit_code.is_none()) {
                self.fail(delete, FailureKind::Refused);
            }
        }
        let mut left = Vec::new();
        for (channel, wire) in self.wires {
            match wire.peer {
                Peer::Stdio => {}
                Peer::Client => assert!(wire.is_finished || wire.is_gone, "request {channel} was left hanging"),
                Peer::Process | Peer::Remote(_) | Peer::Grant => left.extend((!wire.is_closed).then_some(wire.peer)),
            }
        }
        left
    }

    /// How many heap blocks the core holds.
    pub(crate) fn heap_blocks(self) -> i64 {
        -allocation_counter::measure(|| drop(self.bridge)).count_current
    }

    pub(crate) fn times_logged(&self, text: &str) -> usize {
        self.log.iter().filter(|line| line.contains(text)).count()
    }

    fn perform(&mut self, action: Action) {
        assert_eq!(self.exit_code, None, "{action:?} follows the exit");
        match action {
            Action::Open(opening) if opening.grant == BACK_END => self.open(opening.channel, Peer::Process),
            Action::Open(opening) => {
                self.open(opening.channel, Peer::Grant);
                self.granted.insert(opening.channel, opening.grant);
            }
            Action::Fetch(fetch) => self.open(fetch.channel, Peer::Remote(fetch)),
            Action::Reply(reply) => {
                let wire = self.wire_mut(reply.channel);
                assert!(matches!(wire.peer, Peer::Client) && !wire.is_gone, "a reply to no request");
                assert!(wire.head.replace((reply.status, reply.headers)).is_none(), "a second reply");
                wire.is_finished = reply.body.is_some();
                wire.unread = reply.body.unwrap_or_default();
            }
            Action::Write(chunk) => self.writable(chunk.channel).unread.extend(chunk.bytes),
            Action::Finish(channel) => self.writable(channel).is_finished = true,
            Action::Close(channel) => {
                assert!(!std::mem::replace(&mut self.wire_mut(channel).is_closed, true));
                self.granted.remove(&channel);
                self.paused.remove(&channel);
            }
            Action::Pause(channel) if self.wire(channel).is_closed => {}
            Action::Pause(channel) => _ = self.paused.entry(channel).or_insert(self.late_reads),
            Action::Resume(channel) => _ = self.paused.remove(&channel),
            Action::Health(is_healthy) => self.is_healthy = is_healthy,
            Action::Exit(code) => self.exit_code = Some(code),
            Action::Log(line) => {
                eprintln!("{:?} {}", self.now, line.text);
                self.log.push(line.text);
            }
            Action::Trace(_) => {}
        }
    }

    fn open(&mut self, channel: Channel, peer: Peer) {
        assert!(channel % 2 == 1 && channel > 1, "the core may not choose channel {channel}");
        self.opened.extend((!matches!(peer, Peer::Grant)).then_some(channel));
        self.add(channel, peer);
    }

    fn add(&mut self, channel: Channel, peer: Peer) {
        let wire = Wire { peer, head: None, unread: Vec::new(), is_finished: false, is_closed: false, is_gone: false };
        assert!(self.wires.insert(channel, wire).is_none(), "channel {channel} is used twice");
    }

    fn writable(&mut self, channel: Channel) -> &mut Wire {
        let wire = self.wire_mut(channel);
        assert!(!wire.is_finished && !wire.is_closed, "a write after the end of channel {channel}");
        assert!(wire.head.is_some() || !matches!(wire.peer, Peer::Client), "a write before the reply");
        wire
    }

    fn wire_mut(&mut self, channel: Channel) -> &mut Wire {
        self.wires.get_mut(&channel).expect("a channel that was never opened")
    }
}

pub(crate) fn header<'a>(headers: &'a Headers, name: &str) -> Option<&'a str> {
    headers.iter().find(|(field, _)| field == name).map(|(_, value)| value.as_str())
}

fn channel(event: &Event) -> Channel {
    event.channel().expect("an event of a channel")
}

fn owned(headers: &[(&str, &str)]) -> Headers {
    headers.iter().map(|(name, value)| (name.to_string(), value.to_string())).collect()
}
