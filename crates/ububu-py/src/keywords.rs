//! Keyword arguments as a job's settings.

use std::collections::BTreeMap;

use pyo3::exceptions::{PyTypeError, PyValueError};
use pyo3::prelude::*;
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::json;

/// Fields by name, each with its value as JSON.
pub type Keywords = BTreeMap<String, String>;

/// The default settings, with these fields changed.
pub fn settings<T: Default + Serialize + DeserializeOwned>(keywords: Keywords) -> PyResult<T> {
    let mut fields = json!(T::default());
    for (name, text) in keywords {
        fields[&name] = serde_json::from_str(&text)
            .map_err(|_| PyValueError::new_err(format!("{name} cannot be {text}")))?;
        // Serde does not say which field is at fault, so they go in one by one.
        if let Err(error) = T::deserialize(&fields) {
            let message = format!("{name} cannot be {text}: {error}");
            let is_mistyped = error.to_string().starts_with("invalid type");
            return Err(if is_mistyped {
                PyTypeError::new_err(message)
            } else {
                PyValueError::new_err(message)
            });
        }
    }
    T::deserialize(fields).map_err(|error| PyValueError::new_err(error.to_string()))
}
