//! Blocking writes to a stream that may be non-blocking.

use std::io::{ErrorKind, Write};
use std::time::Duration;

/// After `2>&1` the error stream is as non-blocking as we have made the output.
pub(crate) fn write_all(output: &mut dyn Write, mut bytes: &[u8]) -> std::io::Result<()> {
    while !bytes.is_empty() {
        match output.write(bytes) {
            Ok(written) => bytes = &bytes[written..],
            Err(error) if matches!(error.kind(), ErrorKind::WouldBlock | ErrorKind::Interrupted) => {
                std::thread::sleep(Duration::from_millis(2))
            }
            Err(error) => return Err(error),
        }
    }
    Ok(())
}
