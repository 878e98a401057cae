//! Files as people save them.

use std::io::Write;

use proptest::prelude::*;
use ububu_models::{Decimal, Family, Specification, Table};

use crate::simulate::refusal;

fn read(text: impl AsRef<[u8]>) -> Table {
    Table::read(text.as_ref(), None).unwrap()
}

fn numbers(table: &Table, name: &str) -> Vec<f64> {
    table.column(name).and_then(|column| column.as_numbers()).expect("a numeric column").to_vec()
}

fn assert_is_the_sample(bytes: &[u8]) {
    let (table, text) = (read(bytes), String::from_utf8_lossy(bytes));
    assert_eq!(numbers(&table, "y"), [1.5, -2.0, 1250.25], "{text}");
    assert_eq!(numbers(&table, "x"), [1.0, 0.0, 1.0], "{text}");
    let towns: Vec<_> = (0..3).map(|row| table.column("town").unwrap().label(row).unwrap()).collect();
    assert_eq!(towns, ["Zürich", "Saint Étienne", "Köln, Ost"], "{text}");
}

const SAMPLE: &str = "y,x,town\n1.5,1,Zürich\n-2,0,Saint Étienne\n1250.25,1,\"Köln, Ost\"\n";

#[test]
fn every_layout_gives_the_same_table() {
    let layouts = [
        SAMPLE.trim_end(),
        "y;x;town\n1,5;1;Zürich\n-2;0;Saint Étienne\n1.250,25;1;Köln, Ost\n",
        "y\tx\ttown\n1.5\tTRUE\tZürich\n−2\tFALSE\tSaint Étienne\n1,250.25\tTRUE\tKöln, Ost\n",
        "y|x|town\n1.5|1|Zürich\n-2|0|Saint Étienne\n1 250.25|1|Köln, Ost\n",
        "   y  x town\n 1.5\u{a0}1 Zürich\n  -2\t0 \"Saint Étienne\"\n1.25025e3 1 \"Köln, Ost\"  \n",
        "y x town\n1,5 1 Zürich\n-2,0 0 \"Saint Étienne\"\n1250,25 1 \"Köln, Ost\"\n",
        "\"y\" \"x\" \"town\"\n\"1\" 1.5 1 \"Zürich\"\n\"2\" -2 0 \"Saint Étienne\"\n\"3\" 1250.25 1 \"Köln, Ost\"\n",
        "\"\",y,x,town\n1,\"1,5\",1,Zürich\n2,-2,0,Saint Étienne\n3,\"1250,25\",1,\"Köln, Ost\"\n",
        " y , x , town \n 1.5 , 1 , \"Zürich\"\n\n,,\n -2 , 0 , Saint Étienne \n+1250.25 , 1 ,\"Köln, Ost\"\n,,\n",
        "y,x,town\n1.5,1,Zürich,\n-2,0,Saint Étienne,\n1250.25,1,\"Köln, Ost\",\n# the end\n",
    ];
    layouts.iter().for_each(|layout| assert_is_the_sample(layout.as_bytes()));
    for title in ["Towns\n", "Towns,,\n,,\n", "Towns, by size, in Europe\n\n", "sep=,\n", "# Towns\n# 2020\n"]
    {
        assert_is_the_sample(format!("{title}{SAMPLE}").as_bytes());
    }
}

#[test]
fn every_encoding_gives_the_same_table() {
    let marked = format!("\u{feff}{}", SAMPLE.replace('\n', "\r\n"));
    assert_is_the_sample(marked.as_bytes());
    assert_is_the_sample(SAMPLE.replace('\n', "\r").as_bytes());
    assert_is_the_sample(&marked.encode_utf16().flat_map(u16::to_le_bytes).collect::<Vec<_>>());
    assert_is_the_sample(&marked.encode_utf16().flat_map(u16::to_be_bytes).collect::<Vec<_>>());
    // These letters have the same numbers in Windows-1252 as in Unicode.
    assert_is_the_sample(&SAMPLE.chars().map(|letter| letter as u8).collect::<Vec<_>>());
    let mut zipped = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    zipped.write_all(SAMPLE.as_bytes()).unwrap();
    let zipped = zipped.finish().unwrap();
    assert_is_the_sample(&zipped);
    assert!(Table::read(&zipped[..zipped.len() - 12], None).is_err());
}

fn problem_with_x(text: &str) -> String {
    refusal(&read(text), &Specification::new("y ~ x", Family::Gaussian))
}

#[test]
fn a_stray_word_is_an_error_that_names_its_row() {
    for end in ["\n", "\r\n", "\r"] {
        let message = problem_with_x(&"Title\n\ny,x\n1,2\n\n2,3\n3,n/a\n4,5".replace('\n', end));
        assert!(message.contains("'x'") && message.contains("row 3 (line 7) has 'n/a'"), "{message}");
    }
    assert!(problem_with_x("y,x\n1,oops\n2,3\n3,4\n4,5\n").contains("row 1 (line 2) has 'oops'"));
    assert!(problem_with_x("y,x\n1,$2\n2,$3.50\n3,$4\n").contains("row 1 (line 2) has '$2'"));
}

