//! Builds the guest for wasm, makes it a component, and precompiles it. It installs no tool.

#[path = "src/wasm/settings.rs"]
mod settings;

use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

use anyhow::{Context, Result, ensure};

const WASM_TARGET: &str = "wasm32-unknown-unknown";

fn main() -> Result<()> {
    let workspace = PathBuf::from(env::var("CARGO_MANIFEST_DIR")?).join("..");
    let out = PathBuf::from(env::var("OUT_DIR")?);
    for input in ["guest/src", "guest/Cargo.toml", "gate", "common", "wit", "Cargo.toml", "Cargo.lock"] {
        println!("cargo::rerun-if-changed={}", workspace.join(input).display());
    }
    require_wasm_target()?;
    let module = fs::read(build_guest(&workspace, &out)?)?;
    let component = wit_component::ComponentEncoder::default().validate(true).module(&module)?.encode()?;
    fs::write(out.join("bridge.cwasm"), precompile(&component)?)?;
    fs::write(out.join("bridge.wasm"), component)?;
    Ok(())
}

fn require_wasm_target() -> Result<()> {
    let output =
        Command::new(env::var("RUSTC")?).args(["--print", "target-libdir", "--target", WASM_TARGET]).output()?;
    ensure!(
        Path::new(String::from_utf8(output.stdout)?.trim()).is_dir(),
        "this Rust has no {WASM_TARGET} target. Add it with `rustup target add {WASM_TARGET}`, or build with `./x build`."
    );
    Ok(())
}

fn build_guest(workspace: &Path, out: &Path) -> Result<PathBuf> {
    // One folder for every profile and target, and for clippy, so that the guest is built once.
    let above_profile = out.ancestors().nth(4).context("OUT_DIR lies in no target folder")?;
    let is_of_target = above_profile.ends_with(env::var("TARGET")?);
    let target_dir = if is_of_target { above_profile.with_file_name("guest") } else { above_profile.join("guest") };
    let cargo_home = env::var_os("CARGO_HOME")
        .map(PathBuf::from)
        .or_else(|| Some(env::home_dir()?.join(".cargo")))
        .context("no home folder")?;
    let flags = ["-Ctarget-feature=+simd128".to_owned(), format!("--remap-path-prefix={}=cargo", cargo_home.display())];
    let status = Command::new(env::var("CARGO")?)
        .current_dir(workspace)
        .args(["rustc", "--locked", "--package=mcp-bridge-guest", "--crate-type=cdylib", "--profile=component"])
        .args(["--target", WASM_TARGET, "--target-dir"])
        .arg(&target_dir)
        // The linker would pad every index to five bytes.
        .args(["--", "-Clink-arg=--compress-relocations"])
        .env("CARGO_ENCODED_RUSTFLAGS", flags.join("\x1f"))
        .env_remove("RUSTC_WORKSPACE_WRAPPER")
        .status()?;
    ensure!(status.success(), "the guest did not build");
    Ok(target_dir.join(WASM_TARGET).join("component/mcp_bridge_guest.wasm"))
}

/// For any CPU of the target, not the one that builds. The result is empty for an architecture
/// for which this compiler has no back end; the host then compiles at its first start.
fn precompile(component: &[u8]) -> Result<Vec<u8>> {
    let arch = env::var("CARGO_CFG_TARGET_ARCH")?;
    if arch != env::consts::ARCH && !(arch == "aarch64" && cfg!(feature = "precompile-aarch64")) {
        return Ok(Vec::new());
    }
    let mut config = settings::config(env::var_os("CARGO_CFG_WINDOWS").is_some());
    config.target(&env::var("TARGET")?)?;
    if arch == "x86_64" {
        for feature in ["has_sse3", "has_ssse3", "has_sse41", "has_sse42", "has_popcnt"] {
            // SAFETY: wasmtime refuses to load the result on a CPU that lacks one of these.
            #[allow(unsafe_code)]
            unsafe {
                config.cranelift_flag_enable(feature)
            };
        }
    }
    Ok(wasmtime::Engine::new(&config)?.precompile_component(component)?)
}
