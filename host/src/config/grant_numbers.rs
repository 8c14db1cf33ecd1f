//! The numbers by which a core names its grants.

use crate::wasm::machine::Grant;

pub(crate) const BACK_END: Grant = 0;
/// Plugins have the numbers from here on, in order. Those of files follow.
pub(crate) const FIRST_PLUGIN: Grant = BACK_END + 1;
/// The core writes its reports of the server's state here. No file or plugin gets so high a number.
pub(crate) const STATUS: Grant = Grant::MAX;
/// A merger reads its members here. They have the numbers from 1 on, since it has no file or plugin.
pub(crate) const MEMBERS: Grant = STATUS - 1;
pub(crate) const CATALOG: Grant = STATUS - 2;
pub(crate) const CALLERS: Grant = STATUS - 3;
pub(crate) const REPORTS: Grant = STATUS - 4;
