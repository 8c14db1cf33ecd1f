//! Stands for the core's `io`, in the files that want only its types and its randomness.

pub type Headers = Vec<(String, String)>;
pub type Instant = std::time::Duration;

pub struct Io;

impl Io {
    pub fn random_u64(&mut self) -> u64 {
        7
    }

    pub fn random_bytes<const N: usize>(&mut self) -> [u8; N] {
        [7; N]
    }
}
