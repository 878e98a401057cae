use std::ffi::CString;
use std::fs::File;
use std::io::{self, Read};
use std::path::Path;

use encoding_rs_io::DecodeReaderBytesBuilder;
use ububu_core::{Error, Result};

use crate::input;

/// Stan's reader recurses, so deeper brackets than these could overflow the stack.
const DEEPEST: usize = 100;

/// The values of a program's `data` block, or its initial values, in Stan's JSON format. The default holds none.
#[derive(Clone, Debug)]
pub struct Data {
    pub(crate) json: CString,
}

impl Default for Data {
    fn default() -> Self {
        Self { json: c"{}".into() }
    }
}

impl Data {
    /// Reads a file, or standard input if the path is `-`.
    pub fn open(path: &Path) -> Result<Self> {
        let text =
            if path == Path::new("-") { text_of(io::stdin()) } else { File::open(path).and_then(text_of) };
        let text = text.map_err(unreadable(path))?;
        Self::from_json(&text).map_err(|error| input!("{}: {error}", path.display()))
    }

    /// Takes JSON text. Stan reads the values, once it has the program.
    pub fn from_json(text: &str) -> Result<Self> {
        // BridgeStan would take any other text for the name of a file.
        let json = text.trim();
        if !json.starts_with('{') {
            let start: String = json.chars().take(20).collect();
            return Err(input!(
                "the values must be a JSON object, such as {{\"N\": 3}}, but they begin {start:?}"
            ));
        }
        if !json.ends_with('}') {
            return Err(input!("the values do not end with `}}`, so they may have been cut short"));
        }
        if depth(json) > DEEPEST {
            return Err(input!("the brackets are nested more than {DEEPEST} deep"));
        }
        let json = CString::new(json)
            .map_err(|error| input!("the values hold a NUL at byte {}", error.nul_position()))?;
        Ok(Self { json })
    }
}

pub(crate) fn unreadable(path: &Path) -> impl Fn(io::Error) -> Error {
    move |error| input!("cannot read {}: {error}", path.display())
}

/// The text of a file, by its byte-order mark if it has one.
pub(crate) fn text_of(bytes: impl Read) -> io::Result<String> {
    let mut text = Vec::new();
    DecodeReaderBytesBuilder::new().strip_bom(true).build(bytes).read_to_end(&mut text)?;
    Ok(String::from_utf8_lossy(&text).into_owned())
}

/// How deeply the brackets outside strings are nested.
fn depth(json: &str) -> usize {
    let (mut bytes, mut in_string, mut open, mut deepest) = (json.bytes(), false, 0usize, 0);
    while let Some(byte) = bytes.next() {
        match byte {
            b'"' => in_string = !in_string,
            b'\\' => _ = bytes.next(),
            b'[' | b'{' if !in_string => open += 1,
            b']' | b'}' if !in_string => open = open.saturating_sub(1),
            _ => {}
        }
        deepest = deepest.max(open);
    }
    deepest
}

#[cfg(test)]
mod tests {
    use super::*;

    fn refusal(text: &str) -> String {
        Data::from_json(text).unwrap_err().to_string()
    }

    #[test]
    fn text_that_is_no_json_object_is_refused() {
        assert!(refusal("N <- 3\ny <- c(1, 2, 3)").contains("begin \"N <- 3"));
        assert!(refusal("").contains("must be a JSON object"));
        assert!(refusal("{\"y\": [1, 2").contains("cut short"));
        assert!(refusal("{\"y\":\0 1}").contains("NUL at byte 5"));
    }

    #[test]
    fn only_brackets_outside_strings_count_as_nesting() {
        let brackets = "[".repeat(1_000_000);
        assert!(refusal(&format!("{{\"y\": {brackets}}}")).contains("nested"));
        assert!(refusal(&format!("{{\"\\\\\": {brackets}}}")).contains("nested"));
        assert!(Data::from_json(&format!("{{\"\\\"{brackets}\": 1}}")).is_ok());
    }

    #[test]
    fn a_byte_order_mark_is_read_and_dropped() {
        assert_eq!(text_of(&b"\xef\xbb\xbf{}"[..]).unwrap(), "{}");
        assert_eq!(text_of(&b"\xff\xfe{\0}\0"[..]).unwrap(), "{}");
    }
}
