//! The roots of seal keys: one for each CPUSVN, fetched from the firmware on first use.

use crate::engine::Engine;
use crate::error::Result;
use crate::keys::{CpuSvn, Root};
use crate::platform::Platform;

/// How many roots of older platforms are kept.
const OLDER: usize = 8;

/// A cache. Enclaves choose the older CPUSVNs, but cannot push the current one out.
#[derive(Default)]
pub struct Roots {
    current: Option<(CpuSvn, Root)>,
    older: [Option<(CpuSvn, Root)>; OLDER],
    /// The entry of `older` that is replaced next.
    next: usize,
}

impl Roots {
    fn get(&self, wanted: CpuSvn) -> Option<&Root> {
        let mut entries = self.older.iter().chain([&self.current]).flatten();
        entries.find_map(|(cpusvn, root)| (*cpusvn == wanted).then_some(root))
    }

    fn room_for_older(&mut self) -> &mut Option<(CpuSvn, Root)> {
        let index = self.next;
        self.next = (index + 1) % OLDER;
        &mut self.older[index]
    }
}

impl<P: Platform> Engine<P> {
    /// The root for a CPUSVN that the platform's covers.
    pub(crate) fn sealing_root(&self, cpu: &mut P::Cpu, cpusvn: CpuSvn) -> Result<Root> {
        if let Some(root) = self.lock(cpu, &self.roots)?.get(cpusvn) {
            return Ok(root.clone());
        }
        // The host decides how long this takes, so the cache stays open meanwhile.
        let root = Root::new(self.platform.sealing_root(cpu, cpusvn.0)?);
        if let Ok(mut roots) = self.lock(cpu, &self.roots)
            && roots.get(cpusvn).is_none()
        {
            let entry = if cpusvn == self.keys.cpusvn {
                &mut roots.current
            } else {
                roots.room_for_older()
            };
            *entry = Some((cpusvn, root.clone()));
        }
        Ok(root)
    }
}
