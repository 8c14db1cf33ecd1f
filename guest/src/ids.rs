//! The names by which the stages speak to each other of clients, connections and timers.

use crate::machine::{Channel, Direction};

/// A session, the stdio client, or a single request that has no session.
pub(crate) type ClientId = u64;

/// Who the gate says makes a request: equal for equal credentials, and 0 where there were none.
pub(crate) type CallerId = u64;

/// Chosen by whoever submits a request, and found again on all that belongs to it.
pub(crate) type Ticket = u64;

/// One connection to the server, named after who uses it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum UpstreamId {
    Shared,
    /// Shared by the requests that have no session, and one caller's credentials. The number is a serial.
    Caller(u64),
    Client(ClientId),
}

#[derive(Clone, Copy)]
pub(crate) struct Client {
    pub(crate) id: ClientId,
    pub(crate) caller: CallerId,
    pub(crate) upstream: UpstreamId,
}

/// Every timer of the core. Its name is also the way to its owner.
#[derive(Clone, Copy, Debug)]
pub(crate) enum TimerId {
    /// At the edge, the client has stopped sending its request.
    StalledBody,
    /// At the edge, the core of the member at this place wants a step.
    Member(usize),
    /// Open calls, and then the last messages to the server, have had their time.
    Shutdown,
    /// A report of bad health lapses.
    Health,
    Front(FrontTimer),
    Upstream(UpstreamId, UpstreamTimer),
}

#[derive(Clone, Copy, Debug)]
pub(crate) enum FrontTimer {
    /// A body that is too large has been searched long enough for its id.
    Upload(Channel),
    /// A stream needs its head, or a keep-alive.
    Stream(u64),
    Session(ClientId),
    /// A caller's own connection to the server may be idle.
    Caller(CallerId),
    /// The server is slow to list its tools.
    ToolList(ClientId),
    /// At the edge, the server is slow to accept what gets no answer.
    Confirmation,
}

#[derive(Clone, Copy, Debug)]
pub(crate) enum UpstreamTimer {
    ParkedCalls,
    Mux(MuxTimer),
    /// The server wanted to be called again later.
    InputRetry,
    /// Our own `subscriptions/listen`.
    Listen,
    /// The server is slow to answer an opening request.
    Handshake,
    Restart,
    Transport(TransportTimer),
}

#[derive(Clone, Copy, Debug)]
pub(crate) enum MuxTimer {
    Calls,
    ServerRequests,
    Turns,
    Broadcasts,
    ServerState,
}

#[derive(Clone, Copy, Debug)]
pub(crate) enum TransportTimer {
    /// By its place in the chain.
    Interceptor(usize),
    /// The rest of a line has not come.
    PartialLine(Direction),
    /// A process has closed its output, and not exited.
    ClosedOutput,
    /// The server has been silent for too long.
    Silence,
    /// One HTTP exchange is tried again, or given up.
    Exchange(u64),
    /// Calls whose answer does not come in the reply to their POST.
    Calls,
    /// Messages have waited long enough for the end of the handshake.
    Hold,
    /// The HTTP+SSE transport has named no endpoint.
    Endpoint,
    Ping,
    /// A lazy process is slow to start, or has been idle.
    Lazy,
    /// A member has had its time, or is to be tried again.
    Merge,
    /// The last messages are given up.
    Close,
}

impl UpstreamId {
    pub(crate) fn is_shared(self) -> bool {
        !matches!(self, Self::Client(_))
    }

    pub(crate) fn timer(self, timer: impl Into<UpstreamTimer>) -> TimerId {
        TimerId::Upstream(self, timer.into())
    }
}

impl From<MuxTimer> for UpstreamTimer {
    fn from(timer: MuxTimer) -> Self {
        Self::Mux(timer)
    }
}

impl From<TransportTimer> for UpstreamTimer {
    fn from(timer: TransportTimer) -> Self {
        Self::Transport(timer)
    }
}
