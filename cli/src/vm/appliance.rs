//! The user's own guest with its machine and its network, which can be launched again and again.

use std::net::IpAddr;

use anyhow::{Result, bail};

use super::linux::add_network;
use super::{Card, Launch, Machine, OwnGuest, Wiring};
use crate::session::{Binding, Forward};

/// All that a launch needs. An emulated chip is part of the machine, so it outlasts a reboot.
pub struct Appliance {
    pub machine: Machine,
    /// It has no network of its own.
    pub guest: OwnGuest,
    /// Whether the guest can open connections through QEMU's user-mode network.
    pub network: bool,
    pub forwards: Vec<Binding>,
    pub card: Option<Card>,
}

impl Appliance {
    pub fn launch(&self, wiring: Wiring) -> Result<Launch> {
        let mut launch = self.machine.launch_with(wiring)?;
        self.guest.add_to(&self.machine, &mut launch)?;
        add_user_network(&mut launch, self.network, &self.forwards)?;
        if let Some(card) = &self.card {
            card.add_to(&mut launch)?;
        }
        Ok(launch)
    }
}

/// Adds a card on QEMU's user-mode network, if anything needs one.
pub(super) fn add_user_network(
    launch: &mut Launch,
    outbound: bool,
    forwards: &[Binding],
) -> Result<()> {
    let mut properties = String::from(if outbound { "" } else { ",restrict=on" });
    for Binding { address, ports } in forwards {
        let (IpAddr::V4(address), Forward { host, guest }) = (address, ports) else {
            bail!(
                "QEMU forwards only IPv4 to a guest of your own; for {address}, use --tap or --bridge"
            );
        };
        properties += &format!(",hostfwd=tcp:{address}:{host}-:{guest}");
    }
    if outbound || !forwards.is_empty() {
        add_network(launch, &properties);
    }
    Ok(())
}
