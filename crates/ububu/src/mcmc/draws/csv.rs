//! Draws in CmdStan's CSV format.

use std::collections::HashSet;
use std::ops::Range;
use std::path::{Path, PathBuf};

use ndarray::Array2;
use ububu_core::{Result, row};

use super::{Columns, Draws};
use crate::persist::files::write_in_pieces;

/// Readers of the format expect the columns of NUTS.
const SAMPLER_COLUMNS: &str = "lp__,accept_stat__,stepsize__,treedepth__,n_leapfrog__,divergent__,energy__";
/// What stands for the chain's number in a path.
const CHAIN: &str = "{chain}";

impl Draws {
    /// The files that [`Columns::write_csv`] makes of a `path`: one for each of four chains if it has `{chain}`, or
    /// else the path itself.
    pub fn files(path: &Path) -> Vec<PathBuf> {
        match path.to_str().filter(|text| text.contains(CHAIN)) {
            Some(text) => {
                (1..=Self::CHAINS).map(|chain| text.replace(CHAIN, &chain.to_string()).into()).collect()
            }
            None => vec![path.into()],
        }
    }
}

impl Columns<'_> {
    /// Each column of a CSV file from which a reader could not tell its quantity's name, with that name.
    ///
    /// Stan's tools read a dot as the start of an index, and take no other punctuation. So `M[2,1]` is `M.2.1` if all
    /// of `M` is there in Stan's order, but `sd(g)` is `sd_g`.
    pub fn renamed(&self) -> Vec<(String, String)> {
        let is_plain = |column: &str, name: &str| match element(name) {
            Some((variable, indices)) => column == dotted(variable, &indices),
            None => column == name,
        };
        let columns = self.csv_names().into_iter().zip(&self.names).zip(&self.stan_names);
        let renamed = columns.filter(|((column, name), known)| known.is_none() && !is_plain(column, name));
        renamed.map(|((column, name), _)| (column, name.clone())).collect()
    }

    fn csv_names(&self) -> Vec<String> {
        csv_names(&self.names, self.stan_names.clone())
    }

    /// Writes the table as CmdStan would, to the [files](Draws::files) of this `path`, which get equal shares. Only a
    /// few rows are held at once, and a file appears only when it is whole.
    pub fn write_csv(&self, path: &Path) -> Result<()> {
        let (files, header) = (Draws::files(path), self.csv_names().join(","));
        let length = self.draws.points.nrows() / files.len();
        for (chain, file) in files.iter().enumerate() {
            let id = self.draws.shard as usize * files.len() + chain + 1;
            write_in_pieces(file, |write| {
                write(self.preamble(id, length, &header).as_bytes())?;
                let rows = chain * length..(chain + 1) * length;
                self.stream(rows, |rows, values| self.lines(rows, &values), |lines| write(lines.as_bytes()))
            })?;
        }
        Ok(())
    }

    /// The comments that the format's readers need, and the header. They hold no time, so a seed fixes every byte.
    fn preamble(&self, id: usize, length: usize, header: &str) -> String {
        let Draws { report, seed, step_size, .. } = self.draws;
        format!(
            include_str!("preamble.txt"),
            version = env!("CARGO_PKG_VERSION"),
            length = length,
            burn_in = report.burn_in,
            id = id,
            seed = seed,
            sampler_columns = SAMPLER_COLUMNS,
            header = header,
            step_size = step_size,
        )
    }

    fn lines(&self, rows: Range<usize>, values: &Array2<f64>) -> String {
        let Draws { log_densities, acceptances, step_size, report, .. } = self.draws;
        let (mut text, mut buffer) = (String::new(), zmij::Buffer::new());
        for (index, draw) in rows.enumerate() {
            let density = log_densities[draw];
            let sampler =
                [density, acceptances[draw], *step_size, 0.0, report.thinning as f64, 0.0, -density];
            for &value in sampler.iter().chain(row(values, index)) {
                let digits = if value.is_nan() { "nan" } else { buffer.format(value) };
                text.extend([digits.strip_suffix(".0").unwrap_or(digits), ","]);
            }
            text.pop();
            text.push('\n');
        }
        text
    }
}

/// The variable and the indices of a name such as `M[2,1]`.
fn element(name: &str) -> Option<(&str, Vec<usize>)> {
    let (variable, indices) = name.strip_suffix(']')?.split_once('[')?;
    let indices = indices.split(',').map(|index| index.trim().parse().ok()).collect::<Option<_>>()?;
    Some((variable, indices))
}

fn dotted(variable: &str, indices: &[usize]) -> String {
    indices.iter().fold(variable.to_owned(), |name, index| format!("{name}.{index}"))
}

