//! A sum of bytes that many holders add to.

use std::cell::Cell;
use std::rc::Rc;

#[derive(Clone, Default)]
pub(crate) struct Meter(Rc<Cell<usize>>);

/// One holder's part of a sum. Dropping it takes the part out.
pub(crate) struct MeterShare {
    total: Rc<Cell<usize>>,
    bytes: usize,
}

impl Meter {
    pub(crate) fn total(&self) -> usize {
        self.0.get()
    }

    pub(crate) fn open(&self) -> MeterShare {
        MeterShare { total: self.0.clone(), bytes: 0 }
    }
}

impl MeterShare {
    pub(crate) fn bytes(&self) -> usize {
        self.bytes
    }

    pub(crate) fn set(&mut self, bytes: usize) {
        self.total.set(self.total.get() - self.bytes + bytes);
        self.bytes = bytes;
    }
}

impl Drop for MeterShare {
    fn drop(&mut self) {
        self.set(0);
    }
}
