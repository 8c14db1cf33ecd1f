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
mod allocator {
    //! Counts the heap, and keeps a few small blocks of each size for the next call. A call allocates dozens,
    //! and `System` takes ten times as long for each.

    use std::alloc::{GlobalAlloc, Layout, System};
    use std::cell::Cell;
    use std::ptr;

    use super::IN_USE;

    /// What `System` itself needs for each block.
    const OVERHEAD: usize = 8;
    /// Small sizes are rounded up to a multiple of this.
    const STEP: usize = 16;
    const CLASSES: usize = 64;
    /// Of each class, so that at most 256 KiB lie idle.
    const SPARE_BYTES: usize = 4096;
    const ALIGN: usize = 8;

    /// Each spare block begins with the address of the next.
    struct SpareBlocks {
        first: Cell<*mut u8>,
        bytes: Cell<usize>,
    }

    struct Allocator([SpareBlocks; CLASSES]);

    // SAFETY: this target has one thread.
    unsafe impl Sync for Allocator {}

    #[global_allocator]
    static ALLOCATOR: Allocator =
        Allocator([const { SpareBlocks { first: Cell::new(ptr::null_mut()), bytes: Cell::new(0) } }; CLASSES]);

    impl Allocator {
        /// The layout that `System` is asked for, and where such blocks are kept.
        #[inline(always)]
        fn class(&self, layout: Layout) -> (Layout, Option<&SpareBlocks>) {
            let class = layout.size().wrapping_sub(1) / STEP;
            match self.0.get(class).filter(|_| layout.align() <= ALIGN) {
                // SAFETY: the size is small, and the alignment is a power of two.
                Some(spare) => (unsafe { Layout::from_size_align_unchecked((class + 1) * STEP, ALIGN) }, Some(spare)),
                None => (layout, None),
            }
        }
    }

    // SAFETY: every block comes from `System` with its class's layout, which is at least as large and as aligned as
    // what was asked for, and goes back with the same. A failed allocation traps, so its count does not matter.
    unsafe impl GlobalAlloc for Allocator {
        #[inline(always)]
        unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
            let (layout, spare) = self.class(layout);
            IN_USE.with(|in_use| in_use.set(in_use.get() + layout.size() + OVERHEAD));
            let Some(spare) = spare.filter(|spare| !spare.first.get().is_null()) else {
                // SAFETY: the size is not zero, by the caller's promise.
                return unsafe { System.alloc(layout) };
            };
            spare.bytes.set(spare.bytes.get() - layout.size());
            // SAFETY: `dealloc` has written an address there.
            spare.first.replace(unsafe { spare.first.get().cast::<*mut u8>().read() })
        }

        #[inline(always)]
        unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
            let (layout, spare) = self.class(layout);
            IN_USE.with(|in_use| in_use.set(in_use.get() - layout.size() - OVERHEAD));
            let Some(spare) = spare.filter(|spare| spare.bytes.get() + layout.size() <= SPARE_BYTES) else {
                // SAFETY: it came from `System` with this layout.
                return unsafe { System.dealloc(block, layout) };
            };
            spare.bytes.set(spare.bytes.get() + layout.size());
            // SAFETY: the block is ours again, and is large and aligned enough for an address.
            unsafe { block.cast::<*mut u8>().write(spare.first.replace(block)) };
        }

        unsafe fn realloc(&self, block: *mut u8, layout: Layout, size: usize) -> *mut u8 {
            // SAFETY: the caller promises that this size is valid with this alignment.
            let wanted = unsafe { Layout::from_size_align_unchecked(size, layout.align()) };
            match (self.class(layout), self.class(wanted)) {
                ((old, _), (new, _)) if old == new => block,
                ((_, None), (_, None)) => {
                    IN_USE.with(|in_use| in_use.set(in_use.get() - layout.size() + size));
                    // SAFETY: neither layout was changed on its way to `System`.
                    unsafe { System.realloc(block, layout, size) }
                }
                // SAFETY: the two blocks are distinct, and each has at least the bytes that are copied.
                _ => unsafe {
                    let moved = self.alloc(wanted);
                    if !moved.is_null() {
                        moved.copy_from_nonoverlapping(block, layout.size().min(size));
                        self.dealloc(block, layout);
                    }
                    moved
                },
            }
        }
    }
}
