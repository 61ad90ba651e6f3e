//! Bundles and checkpoints: files of one JSON object a line, whose last line signs all the others.

use std::fs::{self, File};
use std::io::{self, BufRead, BufReader, BufWriter, Read, Write};
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use sha2::{Digest as _, Sha256};

use super::Standing;
use crate::journal::{StoredEntry, to_json};
use crate::run::RunRow;
use crate::store::private_file;
use crate::{Digest, Error, ErrorCode, Keys, MAX_PAYLOAD_BYTES, Payload, Result, RunId, Timestamp};

const FORMAT: u32 = 1;
/// Room for the largest entry, with every character escaped.
const MAX_LINE_BYTES: usize = 8 * MAX_PAYLOAD_BYTES;
const MAX_TITLE_BYTES: usize = 1 << 20;

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize, strum::Display)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub(crate) enum Contents {
    Bundle,
    Checkpoint,
}

/// The first line.
#[derive(Serialize, Deserialize)]
struct Title {
    tollgate: Contents,
    format: u32,
    store: String,
    at: Timestamp,
    by: String,
}

/// Where a run's chain ends. In a bundle its entries follow.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Head {
    #[serde(rename = "id")]
    pub run: RunId,
    pub last_seq: u64,
    pub head: Digest,
    /// Left out of a checkpoint, and of a run that has been erased.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub salt: String,
}

impl Head {
    pub fn of(row: &RunRow) -> Self {
        Self { run: row.id, last_seq: row.last_seq, head: row.head.clone(), salt: row.salt.clone() }
    }
}

/// What a reader of journals meets, in a store or in a file.
pub(crate) enum Part {
    Run(Head),
    Entry(StoredEntry),
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Line {
    Run(Head),
    /// The payload is a string, as the body is, because its exact text was hashed.
    Entry {
        seq: u64,
        body: String,
        entry_hash: Digest,
        payload: Option<String>,
        signature: Option<String>,
    },
    Seal(String),
}

fn seal_text(lines: &Sha256) -> String {
    format!("tollgate file {}", const_hex::encode(lines.clone().finalize()))
}

fn at_path(path: &Path) -> impl Fn(io::Error) -> Error {
    move |error| Error::invalid(error).about(path.display())
}

/// A file that is being written. It is removed unless it gets its seal.
pub(crate) struct Writer {
    file: BufWriter<File>,
    path: PathBuf,
    lines: Sha256,
    is_sealed: bool,
}

impl Writer {
    /// Makes a file that only its owner can read. It replaces nothing: an old one may be the only evidence left.
    pub fn create(path: &Path, tollgate: Contents, store: &str, at: Timestamp, by: &str) -> Result<Self> {
        let file = private_file().create_new(true).open(path).map_err(|error| match error.kind() {
            io::ErrorKind::AlreadyExists => {
                Error::conflict(format_args!("{} exists already", path.display()))
            }
            _ => at_path(path)(error),
        })?;
        let mut writer =
            Self { file: BufWriter::new(file), path: path.into(), lines: Sha256::new(), is_sealed: false };
        writer.line(&Title { tollgate, format: FORMAT, store: store.into(), at, by: by.into() })?;
        Ok(writer)
    }

    pub fn write(&mut self, part: Part) -> Result<()> {
        self.line(&match part {
            Part::Run(head) => Line::Run(head),
            Part::Entry(StoredEntry { seq, body, hash, payload, signature, .. }) => {
                let payload = payload.map(|payload| payload.as_str().to_owned());
                Line::Entry { seq, body, entry_hash: hash, payload, signature }
            }
        })
    }

    /// Signs the file, and makes it durable.
    pub fn seal(mut self, keys: &Keys) -> Result<()> {
        self.line(&Line::Seal(keys.sign(&seal_text(&self.lines))?))?;
        let mut sync = || {
            self.file.flush()?;
            self.file.get_ref().sync_all()?;
            let path = std::path::absolute(&self.path)?;
            path.parent().filter(|_| cfg!(unix)).map_or(Ok(()), |folder| File::open(folder)?.sync_all())
        };
        sync().map_err(at_path(&self.path))?;
        self.is_sealed = true;
        Ok(())
    }

