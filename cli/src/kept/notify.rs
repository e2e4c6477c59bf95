//! Tells systemd of a VM's state, if a unit of `Type=notify` has started the keeper.

use sd_notify::NotifyState::{Ready, Status, Stopping};

use super::State;

/// A service manager that has gone is no reason to stop the VM.
pub fn state(state: State) {
    // A keeper in the background is not the service, whatever environment it has inherited.
    if super::spawn::is_keeper() {
        return;
    }
    let _ = match state {
        State::Running => sd_notify::notify(&[Ready, Status("running")]),
        State::Restarting => sd_notify::notify(&[Status("restarting")]),
        State::Stopping => sd_notify::notify(&[Stopping, Status("stopping")]),
        State::Starting | State::Ended => Ok(()),
    };
}
