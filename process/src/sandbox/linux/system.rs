//! The parts of the system that programs need in order to start, and that hold nobody's secrets.

use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use landlock::PathFd;

pub(super) const FOLDERS: &[&str] = &[
    "/bin",
    "/lib",
    "/lib32",
    "/lib64",
    "/nix/store",
    "/sbin",
    "/usr",
    // Often a link out of /etc, to a file that is replaced when the network changes.
    "/etc/resolv.conf",
    "/run/systemd/resolve",
];

pub(super) const DEVICES: &[&str] = &["/dev/full", "/dev/null", "/dev/random", "/dev/urandom", "/dev/zero"];

pub(super) const DESCRIPTOR_LINKS: [(&str, &str); 4] = [
    ("/dev/fd", "/proc/self/fd"),
    ("/dev/stdin", "/proc/self/fd/0"),
    ("/dev/stdout", "/proc/self/fd/1"),
    ("/dev/stderr", "/proc/self/fd/2"),
];

/// Keys and passwords lie here too, so only its [`public_parts`] are granted.
pub(super) const SETTINGS: &str = "/etc";

pub(super) const KERNEL_VIEWS: &[&str] = &[
    "/proc/cpuinfo",
    "/proc/loadavg",
    "/proc/meminfo",
    "/proc/stat",
    "/proc/sys/vm",
    "/proc/uptime",
    "/proc/version",
    "/sys/devices/system/cpu",
    "/sys/fs/cgroup",
    "/sys/kernel/mm",
];

/// Held open, since the kernel makes these files anew once it has forgotten them, and a rule is for one file.
pub(super) fn kernel_views() -> &'static [PathFd] {
    static OPEN: LazyLock<Vec<PathFd>> =
        LazyLock::new(|| KERNEL_VIEWS.iter().filter_map(|path| PathFd::new(path).ok()).collect());
    &OPEN
}

/// The fewest paths that cover what every user may read in a folder, and nothing else.
pub(super) fn public_parts(folder: &Path) -> Vec<PathBuf> {
    let mut parts = Vec::new();
    gather(folder, &mut parts);
    parts
}

/// Returns whether all of the folder is public.
fn gather(folder: &Path, parts: &mut Vec<PathBuf>) -> bool {
    let Ok(entries) = fs::read_dir(folder) else { return false };
    let (before, mut is_public) = (parts.len(), true);
    for entry in entries {
        match entry.and_then(|entry| Ok((entry.metadata()?, entry.path()))) {
            // Landlock judges a link by where it leads.
            Ok((found, _)) if found.is_symlink() => {}
            Ok((found, path)) if found.is_dir() && found.mode() & 0o005 == 0o005 => is_public &= gather(&path, parts),
            Ok((found, path)) if found.is_file() && found.mode() & 0o004 != 0 => parts.push(path),
            _ => is_public = false,
        }
    }
    if is_public {
        parts.truncate(before);
        parts.push(folder.to_owned());
    }
    is_public
}

#[cfg(test)]
mod tests {
    use std::os::unix::fs::{PermissionsExt, symlink};

    use super::*;

    #[test]
    fn only_what_everybody_may_read_is_public() {
        let root = tempfile::tempdir().unwrap();
        let at = |name: &str| root.path().join(name);
        for (name, mode) in [
            ("fonts/", 0o755),
            ("fonts/a", 0o644),
            ("hosts", 0o644),
            ("shadow", 0o640),
            ("ssl/", 0o755),
            ("ssl/certs/", 0o755),
            ("ssl/private/", 0o710),
            ("ssl/private/key", 0o644),
        ] {
            if name.ends_with('/') { fs::create_dir(at(name)) } else { fs::write(at(name), "") }.unwrap();
            fs::set_permissions(at(name), PermissionsExt::from_mode(mode)).unwrap();
        }
        symlink(at("shadow"), at("link")).unwrap();
        let mut parts = public_parts(root.path());
        parts.sort();
        assert_eq!(parts, ["fonts", "hosts", "ssl/certs"].map(at));
    }
}
