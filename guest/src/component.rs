//! The component's exports.

#![allow(unsafe_code, reason = "the generated exports follow the canonical ABI")]

use std::cell::RefCell;

use mcp_bridge_common::config::Guard;

use crate::bindings::machine::{self, Event, Outcome};
use crate::bindings::{edge, guards};
use crate::bridge::Bridge;

struct Component;

impl machine::Guest for Component {
    type Bridge = RefCell<Bridge>;
}

impl machine::GuestBridge for RefCell<Bridge> {
    fn create(config: String, seed: Vec<u8>) -> Result<machine::Bridge, String> {
        Bridge::new(&config, &seed).map(|bridge| machine::Bridge::new(Self::new(bridge)))
    }

    fn step(&self, now: u64, events: Vec<Event>) -> Outcome {
        self.borrow_mut().step(now, events)
    }
}

impl edge::Guest for Component {
    fn open(environment: Vec<(String, String)>, seed: Vec<u8>) -> Result<machine::Bridge, String> {
        crate::edge::for_request(&environment, &seed).map(|bridge| machine::Bridge::new(RefCell::new(bridge)))
    }
}

impl guards::Guest for Component {
    fn enforced() -> Vec<String> {
        Guard::ALL.map(|guard| guard.name().to_owned()).into()
    }
}

#[cfg(target_family = "wasm")]
crate::bindings::export!(Component);
