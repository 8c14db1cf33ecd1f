//! How much memory the core uses, so that it can refuse a peer before it would run out and trap.
//!
//! Each load stops at its own share of `--max-memory`. So what one peer piles up leaves room for
//! the others' sessions and calls. docs/limits.md lists the shares.

use std::cell::Cell;

/// The stack, the constants, and one step's events.
const FIXED_COSTS: usize = 2 << 20;

thread_local! {
    static LIMIT: Cell<usize> = const { Cell::new(usize::MAX) };
    static COPIES: Cell<usize> = const { Cell::new(1) };
    /// Counted only as wasm. Natively, the heap is not the core's alone.
    static IN_USE: Cell<usize> = const { Cell::new(0) };
}

/// `copies` is how many of a message the pipeline may hold at once.
pub(crate) fn set_limit(bytes: usize, copies: usize) {
    LIMIT.set(bytes.saturating_sub(FIXED_COSTS).max(bytes / 2));
    COPIES.set(copies);
}

/// Whether so many more bytes fit. An eighth is left for holes, and for what is small.
pub(crate) fn has_room(bytes: usize) -> bool {
    IN_USE.get().saturating_add(bytes) <= LIMIT.get() / 8 * 7
}

/// Whether a message that is arriving can still be joined, edited and passed on.
pub(crate) fn has_room_for_message(length: usize) -> bool {
    has_room(length.saturating_mul(COPIES.get()).saturating_add(length / 2))
}

/// Whether to take on something that may stay for long. `own` is what it uses already.
pub(crate) fn is_half_free(own: usize) -> bool {
    IN_USE.get().saturating_sub(own) <= LIMIT.get() / 2
}

#[cfg(target_family = "wasm")]
#[allow(unsafe_code, reason = "an allocator's interface is unsafe")]
mod counting {
    use std::alloc::{GlobalAlloc, Layout, System};

    use super::IN_USE;

    /// What the allocator itself needs for each block.
    const OVERHEAD: usize = 8;

    struct Counting;

    #[global_allocator]
    static ALLOCATOR: Counting = Counting;

    // SAFETY: every call goes to `System` as it came. A failed one traps, so its count does not matter.
    unsafe impl GlobalAlloc for Counting {
        unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
            IN_USE.set(IN_USE.get() + layout.size() + OVERHEAD);
            // SAFETY: the caller's promise is the one that `System` asks for.
            unsafe { System.alloc(layout) }
        }

        unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
            IN_USE.set(IN_USE.get() - layout.size() - OVERHEAD);
            // SAFETY: as above.
            unsafe { System.dealloc(block, layout) }
        }

        unsafe fn realloc(&self, block: *mut u8, layout: Layout, size: usize) -> *mut u8 {
            IN_USE.set(IN_USE.get() - layout.size() + size);
            // SAFETY: as above.
            unsafe { System.realloc(block, layout, size) }
        }
    }
}
