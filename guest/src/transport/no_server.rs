//! The far end of a relay whose interceptors answer everything.

use super::{Transport, TransportCommand, TransportEvent};
use crate::ids::TransportTimer;
use crate::io::Io;
use crate::machine::Event;

#[derive(Default)]
pub(crate) struct NoServer {
    exit: Option<TransportEvent>,
}

impl Transport for NoServer {
    fn handle_command(&mut self, _: &mut Io, command: TransportCommand) {
        if let TransportCommand::EndInput = command {
            self.exit = Some(TransportEvent::Exited(0));
        }
    }

    fn handle_event(&mut self, _: &mut Io, event: Event) {
        if let Event::Failed(_) | Event::Shutdown = event {
            self.exit = Some(TransportEvent::Exited(0));
        }
    }

    fn handle_timer(&mut self, _: &mut Io, _: TransportTimer) {}

    fn poll(&mut self) -> Option<TransportEvent> {
        self.exit.take()
    }

    fn set_paused(&mut self, _: &mut Io, _: bool) {}

    fn is_congested(&self) -> bool {
        false
    }
}
