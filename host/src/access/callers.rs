//! The callers that are known, each with its name and its rights as they are now.

use std::collections::HashMap;
use std::sync::atomic::AtomicU32;
use std::sync::{Arc, Mutex, PoisonError, RwLock, RwLockReadGuard, RwLockWriteGuard};

use mcp_bridge_common::rights::{Buckets, Rights};
use sha2::{Digest, Sha256};
use tokio::sync::watch;
use tokio_util::sync::CancellationToken;

use crate::config::access::{Key, Roles};
use crate::os::clock::now_seconds;

/// A subject is forgotten when its last token has been expired for this many seconds, and its sessions then end.
const SUBJECT_MEMORY: u64 = 24 * 3600;
const SWEEP_FROM: usize = 4096;

#[derive(Default)]
pub(crate) struct Callers {
    state: RwLock<State>,
    /// Sent when a caller has gone, or its rights may have changed.
    pub(crate) changed: watch::Sender<()>,
}

#[derive(Default)]
struct State {
    known: HashMap<u64, Arc<Caller>, foldhash::fast::RandomState>,
    by_key: HashMap<[u8; 32], u64, foldhash::fast::RandomState>,
    roles: Option<Arc<Roles>>,
    left_by_sweep: usize,
    gone: Vec<Arc<Caller>>,
}

/// It is replaced whenever something in it changes.
#[derive(Clone, Default)]
pub(crate) struct Caller {
    pub(crate) id: u64,
    pub(crate) name: String,
    /// None where there are no roles.
    pub(crate) rights: Option<Arc<Rights>>,
    pub(crate) may_see_metrics: bool,
    pub(crate) may_see_status: bool,
    pub(crate) lasting: Arc<Lasting>,
    groups: Vec<String>,
    /// When its newest token was issued. That one's groups count.
    issued: u64,
    expiry: Option<u64>,
}

/// What outlasts a change of rights.
#[derive(Default)]
pub(crate) struct Lasting {
    pub(crate) revoked: CancellationToken,
    /// These two count only at the edge, where no core lives long enough to.
    pub(crate) buckets: Mutex<Buckets>,
    pub(crate) in_flight: AtomicU32,
}

/// Whom a token is for. Times are in seconds since the Unix epoch.
#[derive(Clone, serde::Deserialize, serde::Serialize)]
pub(crate) struct Subject {
    pub(crate) id: u64,
    pub(crate) name: String,
    pub(crate) groups: Vec<String>,
    pub(crate) issued: u64,
}

impl Subject {
    /// The number is the same at every replica, since a sealed session is bound to it.
    pub(crate) fn new((claim, value): (&str, &str), groups: Vec<String>, issued: u64) -> Self {
        let digest = Sha256::new().chain_update(claim).chain_update("=").chain_update(value).finalize();
        let id = digest.iter().take(8).fold(0, |number, byte| number << 8 | u64::from(*byte)) | 1 << 63;
        Self { id, name: format!("{}:{value}", claim.trim_end_matches("_id")), groups, issued }
    }
}

impl Caller {
    /// The holder of `--metrics-key`.
    pub(crate) fn scraper() -> Self {
        Self { rights: Some(Arc::default()), may_see_metrics: true, ..Self::default() }
    }

    pub(crate) fn may_reach(&self, server: &str) -> bool {
        self.rights.as_ref().is_none_or(|rights| !rights.at(server).is_empty())
    }

    pub(crate) fn has_no_role(&self) -> bool {
        self.rights.as_ref().is_some_and(|rights| **rights == Rights::default())
    }

    pub(crate) fn is_subject(&self) -> bool {
        is_subject(self.id)
    }
}

fn is_subject(id: u64) -> bool {
    id >> 63 == 1
}

impl Callers {
    /// Those of `--api-key` have their places as their numbers.
    pub(super) fn new(api_keys: usize) -> Self {
        let callers = Self::default();
        for id in 1..=api_keys as u64 {
            callers.write().insert(Caller { id, name: format!("api-key:{id}"), ..Caller::default() });
        }
        callers
    }

    pub(crate) fn get(&self, id: u64) -> Option<Arc<Caller>> {
        self.read()
            .known
            .get(&id)
            .filter(|it| it.is_subject() || it.expiry.is_none_or(|at| at > now_seconds()))
            .cloned()
    }

    /// Also for a while after it has gone, since its last calls end only then.
    pub(crate) fn name_of(&self, id: u64) -> Option<String> {
        let state = (id != 0).then(|| self.read())?;
        state
            .known
            .get(&id)
            .or_else(|| state.gone.iter().rfind(|caller| caller.id == id))
            .map(|caller| caller.name.clone())
    }