    fn line(&mut self, line: &impl Serialize) -> Result<()> {
        let text = to_json(line) + "\n";
        self.lines.update(&text);
        self.file.write_all(text.as_bytes()).map_err(at_path(&self.path))
    }
}

impl Drop for Writer {
    fn drop(&mut self) {
        if !self.is_sealed {
            _ = fs::remove_file(&self.path);
        }
    }
}

/// A file that is read a line at a time. Nothing in it is vouched for until its [seal](Self::check_seal) is checked.
pub(crate) struct Reader {
    /// The id of the store that it came from.
    pub store: String,
    file: BufReader<File>,
    path: PathBuf,
    number: u64,
    lines: Sha256,
    /// The signature, and the text that it should sign.
    seal: Option<(String, String)>,
}

impl Reader {
    pub fn open(path: &Path, contents: Contents) -> Result<Self> {
        let file = BufReader::new(File::open(path).map_err(at_path(path))?);
        let mut reader = Self {
            store: String::new(),
            file,
            path: path.into(),
            number: 0,
            lines: Sha256::new(),
            seal: None,
        };
        let title =
            reader.line(MAX_TITLE_BYTES)?.and_then(|line| serde_json::from_slice::<Title>(&line).ok());
        match title.filter(|title| title.tollgate == contents) {
            Some(Title { format: FORMAT, store, .. }) => Ok(Self { store, ..reader }),
            Some(_) => Err(reader
                .fault("has a newer format; upgrade Tollgate")
                .with_code(ErrorCode::RuntimeUpdating)),
            None => Err(reader.fault(format_args!("is not a Tollgate {contents}"))),
        }
    }

    /// The next part, until the seal. A file that ends without one is an error.
    pub fn next(&mut self) -> Result<Option<Part>> {
        let signed = self.lines.clone();
        let line =
            self.line(MAX_LINE_BYTES)?.ok_or_else(|| self.fault("has been cut short: it has no seal"))?;
        let line = serde_json::from_slice(&line)
            .map_err(|_| self.fault(format_args!("is damaged at line {}", self.number)));
        Ok(match line? {
            Line::Run(head) => Some(Part::Run(head)),
            Line::Entry { seq, body, entry_hash: hash, payload, signature } => {
                let payload = payload.map(|text| Payload(text.into()));
                Some(Part::Entry(StoredEntry { seq, body, hash, payload, evidence: None, signature }))
            }
            Line::Seal(_) if self.line(MAX_LINE_BYTES)?.is_some() => {
                return Err(self.fault("goes on after its seal"));
            }
            Line::Seal(signature) => {
                self.seal = Some((signature, seal_text(&signed)));
                None
            }
        })
    }

    pub fn check_seal(&self, keys: &Keys) -> Result<()> {
        match self.seal.as_ref().map(|(signature, text)| keys.check(text, signature)) {
            Some(Standing::Good) => Ok(()),
            Some(Standing::Untrusted(id)) => {
                let fault = self.fault(format_args!("is signed by key {id}, which is not trusted"));
                Err(fault.with_code(ErrorCode::UntrustedSigner))
            }
            _ => Err(self.fault("has been changed since it was signed")),
        }
    }

    /// The next line that is not blank. It is hashed as it was written, whatever became of its ending on the way.
    fn line(&mut self, limit: usize) -> Result<Option<Vec<u8>>> {
        loop {
            // Doubling from a power of two, it stops at the limit and not at nearly twice that.
            let mut line = Vec::with_capacity(self.file.capacity().next_power_of_two());
            let read = self.file.by_ref().take(limit as u64).read_until(b'\n', &mut line);
            if read.map_err(at_path(&self.path))? == 0 {
                return Ok(None);
            }
            self.number += 1;
            if line.len() == limit {
                let fault = format_args!("is over the limit of {} MiB at line {}", limit >> 20, self.number);
                return Err(self.fault(fault).with_code(ErrorCode::LimitExceeded));
            }
            let text = line.trim_prefix("\u{feff}".as_bytes()).trim_ascii();
            if text.contains(&0) || str::from_utf8(text).is_err() {
                return Err(self.fault(format_args!("is not UTF-8 text at line {}", self.number)));
            }
            if !text.is_empty() {
                self.lines.update(text);
                self.lines.update("\n");
                return Ok(Some(text.to_vec()));
            }
        }
    }

    fn fault(&self, what: impl std::fmt::Display) -> Error {
        Error::invalid(format_args!("{} {what}", self.path.display()))
    }
}
