//! Small wrappers around the operating system.

pub(crate) mod appended_file;
pub(crate) mod blocking;
pub(crate) mod clock;
#[cfg(unix)]
pub(crate) mod pipe;
pub(crate) mod private;
pub(crate) mod random;
pub(crate) mod runtime;
