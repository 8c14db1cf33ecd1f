//! The component's bindings. Their types are also the library's, so nothing is converted.

#![allow(unsafe_code, reason = "the generated exports follow the canonical ABI")]

use std::cell::RefCell;

use exports::mcp_bridge::core::machine::{self, Event, Outcome};
use exports::mcp_bridge::core::{edge, guards};
use mcp_bridge_common::config::Guard;

wit_bindgen::generate!({ path: "../wit", world: "guarded-bridge" });

struct Component;

impl machine::Guest for Component {
    type Bridge = RefCell<crate::Bridge>;
}

impl guards::Guest for Component {
    fn enforced() -> Vec<String> {
        Guard::ALL.map(|guard| guard.name().to_owned()).into()
    }
}

impl edge::Guest for Component {
    fn open(environment: Vec<(String, String)>, seed: Vec<u8>) -> Result<machine::Bridge, String> {
        crate::Bridge::for_request(&environment, &seed).map(|bridge| machine::Bridge::new(RefCell::new(bridge)))
    }
}

impl machine::GuestBridge for RefCell<crate::Bridge> {
    fn create(config: String, seed: Vec<u8>) -> Result<machine::Bridge, String> {
        crate::Bridge::new(&config, &seed).map(|bridge| machine::Bridge::new(Self::new(bridge)))
    }

    fn step(&self, now: u64, events: Vec<Event>) -> Outcome {
        self.borrow_mut().step(now, events)
    }
}

#[cfg(target_family = "wasm")]
export!(Component);
