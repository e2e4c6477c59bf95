//! A collector's folder. Each boot of the guest gets a numbered [`Part`] in it.
//!
//! Replacing a part's `head.json` is the one step that commits records. Bytes of `records` beyond
//! that head are what a killed collector has left, and the guest has not released them.

use std::fs::{self, DirBuilder, File, TryLockError};
use std::io::{self, BufReader, BufWriter, Seek, SeekFrom, Write};
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};
use nestedsgx_verifier::log::{self, Evidence, Head, Mark, Record, Records};
use nestedsgx_verifier::{Hex, Nonce, Reason, Refusal, json};
use p384::ecdsa::signature::{Signer, Verifier};
use p384::ecdsa::{Signature, SigningKey, VerifyingKey};
use serde::Deserialize;
use zerocopy::{IntoBytes, transmute};

use crate::evidence;

const HEAD: &str = "head.json";
const RECORDS: &str = "records";
/// The name of a new part or head until it is whole. Under the lock, one name is enough.
const DRAFT: &str = ".draft";

/// The records of one boot that follow each other, and the last head that was fetched with them.
#[derive(Clone)]
pub struct Part {
    pub number: u32,
    pub folder: PathBuf,
    /// Where the first record lies in its log.
    pub start: Mark,
    pub head: Head,
    pub nonce: Nonce,
    evidence: Evidence,
    receipt: Option<Signature>,
}

/// What a collector adds to the [`Evidence`] in `head.json`.
#[derive(Deserialize)]
struct Additions {
    nonce: Hex<64>,
    start: Hex<{ size_of::<Mark>() }>,
    receipt: Hex<96>,
}

impl Part {
    fn load(store: &Path, number: u32) -> Result<Self, Refusal> {
        let folder = store.join(part_name(number));
        evidence::load(&folder.join(HEAD), |file| {
            let evidence = Evidence::parse(file)?;
            let added: Additions = serde_json::from_slice(file).map_err(Refusal::malformed)?;
            Ok(Self {
                number,
                folder: folder.clone(),
                start: transmute!(added.start.0),
                head: evidence.head()?,
                nonce: added.nonce.0,
                receipt: Signature::from_slice(&added.receipt.0).ok(),
                evidence,
            })
        })
    }

    /// The contents of a file with the part's [`Evidence`].
    pub fn evidence_file(&self) -> Vec<u8> {
        self.evidence.to_json().to_string().into()
    }

    /// Anyone can boot the same image and start a log with the collector's public key. So the
    /// collector signs which head it has fetched, and where it has put it.
    fn receipt_message(&self) -> Vec<u8> {
        let place = [&self.number.to_le_bytes(), self.start.as_bytes()].concat();
        [b"NestedSGX kept 1", &place[..], self.head.as_bytes()].concat()
    }

    pub fn check_receipt(&self, key: &VerifyingKey) -> Result<(), Refusal> {
        match self
            .receipt
            .map(|receipt| key.verify(&self.receipt_message(), &receipt))
        {
            Some(Ok(())) => Ok(()),
            _ => Err(log::refusal(
                Reason::LogKeyMismatch,
                format!(
                    "no collector with this key has stored {:?} under that name",
                    self.folder
                ),
            )),
        }
    }

    pub fn records(&self) -> Result<impl Iterator<Item = Result<Record, Refusal>>, Refusal> {
        let path = self.folder.join(RECORDS);
        let file = File::open(&path)
            .map_err(|error| Refusal::malformed(format!("cannot read {path:?}: {error}")))?;
        let records = Records::new(BufReader::new(file), self.start, self.head.end);
        Ok(records.map(move |record| record.map_err(|refusal| evidence::in_file(&path, refusal))))
    }

    /// Checks the records against the head, which it does not check.
    pub fn check_records(&self) -> Result<(), Refusal> {
        self.records()?.try_for_each(|record| record.map(drop))
    }

    fn size(&self) -> u64 {
        self.head
            .end
            .bytes
            .get()
            .saturating_sub(self.start.bytes.get())
    }

    fn commit_head(&mut self, folder: &Path, key: &SigningKey) -> io::Result<()> {
        let receipt: Signature = key.sign(&self.receipt_message());
        let added = serde_json::json!({
            "nonce": hex::encode(self.nonce),
            "start": hex::encode(self.start.as_bytes()),
            "receipt": hex::encode(receipt.to_bytes()),
        });
        let mut draft = File::create(folder.join(DRAFT))?;
        draft
            .write_all(format!("{:#}\n", json::merge(self.evidence.to_json(), added)).as_bytes())?;
        draft.sync_all()?;
        self.receipt = Some(receipt);
        fs::rename(folder.join(DRAFT), folder.join(HEAD))?;
        File::open(folder)?.sync_all()
    }
}

fn part_name(number: u32) -> String {
    format!("{number:06}")
}

