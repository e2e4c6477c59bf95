//! The user's private folder, with an [`Entry`] for each of their VMs.

use std::fs::{self, DirBuilder, File};
use std::io::{self, ErrorKind};
use std::os::unix::fs::{DirBuilderExt, MetadataExt, OpenOptionsExt};
use std::os::unix::net::UnixListener;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use rustix::process::geteuid;

use super::entry::path_in;
use super::{Entry, Name, Record, State};
use crate::report::report;

/// The folder, locked. Entries come and go only under this lock, which nobody holds for long.
/// The folder itself goes when it is empty.
pub struct Registry {
    path: PathBuf,
    folder: File,
}

/// What there is under a name.
pub enum Found {
    Nothing,
    Live(Entry),
    /// The VM has ended for this reason, and its entry has now been removed.
    Ended(Record, String),
}

impl Registry {
    /// Waits for the lock.
    pub fn lock() -> Result<Self> {
        let user = geteuid().as_raw();
        // After `su`, the variable may still name another user's folder.
        let is_ours = |folder: &PathBuf| folder.metadata().is_ok_and(|it| it.uid() == user);
        let runtime = std::env::var_os("XDG_RUNTIME_DIR").map(PathBuf::from);
        let path = match runtime.filter(|folder| folder.is_absolute() && is_ours(folder)) {
            Some(runtime) => runtime.join("nestedsgx"),
            None => format!("/tmp/nestedsgx-{user}").into(),
        };
        Self::lock_at(&path).with_context(|| {
            format!(
                "cannot keep the list of VMs in {path:?}; set XDG_RUNTIME_DIR to a folder of yours"
            )
        })
    }

    fn lock_at(path: &Path) -> Result<Self> {
        // The last holder may remove the folder at any point before we have the lock.
        loop {
            match DirBuilder::new().mode(0o700).create(path) {
                Err(error) if error.kind() == ErrorKind::AlreadyExists => {}
                result => result?,
            }
            let flags = libc::O_DIRECTORY | libc::O_NOFOLLOW;
            let folder = match File::options().read(true).custom_flags(flags).open(path) {
                Err(error) if error.kind() == ErrorKind::NotFound => continue,
                result => result?,
            };
            let opened = folder.metadata()?;
            ensure!(opened.uid() == geteuid().as_raw(), "it is another user's");
            ensure!(opened.mode() & 0o077 == 0, "other users have access to it");
            folder.lock()?;
            if path.metadata().is_ok_and(|now| now.ino() == opened.ino()) {
                let path = path.to_owned();
                return Ok(Self { path, folder });
            }
        }
    }

    /// The names that have an entry, in order.
    pub fn names(&self) -> Result<Vec<Name>> {
        let entries = fs::read_dir(path_in(&self.folder, "."))?.flatten();
        let names = entries.filter_map(|entry| entry.file_name().to_str()?.parse().ok());
        let mut names: Vec<Name> = names.collect();
        names.sort();
        Ok(names)
    }

    /// Looks a VM up, and cleans up after it if it has ended.
    pub fn find(&self, name: &Name) -> Result<Found> {
        let entry = match Entry::open(&self.place(name)) {
            Err(error) if error.kind() == ErrorKind::NotFound => return Ok(Found::Nothing),
            result => result.with_context(|| format!("cannot open the entry of {name}"))?,
        };
        let Some(reason) = entry.ending() else {
            return Ok(Found::Live(entry));
        };
        let mut record = entry.record();
        (self.remove(name)).with_context(|| format!("cannot remove the entry of {name}"))?;
        Ok(match std::mem::replace(&mut record.state, State::Ended) {
            // Its `start` has failed, so the user knows.
            State::Starting => Found::Nothing,
            _ => Found::Ended(record, reason),
        })
    }

    /// Makes this process the keeper of a new VM, unless one has the name.
    pub fn claim(self, name: &Name, record: Record) -> Result<Option<Claim>> {
        match self.find(name)? {
            Found::Live(_) => return Ok(None),
            Found::Ended(_, reason) => {
                report(format_args!("the last VM named {name} has ended: {reason}"))
            }
            Found::Nothing => {}
        }
        let occupy = || -> io::Result<_> {
            DirBuilder::new().mode(0o700).create(self.place(name))?;
            let entry = Entry::open(&self.place(name))?;
            Ok((entry.occupy(&record)?, entry))
        };
        let (socket, entry) =
            occupy().with_context(|| format!("cannot write to {:?}", self.path))?;
        Ok(Some(Claim {
            registry: self.path.clone(),
            name: name.clone(),
            entry,
            record,
            socket,
        }))
    }

    fn place(&self, name: &Name) -> PathBuf {
        path_in(&self.folder, name.as_str())
    }

