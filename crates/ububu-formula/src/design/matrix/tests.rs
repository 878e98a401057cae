//! Design matrices against those of R and lme4, as `tests/r/designs.R` describes them.

use ububu_core::simd::{add_scaled, dot};

use super::*;
use crate::design::rules::Rules;
use crate::table::Table;

/// What is kept of a design matrix.
#[derive(Clone, Copy, Debug)]
struct Description {
    columns: usize,
    rank: usize,
    /// The residual sum of squares of `y`, which tells one span from another.
    residual: f64,
    /// A sum that ties each name to its column.
    signature: f64,
    /// For a group term, a sum that tells one grouping from another.
    grouping: f64,
}

fn is_close(a: f64, b: f64) -> bool {
    (a - b).abs() < 1e-8 * (1.0 + a.abs())
}

impl Description {
    fn parse(text: &str) -> Self {
        let figures: Vec<f64> = text.split(' ').map(|figure| figure.parse().unwrap()).collect();
        let grouping = figures.get(4).copied().unwrap_or(0.0);
        Self {
            columns: figures[0] as usize,
            rank: figures[1] as usize,
            residual: figures[2],
            signature: figures[3],
            grouping,
        }
    }

    fn of(design: &Design, frame: &Frame, formula: &Formula, y: &[f64]) -> Self {
        let (mut basis, mut residuals, mut signature) = (Vec::<Vec<f64>>::new(), y.to_vec(), 0.0);
        let receive = |column: usize, values: &mut [f64]| {
            let letters =
                name_in_r(design, formula, column).into_bytes().into_iter().filter(u8::is_ascii_alphanumeric);
            signature += letters.map(f64::from).sum::<f64>().powi(2) * dot(values, y) / 1e6;
            for unit in basis.iter().chain(&basis) {
                add_scaled(values, -dot(values, unit), unit);
            }
            let length = dot(values, values).sqrt();
            if length > 1e-9 {
                let unit: Vec<f64> = values.iter().map(|value| value / length).collect();
                add_scaled(&mut residuals, -dot(y, &unit), &unit);
                basis.push(unit);
            }
            Ok(())
        };
        design.columns(frame, formula, receive).unwrap();
        let residual = dot(&residuals, &residuals);
        Self { columns: design.names.len(), rank: basis.len(), residual, signature, grouping: 0.0 }
    }

    fn has_span_of(&self, other: &Self) -> bool {
        self.rank == other.rank
            && is_close(self.residual, other.residual)
            && is_close(self.grouping, other.grouping)
    }

    fn is(&self, other: &Self) -> bool {
        self.has_span_of(other) && self.columns == other.columns && is_close(self.signature, other.signature)
    }
}

/// R keeps `factor()` in a name, and adds `TRUE` to that of a truth value.
fn name_in_r(design: &Design, formula: &Formula, column: usize) -> String {
    let extra = |&(index, level): &(usize, Option<u32>)| match formula.variables[index]
        .expression
        .call_of("factor")
    {
        Some(_) => "factor",
        None if level.is_none() && design.logical.contains(&index) => "TRUE",
        None => "",
    };
    design.names[column].clone() + &design.products[column].iter().map(extra).collect::<String>()
}

/// Whether R takes some factor's first level to be spanned when it is not. It does so when the rest of the term is
/// only a part of an earlier one, as `x` is of `x:z` in `x:z + x:a`.
fn lacks_a_margin(design: &Design, terms: &[Term]) -> bool {
    let is_factor = |index: &usize| design.levels.contains_key(index);
    (0..terms.len()).any(|at| {
        terms[at].iter().filter(|index| is_factor(index)).any(|factor| {
            let rest: Term = terms[at].iter().copied().filter(|index| index != factor).collect();
            let mut holders =
                terms[..at].iter().filter(|term| rest.iter().all(|index| term.contains(index))).peekable();
            let spans = |term: &Term| term.iter().all(|index| rest.contains(index) || is_factor(index));
            holders.peek().is_some() && !holders.any(spans)
        })
    })
}

