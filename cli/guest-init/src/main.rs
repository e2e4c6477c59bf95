//! The first process of the guest. It gives programs the host's files and standard streams.
//!
//! For `nestedsgx run` it attends to one program itself, and powers off. In a VM that stays up, it
//! starts a copy of itself as the attendant of each program.

mod aesm;
mod attendant;
mod devices;
mod files;
mod forward;
mod host_files;
mod kept;
mod modules;
mod network;
mod notices;
mod ports;
mod program;
mod settings;
mod stdio;
mod system;

use anyhow::Result;
use nestedsgx_link::kept::{INIT_ARGUMENT, Owner};
use nestedsgx_link::{INIT_FATAL, INIT_PREFIX, LINK_PORT};
use rustix::process::{Pid, getpid, getppid};
use rustix::system::{RebootCommand, reboot};

fn main() {
    if was_given(kept::ATTEND) && getppid() == Some(Pid::INIT) {
        // A failure closes the link, and the user's command reports that.
        return kept::attend().unwrap_or_else(|error| announce(&format!("{error:#}")));
    }
    // Anywhere else, what follows would mount over the machine's files and power it off.
    assert!(
        getpid().is_init(),
        "this program runs only as the init of a guest"
    );
    if let Err(error) = serve(was_given(INIT_ARGUMENT)) {
        eprintln!("{INIT_FATAL}{error:#}");
    }
    reboot(RebootCommand::PowerOff).expect("init may power off");
}

/// Whether this process has that argument. Linux gives init the words that it does not know itself.
fn was_given(word: &str) -> bool {
    std::env::args_os().any(|argument| argument == word)
}

/// Leaves a line in the boot log, which `run` shows if the boot gets stuck.
fn announce(step: &str) {
    eprintln!("{INIT_PREFIX}{step}");
}

/// Returns when the host asks for the power to go off.
fn serve(stays_up: bool) -> Result<()> {
    announce("loading modules");
    files::mount_dev()?;
    modules::load_group("base")?;
    let port = ports::open(LINK_PORT)?;
    if stays_up {
        return kept::serve(port);
    }
    attendant::attend(port, |system, program, now| {
        let owner = Owner {
            user: program.user.clone(),
            environment: program.environment.clone(),
            directory: program.directory.clone(),
        };
        system::prepare(system, &owner, now)?;
        files::enter_tree(system)?;
        system::finish(system, &owner)
    })
}