#[test]
fn thousands_are_told_from_decimals_or_refused() {
    assert_eq!(numbers(&read("y,x\n1.5,\"1,234\"\n2,56\n"), "x"), [1234.0, 56.0]);
    assert_eq!(numbers(&read("y;x\n1;1,234\n2;56\n"), "x"), [1.234, 56.0]);
    assert_eq!(numbers(&read("y;x\n1;1.234\n2;2.345.678\n"), "x"), [1234.0, 2345678.0]);
    assert_eq!(numbers(&read("y,x\n1,1.234\n2,56\n"), "x"), [1.234, 56.0]);
    for (text, spelling) in [("y,x\n1,\"1,234\"\n2,56\n", "'1,234'"), ("y;x\n1,5;1.234\n2;56\n", "'1.234'")] {
        let message = problem_with_x(text);
        assert!(
            message.contains(spelling) && message.contains("line 2") && message.contains("decimal"),
            "{message}"
        );
        let [point, comma] = [Decimal::Point, Decimal::Comma]
            .map(|mark| numbers(&Table::read(text.as_bytes(), Some(mark)).unwrap(), "x")[0]);
        assert_eq!((point.min(comma), point.max(comma)), (1.234, 1234.0));
    }
    assert!(problem_with_x("y;x\n1;1.5\n2;2,5\n3;4\n").contains("'2,5' in row 2"));
}

#[test]
fn long_identifiers_stay_distinct() {
    let table = read("y,id\n1,900000000000000001\n2,900000000000000002\n");
    assert_eq!(table.column("id").unwrap().label(1), Some("900000000000000002"));
}

#[test]
fn broken_files_are_refused_with_the_cause() {
    let cases: [(&[u8], &str); 15] = [
        (b"", "empty"),
        (b"y,x\n", "no rows"),
        (b"1,2\n3,4\n", "line 1 should name the columns"),
        (b"y,x\n\0\0", "not a text table"),
        (b"PK\x03\x04\0\0data.csv", "a zip archive"),
        (b"PK\x03\x04\0\0xl/workbook.xml", "an Excel workbook"),
        (b"PAR1\x15\x04", "a Parquet file"),
        (b"<stata_dta><header>", "a Stata file"),
        (b"$FL2@(#) IBM SPSS", "an SPSS file"),
        (b"X\n\0\0\0\x03", "an R data file"),
        (b"BZh91AY&SY", "a bzip2 archive"),
        (b"y,x,z\n1,2,3\n1,2\n4,5,6\n", "line 3"),
        (b"y,x\n1,2\n3,4\n1,2,3\n4,5\n", "line 4"),
        (b"y,x,z\n1,2,a\n1,2,b\n1,2,\"c\n4,5,d\n7,8,e\n", "a quote on line 4 is not closed"),
        (b"y,x\n1,a\n2,b\n3,\"c\n4,d\"\n5,e\n", "a quote on line 4 is not closed"),
    ];
    for (bytes, cause) in cases {
        let message = Table::read(bytes, None).unwrap_err().to_string();
        assert!(message.contains(cause), "{message}");
    }
}

proptest! {
    #![proptest_config(crate::seeded(300))]

    #[test]
    fn numbers_survive_any_dialect(
        rows in prop::collection::vec(prop::array::uniform3(prop::option::weighted(0.9, -1e7..1e7f64)), 2..20),
        separator in prop::sample::select(vec![",", ";", "\t", "  "]),
        comma: bool,
        end in prop::sample::select(vec!["\n", "\r\n"]),
    ) {
        let mark = if comma && separator != "," { "," } else { "." };
        let cell = |value: Option<f64>| value.map_or("NA".into(), |value| value.to_string().replace('.', mark));
        let lines = rows.iter().map(|row| row.map(cell).join(separator));
        let table = read([["a", "b", "c"].join(separator)].into_iter().chain(lines).collect::<Vec<_>>().join(end));
        for (index, name) in ["a", "b", "c"].into_iter().enumerate() {
            let found: Vec<_> = numbers(&table, name).into_iter().map(|x| Some(x).filter(|x| !x.is_nan())).collect();
            prop_assert_eq!(found, rows.iter().map(|row| row[index]).collect::<Vec<_>>());
        }
    }

    #[test]
    fn no_text_causes_a_panic(text in "[ab12,;.\t \"\r\n#é-]{0,60}") {
        if let Ok(table) = Table::read(text.as_bytes(), None) {
            prop_assert!(table.rows() > 0);
        }
    }
}

#[test]
fn a_file_longer_than_one_batch_keeps_every_row() {
    let lines: String = (0..50_000).map(|row| format!("{row},{}.5\r\n", row % 7)).collect();
    let table = read(format!("y,x\r\n{lines}"));
    assert!(numbers(&table, "y").into_iter().eq((0..50_000).map(f64::from)));
    assert!(problem_with_x(&format!("y,x\r\n{lines}1,?\r\n")).contains("row 50001 (line 50002)"));
}