/// Whether these are all the elements of an array, with the first index running fastest.
fn is_whole(elements: &[Vec<usize>]) -> bool {
    let shape = &elements[elements.len() - 1];
    let is_in_place = |(mut place, indices): (usize, &Vec<usize>)| {
        let expected = shape.iter().map(|size| {
            let index = place % size + 1;
            place /= size;
            index
        });
        expected.eq(indices.iter().copied())
    };
    shape.iter().try_fold(1, |count: usize, &size| count.checked_mul(size)) == Some(elements.len())
        && elements.iter().enumerate().all(is_in_place)
}

/// A name of letters, digits and single underscores, which starts with a letter.
fn identifier(name: &str) -> String {
    let words = name.split(|letter: char| !letter.is_alphanumeric()).filter(|word| !word.is_empty());
    let joined = Vec::from_iter(words).join("_");
    if joined.starts_with(|letter: char| letter.is_ascii_alphabetic()) {
        joined
    } else {
        format!("x{joined}")
    }
}

/// Fills in the names that are not `known`.
fn csv_names(names: &[String], mut known: Vec<Option<String>>) -> Vec<String> {
    let variable = |name: &str| name.split(['.', ':']).next().unwrap_or_default().to_owned();
    let mut taken = HashSet::<String>::from_iter(known.iter().flatten().map(|name| variable(name)));
    // A name that needs no change has the first claim to it.
    for (name, known) in names.iter().zip(&mut known) {
        if known.is_none() && identifier(name) == *name && taken.insert(name.clone()) {
            *known = Some(name.clone());
        }
    }
    let mut fresh = |name: &str| {
        let stem = identifier(name);
        let candidates = std::iter::once(stem.clone()).chain((2..).map(|copy| format!("{stem}_{copy}")));
        candidates.into_iter().find(|name| taken.insert(name.clone())).expect("there is no end of candidates")
    };
    let columns = Vec::from_iter(names.iter().zip(known).map(|(name, known)| (name, element(name), known)));
    let mut all = Vec::new();
    for run in
        columns.chunk_by(|a, b| matches!((a, b), ((_, Some(a), None), (_, Some(b), None)) if a.0 == b.0))
    {
        let elements = Vec::from_iter(run.iter().filter_map(|column| Some(column.1.as_ref()?.1.clone())));
        match &run[0] {
            (_, _, Some(known)) => all.push(known.clone()),
            (_, Some((variable, _)), _) if is_whole(&elements) => {
                let variable = fresh(variable);
                all.extend(elements.iter().map(|indices| dotted(&variable, indices)));
            }
            _ => all.extend(run.iter().map(|column| fresh(column.0))),
        }
    }
    all
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn header(names: &[&str]) -> String {
        let names = Vec::from_iter(names.iter().map(|name| name.to_string()));
        csv_names(&names, vec![None; names.len()]).join(",")
    }

    #[test]
    fn only_a_whole_array_in_stans_order_gets_dots() {
        assert_eq!(header(&["M[1,1]", "M[2,1]", "M[1,2]", "M[2,2]", "x[1]"]), "M.1.1,M.2.1,M.1.2,M.2.2,x.1");
        assert_eq!(header(&["M[1,1]", "M[1,2]", "M[2,1]", "M[2,2]"]), "M_1_1,M_1_2,M_2_1,M_2_2");
        assert_eq!(header(&["g[308]", "g[309]", "h[0]", "k[a]"]), "g_308,g_309,h_0,k_a");
    }

    #[test]
    fn other_names_lose_their_punctuation_and_stay_distinct() {
        assert_eq!(
            header(&["sd(g)", "sd_g", "Sepal.Length", "=1+1", "lp__"]),
            "sd_g_2,sd_g,Sepal_Length,x1_1,lp"
        );
        assert_eq!(header(&["g[1]", "g[2]", "g"]), "g_2.1,g_2.2,g");
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: proptest::test_runner::RngSeed::Fixed(1), ..ProptestConfig::default() })]

        #[test]
        fn any_names_give_distinct_plain_columns(names in prop::collection::vec(r#"[ab_=,."\n#]{0,2}(\[[012](,[12])?\])?"#, 1..8)) {
            let columns = csv_names(&names, vec![None; names.len()]);
            prop_assert_eq!(HashSet::<&String>::from_iter(&columns).len(), names.len());
            let is_plain = |letter: char| letter.is_alphanumeric() || "_.".contains(letter);
            prop_assert!(columns.iter().all(|name| name.starts_with(char::is_alphabetic) && name.chars().all(is_plain)));
        }
    }
}
