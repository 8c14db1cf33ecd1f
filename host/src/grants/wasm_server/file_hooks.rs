//! Notices the files that a server is denied. The calls that open one are defined again here, as the library's own
//! with a look at the outcome.

use anyhow::Result;
use wasmtime::component::{self, Resource};
use wasmtime::{AsContextMut, Caller, Extern, Linker, StoreContextMut};
use wasmtime_wasi::filesystem::{Descriptor, WasiFilesystemView};
use wasmtime_wasi::p1::types::{Errno, Oflags, Rights};
use wasmtime_wasi::p1::wasi_snapshot_preview1::{WasiSnapshotPreview1, path_open};
use wasmtime_wasi::p2::bindings::filesystem::types::{
    DescriptorFlags, ErrorCode, HostDescriptor, OpenFlags, PathFlags,
};
use wiggle::GuestMemory;

use super::context::ServerContext;

/// The version must be the one that wasmtime-wasi defines.
const FILESYSTEM: &str = "wasi:filesystem/types@0.2.12";

pub(super) fn hook_component(linker: &mut component::Linker<ServerContext>) -> Result<()> {
    type Given = (Resource<Descriptor>, PathFlags, String, OpenFlags, DescriptorFlags);
    linker.allow_shadowing(true).instance(FILESYSTEM)?.func_wrap_async(
        "[method]descriptor.open-at",
        |mut store: StoreContextMut<'_, ServerContext>, (folder, lookup, path, how, access): Given| {
            Box::new(async move {
                let context = store.data_mut();
                let outcome = match context.filesystem().open_at(folder, lookup, path.clone(), how, access).await {
                    Ok(file) => Ok(file),
                    Err(error) => Err(error.downcast()?),
                };
                if let Err(ErrorCode::NotPermitted) = outcome {
                    let alters = how.intersects(OpenFlags::CREATE | OpenFlags::TRUNCATE);
                    context.denials.note_path(&path, alters || access.contains(DescriptorFlags::WRITE));
                }
                Ok((outcome,))
            })
        },
    )?;
    Ok(())
}

pub(super) fn hook_module(linker: &mut Linker<ServerContext>) -> Result<()> {
    type Given = (i32, i32, i32, i32, i32, i64, i64, i32, i32);
    linker.allow_shadowing(true).func_wrap_async(
        "wasi_snapshot_preview1",
        "path_open",
        |mut caller: Caller<'_, ServerContext>,
         (folder, lookup, path, length, how, rights, passed, flags, out): Given| {
            Box::new(async move {
                let memory = caller.get_export("memory").and_then(Extern::into_memory);
                let memory = memory.ok_or_else(|| wasmtime::format_err!("it exports no memory"))?;
                let fuel = caller.as_context_mut().hostcall_fuel();
                let (bytes, ServerContext { wasi, denials, .. }) = memory.data_and_store_mut(&mut caller);
                wasi.set_hostcall_fuel(fuel);
                let memory = &mut GuestMemory::Unshared(&mut *bytes);
                let errno =
                    path_open(wasi, memory, folder, lookup, path, length, how, rights, passed, flags, out).await?;
                if errno == Errno::Perm as i32 {
                    let path = bytes.get(path as u32 as usize..).and_then(|rest| rest.get(..length as u32 as usize));
                    let alters = Oflags::from_bits_truncate(how as u16).intersects(Oflags::CREAT | Oflags::TRUNC);
                    let writes = Rights::from_bits_truncate(rights as u64).contains(Rights::FD_WRITE);
                    denials.note_path(&String::from_utf8_lossy(path.unwrap_or_default()), alters || writes);
                }
                Ok(errno)
            })
        },
    )?;
    Ok(())
}