/// How a design stands to R's.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
enum Verdict {
    Identical,
    /// R spans the same space, with redundant columns or with others.
    SameSpan,
    /// R leaves out a slope, as the manual says.
    Wider,
    /// R ignores or drops a part of the formula.
    Refused,
    Wrong,
}

fn compare(table: &Table, line: &str, legacy: bool) -> Result<Verdict> {
    let mut fields = line.split('\t');
    let formula = Formula::parse(fields.next().unwrap(), table.names(), None, Rules::new(legacy, None, &[]))?;
    let expected: Vec<Description> = fields.map(Description::parse).collect();
    let frame = Frame::training(table, &formula, None)?;
    let y = table.column("y").unwrap().as_numbers().unwrap();
    let judge = |design: &Design, terms: &[Term], grouping: f64, candidates: &[Description]| {
        let ours = Description { grouping, ..Description::of(design, &frame, &formula, y) };
        let verdict = |theirs: &Description| match ours.has_span_of(theirs) {
            true if ours.is(theirs) => Verdict::Identical,
            true if ours.columns <= theirs.columns => Verdict::SameSpan,
            false if ours.rank > theirs.rank && lacks_a_margin(design, terms) => Verdict::Wider,
            _ => Verdict::Wrong,
        };
        candidates.iter().map(verdict).min().unwrap_or(Verdict::Wrong)
    };
    let mut verdicts =
        vec![judge(&Design::new(&frame, &formula, &formula.fixed)?, &formula.fixed, 0.0, &expected[..1])];
    for grouping in &formula.groupings {
        let factor = frame.grouping(&formula, &grouping.factors)?;
        let mut totals = vec![0.0; factor.levels.len()];
        factor.codes.iter().zip(y).for_each(|(&code, y)| totals[code as usize] += y);
        for design in Design::varying(&frame, &formula, grouping)? {
            verdicts.push(judge(&design, &grouping.effects, dot(&totals, &totals), &expected[1..]));
        }
    }
    Ok(if verdicts.len() == expected.len() { verdicts.into_iter().max().unwrap() } else { Verdict::Wrong })
}

fn verdicts(legacy: bool) -> HashMap<Verdict, Vec<&'static str>> {
    let table = Table::read(&include_bytes!("../../../tests/r/table.csv")[..], None).unwrap();
    let mut verdicts = HashMap::<_, Vec<_>>::new();
    for line in include_str!("../../../tests/r/designs.tsv").lines() {
        let verdict = compare(&table, line, legacy).unwrap_or_else(|error| {
            let causes = ["has no terms", "`^` crosses terms"];
            let is_listed = causes.iter().any(|cause| error.to_string().contains(cause));
            if is_listed { Verdict::Refused } else { Verdict::Wrong }
        });
        verdicts.entry(verdict).or_default().push(line);
    }
    verdicts
}

#[test]
fn designs_agree_with_r_and_lme4() {
    let verdicts = verdicts(false);
    verdicts.iter().for_each(|(verdict, lines)| println!("{verdict:?}: {}", lines.len()));
    assert!(!verdicts.contains_key(&Verdict::Wrong), "{:#?}", verdicts[&Verdict::Wrong]);
    let count: usize = verdicts.values().map(Vec::len).sum();
    assert!(count > 450 && 4 * verdicts[&Verdict::Identical].len() > 3 * count);
}

#[test]
fn the_legacy_rules_would_not_agree() {
    let wrong = &verdicts(true)[&Verdict::Wrong];
    for formula in ["x:p", "p/x", "0 + p", "(0 + x)", "z + (x - 1)", "(1 + x):z"] {
        assert!(wrong.iter().any(|line| line.starts_with(&format!("y ~ {formula}\t"))), "{formula}");
    }
}
