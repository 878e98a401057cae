use serde::Serialize;
use serde_json::{Value, json};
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

    /// Takes in a description, such as a model's options. Spaces in its text do not count, and neither do
    /// fields that are unset, so that a later release can add one.
    pub fn with_fields(self, description: &impl Serialize) -> Self {
        self.with_value(&json!(description))
    }

    fn with_value(self, value: &Value) -> Self {
        match value {
            Value::Object(fields) => {
                let mut set: Vec<_> = fields.iter().filter(|(_, value)| !value.is_null()).collect();
                set.sort_by_key(|&(name, _)| name);
                set.into_iter().fold(self, |all, (name, value)| all.with(name).with_value(value))
            }
            Value::Array(values) => values.iter().fold(self, Self::with_value),
            Value::String(text) => self.with(text.replace(char::is_whitespace, "")),
            Value::Number(number) => self.with_numbers(number.as_f64().as_slice()),
            Value::Bool(_) | Value::Null => self.with(value.to_string()),
        }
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