    /// A look-up's time says nothing of a key, since it is of the key's hash.
    pub(crate) fn key_holder(&self, digest: &[u8; 32]) -> Option<Arc<Caller>> {
        let id = *self.read().by_key.get(digest)?;
        self.get(id)
    }

    pub(crate) fn roles(&self) -> Option<Arc<Roles>> {
        self.read().roles.clone()
    }

    /// For a good token, which expires then. None if it came of a key that is gone.
    pub(crate) fn admit(&self, subject: &Subject, expiry: u64) -> Option<Arc<Caller>> {
        if !is_subject(subject.id) {
            return self.get(subject.id);
        }
        let is_stale = |known: &Caller| {
            subject.issued > known.issued || (subject.issued == known.issued && subject.groups != known.groups)
        };
        let known = match self.get(subject.id) {
            Some(known) if !is_stale(&known) && known.expiry >= Some(expiry) => return Some(known),
            known => known,
        };
        let Subject { id, name, groups, issued } = subject.clone();
        let mut state = self.write();
        let caller = match state.known.get(&id).map(|known| Caller::clone(known)) {
            Some(old) if is_stale(&old) => Caller { groups, issued, expiry: old.expiry.max(Some(expiry)), ..old },
            Some(old) => Caller { expiry: old.expiry.max(Some(expiry)), ..old },
            None => Caller { id, name, groups, issued, expiry: Some(expiry), ..Caller::default() },
        };
        let caller = state.insert(caller);
        let must_sweep = state.known.len() > SWEEP_FROM.max(2 * state.left_by_sweep);
        if must_sweep {
            state.remove(|it| it.is_subject() && it.expiry.is_some_and(|at| at + SUBJECT_MEMORY < now_seconds()));
            state.left_by_sweep = state.known.len();
        }
        drop(state);
        if must_sweep || known.is_some_and(|known| known.rights != caller.rights) {
            self.changed.send_replace(());
        }
        Some(caller)
    }

    /// Returns the names of those that are new, and of those that have gone.
    pub(super) fn set_keys(&self, keys: &[Key]) -> [Vec<String>; 2] {
        let (mut state, now) = (self.write(), now_seconds());
        let good = keys.iter().filter(|key| !key.has_expired(now));
        let old = std::mem::take(&mut state.by_key);
        let mut added = Vec::new();
        for key in good {
            let id = mcp_bridge_gate::number_of_key(&key.digest());
            added.extend((!old.contains_key(&key.digest())).then(|| key.name.clone()));
            let lasting = state.known.get(&id).map(|known| known.lasting.clone()).unwrap_or_default();
            state.by_key.insert(key.digest(), id);
            state.insert(Caller { id, name: key.name.clone(), expiry: key.expiry(), lasting, ..Caller::default() });
        }
        let gone = std::collections::HashSet::<u64>::from_iter(
            old.iter().filter(|(digest, _)| !state.by_key.contains_key(*digest)).map(|(_, id)| *id),
        );
        let gone = state.remove(|caller| gone.contains(&caller.id));
        drop(state);
        self.changed.send_replace(());
        [added, gone]
    }

    pub(super) fn set_roles(&self, roles: Roles) {
        let mut state = self.write();
        state.roles = Some(roles.into());
        for caller in Vec::from_iter(state.known.values().map(|caller| Caller::clone(caller))) {
            state.insert(caller);
        }
        drop(state);
        self.changed.send_replace(());
    }

    fn read(&self) -> RwLockReadGuard<'_, State> {
        self.state.read().unwrap_or_else(PoisonError::into_inner)
    }

    fn write(&self) -> RwLockWriteGuard<'_, State> {
        self.state.write().unwrap_or_else(PoisonError::into_inner)
    }
}

impl State {
    /// With the rights that its roles give it.
    fn insert(&mut self, mut caller: Caller) -> Arc<Caller> {
        let grant = self.roles.as_ref().map(|roles| roles.of(&caller.name, &caller.groups));
        caller.rights = grant.as_ref().map(|grant| grant.rights().into());
        caller.may_see_metrics = grant.as_ref().is_none_or(|grant| grant.has_metrics());
        caller.may_see_status = grant.is_some_and(|grant| grant.has_status());
        self.known.entry(caller.id).insert_entry(caller.into()).get().clone()
    }

    /// Returns their names.
    fn remove(&mut self, is_gone: impl Fn(&Caller) -> bool) -> Vec<String> {
        let gone = Vec::from_iter(self.known.extract_if(|_, caller| is_gone(caller)).map(|(_, caller)| caller));
        gone.iter().for_each(|caller| caller.lasting.revoked.cancel());
        self.gone.drain(..self.gone.len().saturating_sub(SWEEP_FROM));
        self.gone.extend(gone.iter().cloned());
        gone.iter().map(|caller| caller.name.clone()).collect()
    }
}
