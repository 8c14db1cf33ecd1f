//! The vectorized search for the end of a string, in which most of the time of a scan is spent.

use wide::u8x16;

/// How many bytes at the start need no attention inside a string.
#[inline(always)]
pub(crate) fn plain_run(bytes: &[u8]) -> usize {
    let start = plain_blocks(bytes);
    let is_special = |&byte: &u8| byte == b'"' || byte == b'\\' || byte < 0x20;
    bytes[start..].iter().position(is_special).map_or(bytes.len(), |run| start + run)
}

/// Every loop iteration pays for an epoch check under wasmtime, so take 32 bytes in each.
/// The vectors are portable, so that native tests and fuzzers run the code that ships.
#[inline(always)]
fn plain_blocks(bytes: &[u8]) -> usize {
    let specials = |half: &[u8]| {
        let lanes = u8x16::from(<[u8; 16]>::try_from(half).expect("sixteen bytes"));
        let delimiters = lanes.simd_eq(u8x16::splat(b'"')) | lanes.simd_eq(u8x16::splat(b'\\'));
        (delimiters | lanes.simd_lt(u8x16::splat(0x20))).to_bitmask()
    };
    let mut run = 0;
    for block in bytes.as_chunks::<32>().0 {
        let found = specials(&block[..16]) | specials(&block[16..]) << 16;
        if found != 0 {
            return run + found.trailing_zeros() as usize;
        }
        run += 32;
    }
    run
}
