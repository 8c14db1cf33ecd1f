//! The seccomp filter: system calls that would reach past Landlock fail with `EACCES`.

use std::collections::BTreeMap;

use libc::c_int;
use seccompiler::SeccompCmpOp::{MaskedEq, Ne};
use seccompiler::{
    BackendError, BpfProgram, SeccompAction, SeccompCmpArgLen, SeccompCmpOp, SeccompCondition, SeccompFilter,
    SeccompRule, sock_filter,
};

use crate::sandbox::grants::Sandbox;

type Result<T> = std::result::Result<T, BackendError>;

const REFUSAL: SeccompAction = SeccompAction::Errno(libc::EACCES as u32);
/// The bits of a socket's type that are not flags.
const KIND: c_int = 0xf;

const ALWAYS_REFUSED: &[libc::c_long] = &[
    // It opens sockets without a system call.
    libc::SYS_io_uring_setup,
    libc::SYS_io_uring_enter,
    libc::SYS_io_uring_register,
    // With no `bind` before it, it takes a port unchecked.
    libc::SYS_listen,
    // The user's keyrings.
    libc::SYS_add_key,
    libc::SYS_keyctl,
    libc::SYS_request_key,
    // What other processes share, under names that are no paths.
    libc::SYS_mq_open,
    libc::SYS_mq_unlink,
    libc::SYS_msgctl,
    libc::SYS_msgget,
    libc::SYS_msgrcv,
    libc::SYS_msgsnd,
    libc::SYS_semctl,
    libc::SYS_semget,
    libc::SYS_semop,
    libc::SYS_semtimedop,
    libc::SYS_shmat,
    libc::SYS_shmctl,
    libc::SYS_shmget,
    // Landlock forbids mounting, but not these ways to copy a mount or to make one writable.
    libc::SYS_mount_setattr,
    libc::SYS_open_tree,
    OPEN_TREE_ATTR,
    // Views of the kernel.
    libc::SYS_bpf,
    libc::SYS_perf_event_open,
    libc::SYS_syslog,
];

/// Landlock does not guard a file's mode, owner, times or attributes, and a filter cannot see a path.
const METADATA_CHANGES: &[libc::c_long] = &[
    libc::SYS_fchmod,
    libc::SYS_fchmodat,
    libc::SYS_fchown,
    libc::SYS_fchownat,
    libc::SYS_fremovexattr,
    libc::SYS_fsetxattr,
    libc::SYS_lremovexattr,
    libc::SYS_lsetxattr,
    libc::SYS_removexattr,
    libc::SYS_setxattr,
    FCHMODAT2,
    SETXATTRAT,
    REMOVEXATTRAT,
];
const FCHMODAT2: libc::c_long = 452;
const SETXATTRAT: libc::c_long = 463;
const REMOVEXATTRAT: libc::c_long = 466;
const OPEN_TREE_ATTR: libc::c_long = 467;
#[cfg(target_arch = "x86_64")]
const OLD_METADATA_CHANGES: &[libc::c_long] =
    &[libc::SYS_chmod, libc::SYS_chown, libc::SYS_lchown, libc::SYS_futimesat, libc::SYS_utime, libc::SYS_utimes];
#[cfg(not(target_arch = "x86_64"))]
const OLD_METADATA_CHANGES: &[libc::c_long] = &[];

pub(super) fn build(sandbox: &Sandbox, has_namespace: bool) -> Result<BpfProgram> {
    let mut refused: BTreeMap<_, _> = ALWAYS_REFUSED.iter().map(|&call| (call, Vec::new())).collect();
    refused.insert(libc::SYS_socket, other_sockets(!sandbox.ports.is_empty())?);
    refused.insert(libc::SYS_socketpair, other_pairs()?);
    // TCP Fast Open connects without `connect`, which is where Landlock looks.
    for (call, flags) in [(libc::SYS_sendto, 3), (libc::SYS_sendmsg, 2), (libc::SYS_sendmmsg, 3)] {
        refused.insert(call, vec![all(&[(flags, MaskedEq(libc::MSG_FASTOPEN as u64), libc::MSG_FASTOPEN)])?]);
    }
    // A low limit on another process is as good as a signal.
    refused.insert(libc::SYS_prlimit64, vec![all(&[(0, Ne, 0)])?]);
    // Read-only mounts guard metadata. Without them, programs that write files need these all the same.
    if !has_namespace && sandbox.write.is_empty() {
        refused.extend(METADATA_CHANGES.iter().chain(OLD_METADATA_CHANGES).map(|&call| (call, Vec::new())));
        let has_path = SeccompCondition::new(1, SeccompCmpArgLen::Qword, Ne, 0)?;
        refused.insert(libc::SYS_utimensat, vec![SeccompRule::new(vec![has_path])?]);
    }
    let filter = SeccompFilter::new(refused, SeccompAction::Allow, REFUSAL, std::env::consts::ARCH.try_into()?)?;
    Ok([&refuse_x32()[..], &BpfProgram::try_from(filter)?].concat())
}

/// Landlock filters plain TCP and UDP, but not MPTCP, SCTP or ICMP.
fn other_sockets(allows_udp: bool) -> Result<Vec<SeccompRule>> {
    let other_family = all(&[(0, Ne, libc::AF_INET), (0, Ne, libc::AF_INET6)]);
    let other_protocols = (0..=KIND).map(|kind| match kind {
        libc::SOCK_STREAM => all(&[is_kind(kind), (2, Ne, 0), (2, Ne, libc::IPPROTO_TCP)]),
        libc::SOCK_DGRAM if allows_udp => all(&[is_kind(kind), (2, Ne, 0), (2, Ne, libc::IPPROTO_UDP)]),
        _ => all(&[is_kind(kind)]),
    });
    other_protocols.chain([other_family]).collect()
}

/// One of a pair of datagram sockets can still send to any address.
fn other_pairs() -> Result<Vec<SeccompRule>> {
    let other_kinds = (0..=KIND).filter(|kind| ![libc::SOCK_STREAM, libc::SOCK_SEQPACKET].contains(kind));
    other_kinds.map(|kind| all(&[is_kind(kind)])).chain([all(&[(0, Ne, libc::AF_UNIX)])]).collect()
}

fn is_kind(kind: c_int) -> (u8, SeccompCmpOp, c_int) {
    (1, MaskedEq(KIND as u64), kind)
}

/// Each condition is the index of an `int` argument, a comparison and a value.
fn all(conditions: &[(u8, SeccompCmpOp, c_int)]) -> Result<SeccompRule> {
    let conditions = conditions.iter().map(|(index, comparison, value)| {
        SeccompCondition::new(*index, SeccompCmpArgLen::Dword, comparison.clone(), *value as u64)
    });
    SeccompRule::new(conditions.collect::<Result<_>>()?)
}

/// On x86-64 each call has a second number, with bit 30 set, which passes seccompiler's check of the architecture.
fn refuse_x32() -> [sock_filter; 3] {
    let instruction = |code: u32, k, jf| sock_filter { code: code as u16, jt: 0, jf, k };
    [
        instruction(libc::BPF_LD | libc::BPF_W | libc::BPF_ABS, 0, 0),
        instruction(libc::BPF_JMP | libc::BPF_JGE | libc::BPF_K, 1 << 30, 1),
        instruction(libc::BPF_RET | libc::BPF_K, REFUSAL.into(), 0),
    ]
}
