//! The embedded core's machine code. On x86-64 Linux it runs where it lies in the binary, since a copy
//! would take a quarter of the start-up time and a seventh of the memory.

#![allow(unsafe_code, reason = "wasmtime cannot check machine code")]

pub(super) use os::{load, prepare};

#[repr(C, align(4096))]
struct PageAligned<T: ?Sized>(T);

static CODE: &PageAligned<[u8]> = &PageAligned(*include_bytes!(concat!(env!("OUT_DIR"), "/bridge.cwasm")));

#[cfg(all(target_os = "linux", target_arch = "x86_64"))]
mod os {
    use std::sync::Arc;
    use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

    use wasmtime::component::Component;
    use wasmtime::{Config, CustomCodeMemory, Engine, Result, ensure};

    /// wasmtime leaves memory that it did not map to one of these, and then all other code too.
    struct Publisher;

    impl CustomCodeMemory for Publisher {
        fn required_alignment(&self) -> usize {
            4096
        }

        fn publish_executable(&self, start: *const u8, length: usize) -> Result<()> {
            // SAFETY: these pages hold compiled code, and are read-only already. x86 needs no cache flush.
            let status = unsafe { libc::mprotect(start.cast_mut().cast(), length, libc::PROT_READ | libc::PROT_EXEC) };
            if status == 0 { Ok(()) } else { Err(std::io::Error::last_os_error().into()) }
        }

        /// Only called just before wasmtime unmaps what is its own.
        fn unpublish_executable(&self, _: *const u8, _: usize) -> Result<()> {
            Ok(())
        }
    }

    pub(in crate::wasm) fn prepare(config: &mut Config) -> &Config {
        config.with_custom_code_memory(Some(Arc::new(Publisher)))
    }

    pub(in crate::wasm) fn load(engine: &Engine) -> Result<Component> {
        // wasmtime knows code by its address.
        static IS_LOADED: AtomicBool = AtomicBool::new(false);
        ensure!(!IS_LOADED.swap(true, Relaxed), "the embedded core is loaded already");
        // SAFETY: our own build script compiled these bytes, and they never change or go away.
        unsafe { Component::deserialize_raw(engine, (&super::CODE.0).into()) }
    }
}

#[cfg(not(all(target_os = "linux", target_arch = "x86_64")))]
mod os {
    use wasmtime::component::Component;
    use wasmtime::{Config, Engine, Result};

    pub(in crate::wasm) fn prepare(config: &mut Config) -> &Config {
        config
    }

    pub(in crate::wasm) fn load(engine: &Engine) -> Result<Component> {
        // SAFETY: our own build script compiled these bytes.
        unsafe { Component::deserialize(engine, &super::CODE.0) }
    }
}