    fn remove(&self, name: &Name) -> io::Result<()> {
        fs::remove_dir_all(self.place(name))
    }
}

impl Drop for Registry {
    fn drop(&mut self) {
        let _ = fs::remove_dir(&self.path);
    }
}

/// A keeper's own entry. Unless it is [released](Self::release), it stays for the next command
/// to report.
pub struct Claim {
    registry: PathBuf,
    name: Name,
    entry: Entry,
    record: Record,
    pub(super) socket: UnixListener,
}

impl Claim {
    /// A full disk is no reason to stop the VM, so the record may fall behind.
    pub(super) fn set_state(&mut self, state: State) {
        self.record.state = state;
        let _ = self.entry.write(&self.record);
        super::notify::state(state);
    }

    /// A VM whose `start` has not returned yet stays `starting`, since `start` reports its end.
    pub(super) fn change_state(&mut self, state: State) {
        if self.has_run() {
            self.set_state(state);
        }
    }

    pub(super) fn note_power_off(&mut self) {
        self.record.powered_off = true;
        self.set_state(State::Stopping);
    }

    /// Whether the guest has powered off unasked.
    pub fn has_powered_off(&self) -> bool {
        self.record.powered_off
    }

    pub(super) fn is_reachable(&self) -> bool {
        self.entry.is_reachable()
    }

    /// Whether the user has been told that the VM is up.
    pub fn has_run(&self) -> bool {
        self.record.state != State::Starting
    }

    /// Leaves the entry behind, with the reason for the VM's end.
    pub fn abandon(self, reason: &str) -> Result<()> {
        Ok(self.entry.write_ending(reason)?)
    }

    /// Removes the entry.
    pub fn release(self) -> Result<()> {
        let registry = Registry::lock_at(&self.registry)?;
        // If someone has removed our folder, the name may be another VM's by now.
        if self.entry.is_at(&registry.place(&self.name)) {
            registry.remove(&self.name)?;
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use std::fs::Permissions;
    use std::os::unix::fs::{PermissionsExt, symlink};

    use super::*;

    fn claim(path: &Path) -> Option<Claim> {
        let record = Record {
            state: State::Running,
            ..Record::default()
        };
        let registry = Registry::lock_at(path).unwrap();
        registry.claim(&"a".parse().unwrap(), record).unwrap()
    }

    fn find(path: &Path) -> String {
        let found = Registry::lock_at(path).unwrap().find(&"a".parse().unwrap());
        match found.unwrap() {
            Found::Nothing => "nothing".to_owned(),
            Found::Live(_) => "live".to_owned(),
            Found::Ended(_, reason) => reason,
        }
    }

    #[test]
    fn of_many_claims_at_once_one_wins_and_its_release_leaves_nothing() {
        let scratch = tempfile::tempdir().unwrap();
        // This is too long for the address of a socket.
        let path = scratch.path().join("long".repeat(50));
        let claims = std::thread::scope(|scope| {
            let threads = [(); 8].map(|()| scope.spawn(|| claim(&path)));
            threads.map(|thread| thread.join().unwrap())
        });
        let [winner] = <[_; 1]>::try_from(Vec::from_iter(claims.into_iter().flatten()))
            .ok()
            .unwrap();
        assert_eq!(find(&path), "live");
        winner.release().unwrap();
        assert!(!path.exists());
    }

    #[test]
    fn an_end_is_reported_once() {
        let scratch = tempfile::tempdir().unwrap();
        let path = scratch.path().join("registry");
        claim(&path).unwrap().abandon("it broke").unwrap();
        assert_eq!([find(&path), find(&path)], ["it broke", "nothing"]);
        drop(claim(&path));
        assert_eq!(find(&path), "its keeper was killed");
        assert!(!path.exists());
    }

    #[test]
    fn a_keeper_whose_folder_was_removed_leaves_its_successors_alone() {
        let scratch = tempfile::tempdir().unwrap();
        let path = scratch.path().join("registry");
        let first = claim(&path).unwrap();
        fs::remove_dir_all(&path).unwrap();
        let _second = claim(&path).unwrap();
        assert!(!first.is_reachable());
        first.release().unwrap();
        assert_eq!(find(&path), "live");
    }

    #[test]
    fn a_folder_that_others_can_reach_or_a_link_is_refused() {
        let scratch = tempfile::tempdir().unwrap();
        let (path, link) = (scratch.path().join("real"), scratch.path().join("link"));
        DirBuilder::new().mode(0o700).create(&path).unwrap();
        symlink(&path, &link).unwrap();
        assert!(Registry::lock_at(&link).is_err());
        fs::set_permissions(&path, Permissions::from_mode(0o701)).unwrap();
        let error = Registry::lock_at(&path).err().unwrap();
        assert_eq!(error.to_string(), "other users have access to it");
    }
}
