//! The Landlock ruleset: what is not listed here is denied.

use std::io;
use std::os::fd::{AsFd, OwnedFd};
use std::path::Path;

use landlock::{
    ABI, Access, AccessFs, AccessNet, BitFlags, CompatLevel, Compatible, NetPort, PathBeneath, PathFd, Ruleset,
    RulesetAttr, RulesetCreated, RulesetCreatedAttr, RulesetError, Scope,
};

use super::system;
use crate::sandbox::grants::Sandbox;

/// The first to filter TCP.
const OLDEST: ABI = ABI::V4;
const NEWEST: ABI = ABI::V10;
const DNS_PORT: u16 = 53;
const ANY_FREE_PORT: u16 = 0;

/// Fails unless this system can confine a tree. Otherwise lists what its kernel is too old to stop.
pub fn sandbox_gaps(sandbox: &Sandbox) -> io::Result<Vec<&'static str>> {
    required()?;
    let mut gaps = Vec::new();
    if strict().scope(Scope::Signal).is_err() {
        gaps.push("sending signals to your other processes, which needs Landlock 6");
    }
    if !sandbox.ports.is_empty() && strict().handle_access(AccessNet::ConnectSendUdp).is_err() {
        gaps.push("using UDP for more than name look-ups, which needs Landlock 10");
    }
    Ok(gaps)
}

pub(super) fn build(sandbox: &Sandbox, own_folder: &Path) -> io::Result<OwnedFd> {
    let read = AccessFs::from_read(NEWEST);
    // A device file of its own making would open the whole disk to root.
    let write = AccessFs::from_all(NEWEST) & !(AccessFs::MakeChar | AccessFs::MakeBlock | AccessFs::IoctlDev);
    let mut rules = LandlockRules(with_newer_guards(required()?).map_err(io::Error::other)?);

    for path in system::FOLDERS.iter().map(Path::new).filter(|path| path.exists()) {
        rules.allow(path, read)?;
    }
    for path in system::DEVICES.iter().map(Path::new).filter(|path| path.exists()) {
        rules.allow(path, write)?;
    }
    for view in system::kernel_views() {
        rules.add(PathBeneath::new(view, read))?;
    }
    rules.allow(Path::new(system::SETTINGS), AccessFs::ReadDir.into())?;
    // One that has gone since the listing stays denied.
    for part in system::public_parts(Path::new(system::SETTINGS)).iter().filter_map(|path| PathFd::new(path).ok()) {
        rules.add(PathBeneath::new(part, read))?;
    }

    rules.allow(own_folder, write)?;
    sandbox.read.iter().chain(&sandbox.installed).try_for_each(|path| rules.allow(path, read))?;
    sandbox.write.iter().try_for_each(|path| rules.allow(path, write))?;
    for &port in &sandbox.ports {
        rules.allow_port(port, AccessNet::ConnectTcp)?;
    }
    if !sandbox.ports.is_empty() {
        rules.allow_port(DNS_PORT, AccessNet::ConnectSendUdp)?;
        rules.allow_port(ANY_FREE_PORT, AccessNet::BindUdp)?;
    }
    Option::from(rules.0).ok_or_else(|| io::Error::other("Landlock made no ruleset"))
}

struct LandlockRules(RulesetCreated);

impl LandlockRules {
    fn allow(&mut self, path: &Path, access: BitFlags<AccessFs>) -> io::Result<()> {
        self.add(PathBeneath::new(PathFd::new(path).map_err(io::Error::other)?, access))
    }

    fn add(&mut self, rule: PathBeneath<impl AsFd>) -> io::Result<()> {
        (&mut self.0).add_rule(rule).map(drop).map_err(io::Error::other)
    }

    fn allow_port(&mut self, port: u16, access: AccessNet) -> io::Result<()> {
        (&mut self.0).add_rule(NetPort::new(port, access)).map(drop).map_err(io::Error::other)
    }
}

fn strict() -> Ruleset {
    Ruleset::default().set_compatibility(CompatLevel::HardRequirement)
}

fn required() -> io::Result<Ruleset> {
    let ruleset = strict().handle_access(AccessFs::from_all(OLDEST));
    ruleset.and_then(|ruleset| ruleset.handle_access(AccessNet::from_all(OLDEST))).map_err(|_| {
        let cause = "this kernel lacks Landlock 4, which takes Linux 6.7 with `landlock` among its security modules";
        io::Error::new(io::ErrorKind::Unsupported, cause)
    })
}

/// Where one of these is missing, the seccomp filter covers for it or [`sandbox_gaps`] names it.
fn with_newer_guards(ruleset: Ruleset) -> Result<RulesetCreated, RulesetError> {
    ruleset
        .set_compatibility(CompatLevel::BestEffort)
        .handle_access(AccessFs::from_all(NEWEST))?
        .handle_access(AccessNet::from_all(NEWEST))?
        .scope(Scope::from_all(NEWEST))?
        .create()
}
