//! The storage service, for enclaves that have sockets but no files.
//!
//! A connection carries one request and its answer, as `docs/reference/enclave.md` describes. Nobody
//! needs to trust the service with secrets, since an enclave encrypts what it stores.

use std::fs::{self, DirBuilder, File};
use std::io::{self, ErrorKind, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};
use std::thread;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};

use crate::complain;
use crate::peer::owner_of_peer;

const MAX_SIZE: u64 = 16 << 20;
const MAX_NAME: usize = 128;
const WORKERS: usize = 4;
const TIMEOUT: Duration = Duration::from_secs(30);

const DONE: u8 = 0;
const ABSENT: u8 = 1;
const FAILED: u8 = 2;

/// A folder of files.
pub struct Store(PathBuf);

impl Store {
    /// Makes the folder if it is missing.
    pub fn open(folder: &Path) -> Result<Self> {
        let made = DirBuilder::new().recursive(true).mode(0o700).create(folder);
        made.with_context(|| format!("cannot create the store {folder:?}"))?;
        Ok(Self(folder.into()))
    }

    /// Serves for ever.
    pub fn serve(&self, listener: &TcpListener) {
        let work = || {
            for client in listener.incoming() {
                if let Err(error) = client.and_then(|client| self.answer(&client)) {
                    complain(&anyhow::anyhow!("lost a client of the store: {error}"));
                }
            }
        };
        thread::scope(|scope| (0..WORKERS).for_each(|_| drop(scope.spawn(work))));
    }

    fn answer(&self, mut client: &TcpStream) -> io::Result<()> {
        // Any user can reach the loopback interface. Another is not even waited for.
        if owner_of_peer(client)? != Some(rustix::process::geteuid().as_raw()) {
            return Err(io::Error::other("it is another user's"));
        }
        client.set_read_timeout(Some(TIMEOUT))?;
        client.set_write_timeout(Some(TIMEOUT))?;
        let (status, body) = match self.obey(client) {
            Ok(Some(body)) => (DONE, body),
            Ok(None) => (ABSENT, Vec::new()),
            Err(error) => (FAILED, format!("{error:#}").into()),
        };
        let size = (body.len() as u32).to_be_bytes();
        client.write_all(&[&[status], &size[..], &body].concat())
    }

    fn obey(&self, mut client: impl Read) -> Result<Option<Vec<u8>>> {
        let mut header = [0; 6];
        client.read_exact(&mut header)?;
        let [action, name_size, size @ ..] = header;
        let size = u32::from_be_bytes(size);
        ensure!(
            u64::from(size) <= MAX_SIZE,
            "a file has at most {MAX_SIZE} bytes"
        );
        let mut rest = vec![0; usize::from(name_size) + size as usize];
        client.read_exact(&mut rest)?;
        let (name, contents) = rest.split_at(name_size.into());

        let path = self.path(&String::from_utf8_lossy(name))?;
        let result = match action {
            b'R' => read(&path),
            b'W' => self.write(&path, contents).map(|()| Vec::new()),
            b'D' => (fs::remove_file(&path).and_then(|()| self.sync())).map(|()| Vec::new()),
            _ => bail!("the action {action} is unknown"),
        };
        match result {
            // A folder that has gone must not pass for an empty one.
            Err(error)
                if error.kind() == ErrorKind::NotFound && action != b'W' && self.0.is_dir() =>
            {
                Ok(None)
            }
            result => result.map(Some).with_context(|| format!("{path:?}")),
        }
    }

    fn path(&self, name: &str) -> Result<PathBuf> {
        let is_plain = |c: char| c.is_ascii_alphanumeric() || "._-".contains(c);
        ensure!(
            (1..=MAX_NAME).contains(&name.len())
                && name.chars().all(is_plain)
                && !name.starts_with('.'),
            "{name:?} is not 1 to {MAX_NAME} letters, digits, dots, hyphens and underscores, with no dot first"
        );
        Ok(self.0.join(name))
    }

    /// A draft's name starts with a dot, so no request can reach it.
    fn write(&self, path: &Path, contents: &[u8]) -> io::Result<()> {
        let mut draft = tempfile::NamedTempFile::with_prefix_in(".draft", &self.0)?;
        draft.write_all(contents)?;
        draft.as_file().sync_all()?;
        draft.persist(path)?;
        self.sync()
    }

    fn sync(&self) -> io::Result<()> {
        File::open(&self.0)?.sync_all()
    }
}

fn read(path: &Path) -> io::Result<Vec<u8>> {
    let mut contents = Vec::new();
    (File::open(path)?.take(MAX_SIZE + 1)).read_to_end(&mut contents)?;
    match contents.len() as u64 {
        ..=MAX_SIZE => Ok(contents),
        _ => Err(ErrorKind::FileTooLarge.into()),
    }
}

#[cfg(test)]
mod tests {
    use nestedsgx_enclave::store::Store as Client;

    use super::*;

    fn start(folder: &Path) -> Client {
        let (store, listener) = (
            Store::open(folder),
            TcpListener::bind("127.0.0.1:0").unwrap(),
        );
        let client = Client::at(listener.local_addr().unwrap());
        thread::spawn(move || store.unwrap().serve(&listener));
        client
    }

    #[test]
    fn a_file_is_written_replaced_and_removed() {
        let scratch = tempfile::tempdir().unwrap();
        let folder = scratch.path().join("new/store");
        let client = start(&folder);
        assert_eq!(client.read("a.b_c-1").unwrap(), None);
        for contents in [vec![7; MAX_SIZE as usize], Vec::new(), b"text".into()] {
            client.write("a.b_c-1", &contents).unwrap();
            assert!(client.read("a.b_c-1").unwrap() == Some(contents));
        }
        assert!(
            client
                .write("a.b_c-1", &vec![7; MAX_SIZE as usize + 1])
                .is_err()
        );
        assert_eq!(fs::read(folder.join("a.b_c-1")).unwrap(), b"text");
        for _ in 0..2 {
            client.remove("a.b_c-1").unwrap();
        }
        fs::remove_dir(&folder).expect("nothing is left");
        assert!(client.read("a").is_err() && client.write("a", b"").is_err());
    }

    #[test]
    fn no_name_leads_out_of_the_folder() {
        let scratch = tempfile::tempdir().unwrap();
        let client = start(&scratch.path().join("store"));
        let outside = scratch.path().join("outside");
        for name in [
            "",
            ".",
            "..",
            "../outside",
            outside.to_str().unwrap(),
            "é",
            &"a".repeat(129),
        ] {
            let error = client.write(name, b"x").unwrap_err().to_string();
            assert!(error.contains("letters, digits"), "{error}");
        }
        assert!(!outside.exists());
    }
}