/// The parts in a folder, in order. The oldest may have been moved away, but none in between.
fn parts_in(path: &Path) -> Result<Vec<Part>, Refusal> {
    let names = fs::read_dir(path)
        .and_then(|entries| entries.map(|entry| Ok(entry?.file_name())).collect());
    let names: Vec<_> =
        names.map_err(|error| Refusal::malformed(format!("cannot read {path:?}: {error}")))?;
    let number = |name: &str| {
        name.parse()
            .ok()
            .filter(|number: &u32| part_name(*number) == name)
    };
    let mut numbers = Vec::from_iter(names.iter().filter_map(|name| number(name.to_str()?)));
    numbers.sort();
    if let Some(pair) = numbers.windows(2).find(|pair| pair[0] + 1 != pair[1]) {
        let message = format!("{path:?} lacks the part {}", part_name(pair[0] + 1));
        return Err(log::refusal(Reason::LogIncomplete, message));
    }
    numbers
        .into_iter()
        .map(|number| Part::load(path, number))
        .collect()
}

/// A folder that this process alone collects into.
pub struct Store {
    path: PathBuf,
    parts: Vec<Part>,
    _lock: File,
}

impl Store {
    /// The parts of a folder that must have some. This takes no lock, since committed records never change.
    pub fn read(path: &Path) -> Result<Vec<Part>, Refusal> {
        Some(parts_in(path)?)
            .filter(|parts| !parts.is_empty())
            .ok_or_else(|| {
                Refusal::malformed(format!(
                    "{path:?} holds no log; name the folder that `log collect` was given"
                ))
            })
    }

    /// Makes the folder if need be.
    pub fn lock(path: &Path) -> Result<Self> {
        let open = || {
            make_private(path)?;
            // No release may rest on a folder that a power cut would undo.
            for folder in path
                .canonicalize()?
                .ancestors()
                .skip(1)
                .flat_map(File::open)
            {
                let _ = folder.sync_all();
            }
            File::open(path)
        };
        let lock = open().with_context(|| format!("cannot make the folder {path:?}"))?;
        match lock.try_lock() {
            Err(TryLockError::WouldBlock) => bail!("another collector is using {path:?}"),
            result => result.with_context(|| format!("cannot lock {path:?}"))?,
        }
        Ok(Self {
            path: path.into(),
            parts: parts_in(path)?,
            _lock: lock,
        })
    }

    pub fn last_part(&self) -> Option<&Part> {
        self.parts.last()
    }

    /// The last part of the log with this head.
    pub fn part_of(&self, head: &Head) -> Option<&Part> {
        self.parts.iter().rfind(|part| part.head.id == head.id)
    }

    /// Makes a part that begins at `start`, and is stored by the next [`Self::commit`].
    pub fn new_part(&self, start: Mark, evidence: &Evidence) -> Result<Part> {
        let last = self.last_part().map_or(0, |part| part.number);
        let number = last
            .checked_add(1)
            .context("the folder has no number left")?;
        Ok(Part {
            number,
            folder: self.path.join(part_name(number)),
            start,
            head: Head {
                end: start,
                ..evidence.head()?
            },
            nonce: [0; _],
            evidence: evidence.clone(),
            receipt: None,
        })
    }

    /// Adds the records that lead from the part's head to the one in `evidence`. After `Ok`, all the
    /// part's records are on the disk. After an error or a crash, the folder has all the new
    /// ones or none.
    pub fn commit(
        &mut self,
        mut part: Part,
        records: impl Iterator<Item = Result<Record, Refusal>>,
        (evidence, nonce): (Evidence, Nonce),
        key: &SigningKey,
    ) -> Result<Part> {
        let place = self.parts.iter().position(|it| it.number == part.number);
        let folder = place.map_or(self.path.join(DRAFT), |_| part.folder.clone());
        let write = || -> Result<()> {
            make_private(&folder)?;
            append(&folder.join(RECORDS), part.size(), records)?;
            (part.head, part.evidence, part.nonce) = (evidence.head()?, evidence, nonce);
            part.commit_head(&folder, key)?;
            if place.is_none() {
                fs::rename(&folder, &part.folder)?;
            }
            // An earlier collector may have been killed right after that rename.
            Ok(File::open(&self.path)?.sync_all()?)
        };
        write().with_context(|| format!("cannot store the records in {folder:?}"))?;
        match place {
            Some(place) => self.parts[place] = part.clone(),
            None => self.parts.push(part.clone()),
        }
        Ok(part)
    }
}

/// Makes a folder for this user alone, because the arguments of programs may hold secrets.
fn make_private(path: &Path) -> io::Result<()> {
    DirBuilder::new().recursive(true).mode(0o700).create(path)
}

/// Writes `records` after the first `size` bytes of a file, in place of all that follows those.
fn append(
    path: &Path,
    size: u64,
    records: impl Iterator<Item = Result<Record, Refusal>>,
) -> Result<()> {
    let mut file = File::options()
        .write(true)
        .create(size == 0)
        .truncate(false)
        .open(path)?;
    if file.metadata()?.len() < size {
        bail!(log::refusal(
            Reason::LogIncomplete,
            format!("{path:?} has lost records that it had")
        ));
    }
    file.set_len(size)?;
    file.seek(SeekFrom::Start(size))?;
    let write = || -> Result<()> {
        let mut out = BufWriter::new(&file);
        for record in records {
            let Record { header, body } = record?;
            out.write_all(header.as_bytes())?;
            out.write_all(&body)?;
        }
        out.flush()?;
        Ok(file.sync_all()?)
    };
    write().inspect_err(|_| _ = file.set_len(size))
}
