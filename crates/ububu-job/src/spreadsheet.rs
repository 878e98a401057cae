//! The estimates as CSV.

use csv::{QuoteStyle, WriterBuilder};
use ububu::Quantity;

use crate::Report;

/// The fields of a [`Quantity`], in order, and then the run's status.
const HEADER: &str = "name,mean,se,ci_low,ci_high,sd,sd_se,sd_ci_low,sd_ci_high,sd_trusted,ess,q_low,median,q_high,\
    q_low_se,median_se,q_high_se,mean_trusted,is_probability,status\n";

/// What makes a spreadsheet read a cell as a formula. East Asian editions also take the full-width forms.
const FORMULA_STARTS: [char; 8] = ['=', '+', '-', '@', '＝', '＋', '－', '＠'];

impl Report {
    /// One row for each quantity, with every digit and the names of the result JSON. A name that a spreadsheet
    /// would run as a formula gets an apostrophe in front.
    pub fn to_csv(&self) -> String {
        // Quotes also keep a name whole in a spreadsheet that splits at semicolons.
        let mut writer = WriterBuilder::new()
            .has_headers(false)
            .quote_style(QuoteStyle::NonNumeric)
            .from_writer(Vec::from(HEADER));
        for quantity in &self.estimates.quantities {
            writer
                .serialize((defused(quantity), self.estimates.status))
                .expect("a quantity has only plain fields");
        }
        String::from_utf8(writer.into_inner().expect("memory takes every write")).expect("the cells are text")
    }
}

fn defused(quantity: &Quantity) -> Quantity {
    let mut quantity = quantity.clone();
    let is_skipped = |letter: char| letter.is_whitespace() || letter.is_control();
    if quantity.name.trim_start_matches(is_skipped).starts_with(FORMULA_STARTS) {
        quantity.name.insert(0, '\'');
    }
    quantity
}
