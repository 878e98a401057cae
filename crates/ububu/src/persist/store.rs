//! The binary files: plans and checkpoints. This is the only module that knows bincode.
//!
//! A file is 8 magic bytes, a format version (u32), the payload's length (u64), the payload's
//! [`Fingerprint`] (32 digits), and the payload. The payload follows the order of the stored types' fields, so
//! any change to one of them needs a new version, and a migration from the old.

use std::fs::File;
use std::io::{self, Read};
use std::path::Path;

use bincode::config::Config;
use serde::Serialize;
use serde::de::DeserializeOwned;
use ububu_core::{Error, Fingerprint, Result};

use super::files::{check_writable, write_atomically};

/// The format that is written. Every earlier one is read.
const FORMAT: u32 = 2;
const HEADER: usize = 8 + 4 + 8 + 32;
/// The most bytes in a payload.
const LIMIT: usize = 1 << 34;

/// A kind of file.
#[derive(Clone, Copy)]
pub(crate) struct Store {
    name: &'static str,
    magic: &'static [u8; 8],
}

pub(crate) const PLAN: Store = Store { name: "plan", magic: b"\x89ububu-p" };
pub(crate) const CHECKPOINT: Store = Store { name: "checkpoint", magic: b"\x89ububu-c" };

/// A file's contents, in the structs of its format.
pub(super) enum Stored<First, Second> {
    Format1(First),
    Format2(Second),
}

fn encoding() -> impl Config {
    bincode::config::standard().with_limit::<LIMIT>()
}

/// A file's checksum. From format 2 on it covers the format's number too, so that damage cannot change that.
fn sealed(format: u64, payload: &[u8]) -> String {
    let fingerprint = Fingerprint::default().with(payload);
    if format == 1 { fingerprint } else { fingerprint.with(format.to_le_bytes()) }.to_string()
}

/// The checksum of a value that is stored elsewhere.
pub(crate) fn checksum(contents: &impl Serialize) -> String {
    let bytes = bincode::serde::encode_to_vec(contents, encoding()).expect("plain data can be encoded");
    Fingerprint::default().with(bytes).to_string()
}

/// The start of a file, which differs for any other contents. `None` if there is no file.
pub(crate) fn header(path: &Path) -> Option<Vec<u8>> {
    let mut header = Vec::new();
    File::open(path).ok()?.take(HEADER as u64).read_to_end(&mut header).ok().map(|_| header)
}

impl Store {
    /// Returns the file's [`header`].
    pub fn save(self, path: &Path, contents: &impl Serialize) -> Result<Vec<u8>> {
        let mut bytes = vec![0; HEADER];
        let length = bincode::serde::encode_into_std_write(contents, &mut bytes, encoding())
            .map_err(|error| Error::Write(format!("cannot encode the {}: {error}", self.name)))?;
        if length > LIMIT {
            return Err(Error::Write(format!(
                "the {} takes {length} bytes, and the limit is 2³⁴",
                self.name
            )));
        }
        let checksum = sealed(FORMAT.into(), &bytes[HEADER..]);
        let header =
            [self.magic, &FORMAT.to_le_bytes()[..], &(length as u64).to_le_bytes(), checksum.as_bytes()];
        bytes[..HEADER].copy_from_slice(&header.concat());
        write_atomically(path, &bytes).map(|()| header.concat())
    }

    pub(super) fn open<First: DeserializeOwned, Second: DeserializeOwned>(
        self,
        path: &Path,
    ) -> Result<Stored<First, Second>> {
        fn decode<T: DeserializeOwned>(payload: &[u8]) -> Option<T> {
            let (contents, length) = bincode::serde::decode_from_slice(payload, encoding()).ok()?;
            (length == payload.len()).then_some(contents)
        }
        let refusal = |cause: String| {
            Error::Input(format!("cannot use {} as a {}: {cause}", path.display(), self.name))
        };
        let (format, payload) = self.payload(path).map_err(|error| refusal(error.to_string()))?;
        let contents = match format {
            1 => decode(&payload).map(Stored::Format1),
            _ => decode(&payload).map(Stored::Format2),
        };
        contents.ok_or_else(|| refusal("its contents are not in the format that it claims".into()))
    }

    /// Refuses a path that cannot be written, or where that would destroy anything but a whole file of this kind.
    pub fn check_replaceable(self, path: &Path) -> Result<()> {
        check_writable(path)?;
        match path.is_file().then(|| self.payload(path)) {
            Some(Err(error)) => Err(Error::Input(format!(
                "will not replace {} with a {}: {error}",
                path.display(),
                self.name
            ))),
            _ => Ok(()),
        }
    }

    /// The format and the payload. It reads no more than the header of a file that is not ours, and never allocates
    /// more than a file holds.
    fn payload(self, path: &Path) -> io::Result<(u64, Vec<u8>)> {
        let refuse = |cause: &str| Err(io::Error::other(cause));
        let (mut file, mut header, mut payload) = (File::open(path)?, Vec::new(), Vec::new());
        file.by_ref().take(HEADER as u64).read_to_end(&mut header)?;
        if let Some(other) =
            [PLAN, CHECKPOINT].iter().find(|kind| kind.name != self.name && header.starts_with(kind.magic))
        {
            return refuse(&format!("it is a {}", other.name));
        }
        if header.iter().zip(self.magic).any(|(found, wanted)| found != wanted) {
            return refuse("it is some other kind of file");
        }
        if header.len() < HEADER {
            return refuse(if header.is_empty() { "it is empty" } else { "it is cut short" });
        }
        let number = |bytes: &[u8]| bytes.iter().rev().fold(0, |number, &byte| number << 8 | u64::from(byte));
        let (format, length, checksum) = (number(&header[8..12]), number(&header[12..20]), &header[20..]);
        if !(1..=u64::from(FORMAT)).contains(&format) {
            return refuse(&format!(
                "it has format {format}, and this release reads formats 1 to {FORMAT}. A newer release may read it"
            ));
        }
        file.take(length.min(LIMIT as u64) + 1).read_to_end(&mut payload)?;
        if (payload.len() as u64) < length {
            return refuse(&format!(
                "it is cut short, at {} of {length} bytes after its header",
                payload.len()
            ));
        }
        let is_whole = payload.len() as u64 == length && sealed(format, &payload).as_bytes() == checksum;
        if is_whole { Ok((format, payload)) } else { refuse("it is damaged, since its checksum is wrong") }
    }
}

/// Stores a value as JSON text, for the types whose tags bincode cannot read back.
pub(crate) mod as_json {
    use serde::de::DeserializeOwned;
    use serde::{Deserialize, Deserializer, Serialize, Serializer, de, ser};

    pub fn serialize<S: Serializer>(value: &impl Serialize, serializer: S) -> Result<S::Ok, S::Error> {
        serde_json::to_string(value).map_err(ser::Error::custom)?.serialize(serializer)
    }

    pub fn deserialize<'de, T: DeserializeOwned, D: Deserializer<'de>>(
        deserializer: D,
    ) -> Result<T, D::Error> {
        serde_json::from_str(&String::deserialize(deserializer)?).map_err(de::Error::custom)
    }
}
