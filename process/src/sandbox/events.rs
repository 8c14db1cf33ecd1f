//! What the supervisor of a confined tree reports.

use std::net::{SocketAddr, TcpStream};
use std::path::PathBuf;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

/// It is called on the supervisor's thread, while a process of the tree waits.
pub type Observer = Box<dyn Fn(SandboxEvent) + Send>;

pub enum SandboxEvent {
    /// The tree has connected to [`PROXY_ADDRESS`](super::grants::PROXY_ADDRESS), and this is the proxy's end.
    ProxyConnection(TcpStream),
    Refused(Refusal),
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Refusal {
    Read(PathBuf),
    Write(PathBuf),
    /// A connection that did not go through the proxy.
    Direct(SocketAddr),
    /// A host and port that the proxy was asked for.
    Host(String, u16),
    /// A host that a rule denies, which no grant can undo.
    DeniedHost(String),
    /// A granted name that has only an address which is not public.
    PrivateAddress(String, SocketAddr),
    Limit(Limit),
}

/// Each with its value.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Limit {
    Memory(u64),
    Processes(u64),
    OpenFiles(u64),
}

/// Those of one server, over all of its starts. Clones share them.
#[derive(Clone, Default)]
pub struct Refusals(Arc<Mutex<Vec<Refusal>>>);

impl Refusals {
    pub const CAPACITY: usize = 100;

    /// Returns how many there are now, unless this one is known already or there is no room for it.
    pub fn insert(&self, refusal: &Refusal) -> Option<usize> {
        let mut known = self.lock();
        let has_room = known.len() < Self::CAPACITY || matches!(refusal, Refusal::Limit(_));
        (has_room && !known.contains(refusal)).then(|| {
            known.push(refusal.clone());
            known.len()
        })
    }

    pub fn to_vec(&self) -> Vec<Refusal> {
        self.lock().clone()
    }

    fn lock(&self) -> MutexGuard<'_, Vec<Refusal>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
