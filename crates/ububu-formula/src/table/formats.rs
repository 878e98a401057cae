//! Recognises the files that people keep tables in, but that are not text.

const EXPORT: &str = "save it as CSV";
const UNPACK: &str = "unpack the table first; only gzip is read directly";

/// A kind of file, known by the bytes at one place.
struct Format {
    at: usize,
    signatures: &'static [&'static [u8]],
    name: &'static str,
    advice: &'static str,
}

const fn format(signatures: &'static [&'static [u8]], name: &'static str, advice: &'static str) -> Format {
    Format { at: 0, signatures, name, advice }
}

const FORMATS: [Format; 19] = [
    format(&[b"\xd0\xcf\x11\xe0"], "an Excel workbook (.xls), or another Office file", EXPORT),
    format(&[b"PAR1\x15"], "a Parquet file", EXPORT),
    format(&[b"ARROW1\0", b"FEA1\0"], "an Arrow or Feather file", EXPORT),
    // Before release 117 the file starts with the release, the byte order, a one and a zero.
    format(
        &[
            b"<stata_dta>",
            b"n\x02\x01\0",
            b"q\x01\x01\0",
            b"q\x02\x01\0",
            b"r\x01\x01\0",
            b"r\x02\x01\0",
            b"s\x01\x01\0",
            b"s\x02\x01\0",
        ],
        "a Stata file",
        "save it as CSV with `export delimited`",
    ),
    format(&[b"$FL2", b"$FL3"], "an SPSS file", EXPORT),
    format(&[b"\0\0\0\0\0\0\0\0\0\0\0\0\xc2\xea\x81\x60", b"HEADER RECORD*******"], "a SAS file", EXPORT),
    format(
        &[b"X\n\0\0\0", b"RDX2\n", b"RDX3\n", b"RDA2\n", b"RDA3\n"],
        "an R data file (.rds or .RData)",
        "save it as CSV with `write.csv`",
    ),
    format(&[b"SQLite format 3\0"], "an SQLite database", EXPORT),
    format(&[b"\x89HDF"], "an HDF5 file", EXPORT),
    format(&[b"\x93NUMPY"], "a NumPy file", EXPORT),
    format(&[b"MATLAB 5.0 MAT", b"MATLAB 7.3 MAT"], "a MATLAB file", EXPORT),
    format(&[b"%PDF-"], "a PDF document", "save the table as CSV"),
    format(&[b"PK\x03\x04"], "a zip archive", UNPACK),
    Format { at: 257, ..format(&[b"ustar\0", b"ustar  \0"], "a tar archive", UNPACK) },
    Format { at: 4, ..format(&[b"1AY&SY"], "a bzip2 archive", UNPACK) },
    format(&[b"\xfd7zXZ\0"], "an xz archive", UNPACK),
    format(&[b"\x28\xb5\x2f\xfd"], "a Zstandard archive", UNPACK),
    format(&[b"7z\xbc\xaf\x27\x1c"], "a 7-Zip archive", UNPACK),
    format(&[b"Rar!\x1a\x07"], "a RAR archive", UNPACK),
];

/// Workbooks are zip archives, and these are the names of their members.
const WORKBOOKS: [(&[u8], &str); 3] = [
    (b"xl/work", "an Excel workbook (.xlsx)"),
    (b"xl/_rels/", "an Excel workbook (.xlsx)"),
    (b"opendocument.spreadsheet", "an OpenDocument workbook (.ods)"),
];

/// Why a file that starts with these bytes is no text table, if it is none.
pub(super) fn objection(start: &[u8]) -> Option<String> {
    let holds = |part: &[u8]| start.windows(part.len()).any(|window| window == part);
    if start.starts_with(b"PK\x03\x04")
        && let Some((_, name)) = WORKBOOKS.iter().find(|(member, _)| holds(member))
    {
        return Some(format!("it is {name}, not a text table; save the sheet as CSV"));
    }
    let matches = |format: &&Format| {
        let bytes = start.get(format.at..).unwrap_or_default();
        format.signatures.iter().any(|signature| bytes.starts_with(signature))
    };
    if let Some(Format { name, advice, .. }) = FORMATS.iter().find(matches) {
        return Some(format!("it is {name}, not a text table; {advice}"));
    }
    let zero = start.iter().position(|&byte| byte == 0)?;
    Some(format!("byte {} is zero, so it is not a text table; save it as CSV in UTF-8", zero + 1))
}
