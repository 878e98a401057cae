use xxhash_rust::xxh3::Xxh3;

/// Names some contents by 32 hexadecimal digits, the same on every machine and in every release.
///
/// It tells files apart that differ by accident. It is no defence against forgery.
#[derive(Clone, Default)]
#[must_use]
pub struct Fingerprint(Xxh3);

impl Fingerprint {
    /// Takes in one more part. Where the parts divide counts too.
    pub fn with(mut self, part: impl AsRef<[u8]>) -> Self {
        self.0.update(&(part.as_ref().len() as u64).to_le_bytes());
        self.0.update(part.as_ref());
        self
    }

    /// Takes in some numbers as one part.
    pub fn with_numbers(mut self, numbers: &[f64]) -> Self {
        self.0.update(&(numbers.len() as u64).to_le_bytes());
        for chunk in numbers.chunks(512) {
            let mut bytes = [[0; 8]; 512];
            bytes.iter_mut().zip(chunk).for_each(|(bytes, number)| *bytes = number.to_le_bytes());
            self.0.update(bytes[..chunk.len()].as_flattened());
        }
        self
    }
}

impl std::fmt::Display for Fingerprint {
    fn fmt(&self, out: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(out, "{:032x}", self.0.digest128())
    }
}
