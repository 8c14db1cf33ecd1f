//! The vectorized search for the end of a string, in which most of the time of a scan is spent.
//! The vectors are portable, so that native tests and fuzzers run the code that ships.

use wide::u8x16;

/// How many bytes at the start need no attention inside a string.
#[inline(always)]
pub(crate) fn plain_run(bytes: &[u8]) -> usize {
    // Most strings are keys, and end here.
    match bytes.first_chunk().map(specials) {
        Some(found @ 1..) => found.trailing_zeros() as usize,
        _ => long_run(bytes),
    }
}

/// Every loop iteration pays for an epoch check under wasmtime, so take 32 bytes in each.
#[inline(never)]
fn long_run(bytes: &[u8]) -> usize {
    let (blocks, rest) = bytes.as_chunks::<16>();
    let (pairs, odd) = blocks.as_chunks::<2>();
    let mut run = 0;
    for [first, second] in pairs {
        let found = specials(first) | specials(second) << 16;
        if found != 0 {
            return run + found.trailing_zeros() as usize;
        }
        run += 32;
    }
    if let Some(found @ 1..) = odd.first().map(specials) {
        return run + found.trailing_zeros() as usize;
    }
    let is_special = |&byte: &u8| byte == b'"' || byte == b'\\' || byte < 0x20;
    rest.iter().position(is_special).map_or(bytes.len(), |place| bytes.len() - rest.len() + place)
}

/// A bit for each quote, backslash and control character.
#[inline(always)]
fn specials(block: &[u8; 16]) -> u32 {
    let lanes = u8x16::from(*block);
    let delimiters = lanes.simd_eq(u8x16::splat(b'"')) | lanes.simd_eq(u8x16::splat(b'\\'));
    (delimiters | lanes.simd_lt(u8x16::splat(0x20))).to_bitmask()
}
