//! Columns of codes, whose labels and their order come from another file.

use std::collections::{BTreeMap, HashSet};
use std::path::Path;

use ububu::{Error, Result};
use ububu_models::{Column, Table};

/// For some columns, the labels that the codes 1, 2, … stand for.
pub(crate) struct Codebook(BTreeMap<String, Vec<String>>);

impl Codebook {
    pub fn open(path: &Path) -> Result<Self> {
        let refusal = |cause: String| Error::Input(format!("cannot read {}: {cause}", path.display()));
        let text = std::fs::read_to_string(path).map_err(|error| refusal(error.to_string()))?;
        Self::from_json(&text).map_err(refusal)
    }

    fn from_json(text: &str) -> Result<Self, String> {
        let book = serde_json::from_str(text.trim_start_matches('\u{feff}')).map(Self).map_err(|error| {
            format!(r#"a codebook is JSON such as {{"dose": ["low", "high"]}}, but here is {error}"#)
        })?;
        for (name, labels) in &book.0 {
            let mut seen = HashSet::new();
            if let Some(label) = labels.iter().find(|label| !seen.insert(*label)) {
                return Err(format!("`{name}` has the label `{label}` twice"));
            }
        }
        Ok(book)
    }

    /// Refuses a misspelt name, which would leave its codes to be fitted as numbers.
    pub fn check_names(&self, table: &Table) -> Result<()> {
        match self.0.keys().find(|name| table.column(name).is_none()) {
            Some(name) => Err(Error::Input(format!("the codebook has `{name}`, but the table does not"))),
            None => Ok(()),
        }
    }

    /// The table with a factor in place of each column of codes.
    pub fn decode(&self, table: &Table) -> Result<Table> {
        let mut seen = HashSet::new();
        let columns = table.names().iter().filter(|name| seen.insert(*name)).map(|name| {
            let column = table.column(name).expect("the table has its own columns");
            match self.0.get(name) {
                Some(labels) => (name, factor(column, labels, table.rows())),
                None => (name, column.clone()),
            }
        });
        Table::from_columns(columns)
    }
}

/// As with any column, a fault is an error only if the model uses it.
fn factor(column: &Column, labels: &[String], rows: usize) -> Column {
    let fault = |what| format!("its codebook allows the codes 1 to {}, but it holds {what}", labels.len());
    let Some(codes) = column.as_numbers() else { return Column::unreadable(rows, fault("text".into())) };
    let is_code = |code: f64| code.fract() == 0.0 && (1.0..=labels.len() as f64).contains(&code);
    match codes.iter().position(|&code| !code.is_nan() && !is_code(code)) {
        Some(row) => Column::unreadable(rows, fault(format!("{} in row {}", codes[row], row + 1))),
        // NaN becomes 0, and so an index that no label has.
        None => Column::categories(labels, codes.iter().map(|&code| (code as usize).wrapping_sub(1))),
    }
}

#[cfg(test)]
mod tests {
    use ububu_models::{Family, Regression, Specification};

    use super::*;

    fn decoded(codes: [f64; 4]) -> Table {
        let columns = [("y", Column::numbers([1.0, 2.0, 4.0, 3.0])), ("dose", Column::numbers(codes))];
        let book = Codebook::from_json(r#"{"dose": ["low", "high"]}"#).unwrap();
        book.decode(&Table::from_columns(columns).unwrap()).unwrap()
    }

    #[test]
    fn codes_become_labels_in_the_declared_order() {
        let expected = Column::categories(&["low", "high"], [1, 0, usize::MAX, 1]);
        assert_eq!(decoded([2.0, 1.0, f64::NAN, 2.0]).column("dose"), Some(&expected));
    }

    #[test]
    fn a_code_without_a_label_is_named() {
        for code in [0.0, 1.5, 3.0] {
            let specification = Specification::new("y ~ dose", Family::Gaussian);
            let error = Regression::new(&decoded([2.0, 1.0, code, 2.0]), &specification).err().unwrap();
            assert!(error.to_string().contains(&format!("holds {code} in row 3")), "{error}");
        }
    }

    #[test]
    fn a_bad_codebook_is_refused() {
        let refusal = |text| Codebook::from_json(text).err().unwrap();
        assert!(refusal(r#"{"dose": ["a", "a"]}"#).contains("`a` twice"));
        assert!(refusal(r#"{"dose": "a"}"#).contains("a codebook is JSON"));
        let book = Codebook::from_json(r#"{"Dose": ["a"]}"#).unwrap();
        assert!(book.check_names(&decoded([1.0; 4])).unwrap_err().to_string().contains("`Dose`"));
    }
}
