//! The part of a linear predictor that a row can look up in a table.
//!
//! Neighbouring columns that come from factors show only a few patterns between them. Such a *bundle* is
//! multiplied once for each pattern, and each row reads its pattern's cell. Varying effects are cells too. A cell
//! holds several chains side by side, so one vector load serves them all.

use std::ops::Range;

use ububu_core::Result;

use super::tiles::{ROWS, Strip, Tiles};

/// The most distinct values in a bundled column.
const MOST_VALUES: usize = 8;
/// A bundle of fewer columns costs more to look up than to multiply.
const LEAST_COLUMNS: usize = 4;

/// One tile's cells.
type Codes = [u32; ROWS];

pub(crate) struct Bundle {
    pub columns: Range<usize>,
    /// One row for each pattern.
    pub patterns: Tiles,
    /// The cell of the first pattern.
    pub cell: usize,
}

/// A term of varying effects: each row's group among so many, and the column that multiplies each effect.
pub(crate) struct Varying<'a> {
    pub codes: &'a [u32],
    pub count: usize,
    pub columns: &'a Tiles,
}

/// How a design is split between products and lookups.
#[derive(Default)]
pub(crate) struct Lookups {
    /// The runs of columns that are multiplied row by row.
    pub dense: Vec<Range<usize>>,
    pub bundles: Vec<Bundle>,
    /// The cells of the varying effects, which come last and in the order of the parameters.
    pub effects: Range<usize>,
    /// For each tile, the cells that are simply added.
    plain: Vec<Vec<Codes>>,
    /// For each tile, the cells of varying slopes, and what multiplies them.
    weighted: Vec<Vec<(Codes, Strip)>>,
}

/// Splits the rows' patterns further by one column, unless that makes more than `most`. Returns each row's new
/// pattern and a row that shows each one.
fn refine(design: &Tiles, column: usize, patterns: &[u32], most: usize) -> Option<(Vec<u32>, Vec<usize>)> {
    let (mut values, mut known) = (Vec::new(), vec![[u32::MAX; MOST_VALUES]; most]);
    let (mut refined, mut examples) = (Vec::new(), Vec::new());
    let entries = (0..design.count()).flat_map(|tile| design.tile(tile)[column]);
    for (row, (value, &pattern)) in entries.zip(patterns).enumerate() {
        let index = values.iter().position(|&known| known == value).unwrap_or_else(|| {
            values.push(value);
            values.len() - 1
        });
        let slot = known[pattern as usize].get_mut(index)?;
        if *slot == u32::MAX {
            *slot = (examples.len() < most).then_some(examples.len() as u32)?;
            examples.push(row);
        }
        refined.push(*slot);
    }
    Some((refined, examples))
}

impl Lookups {
    pub fn new(design: &Tiles, groups: &[Varying]) -> Result<Self> {
        let tiles = design.count();
        let mut all =
            Self { plain: vec![Vec::new(); tiles], weighted: vec![Vec::new(); tiles], ..Self::default() };
        // The table has to stay in cache, and be much shorter than the design.
        let most = (tiles / 8).clamp(1, 8) * ROWS;
        let (mut first, mut cell) = (0, 0);
        while first < design.columns {
            let (mut end, mut found) = (first, (vec![0; design.rows], Vec::new()));
            while let Some(finer) =
                (end < design.columns).then(|| refine(design, end, &found.0, most)).flatten()
            {
                (end, found) = (end + 1, finer);
            }
            let columns = first..end.max(first + 1);
            first = columns.end;
            if columns.len() < LEAST_COLUMNS || tiles < 4 {
                let start =
                    all.dense.pop_if(|run| run.end == columns.start).map_or(columns.start, |run| run.start);
                all.dense.push(start..columns.end);
                continue;
            }
            let (codes, examples) = found;
            let mut patterns = Tiles::zeros(examples.len(), columns.len())?;
            for (index, column) in columns.clone().enumerate() {
                patterns.set_column(
                    index,
                    &Vec::from_iter(examples.iter().map(|&row| design.get(row, column))),
                    0.0,
                );
            }
            all.plain.iter_mut().zip(cells(&codes, cell)).for_each(|(tile, codes)| tile.push(codes));
            let next = cell + patterns.count() * ROWS;
            all.bundles.push(Bundle { columns, patterns, cell });
            cell = next;
        }
        all.effects.start = cell;
        for (term, k) in groups.iter().flat_map(|term| (0..term.columns.columns).map(move |k| (term, k))) {
            let is_intercept = (0..design.rows).all(|row| term.columns.get(row, k) == 1.0);
            for (tile, codes) in cells(term.codes, cell).enumerate() {
                match is_intercept {
                    true => all.plain[tile].push(codes),
                    false => all.weighted[tile].push((codes, term.columns.tile(tile)[k])),
                }
            }
            cell += term.count;
        }
        all.effects.end = cell;
        Ok(all)
    }

    /// The number of cells in the table.
    pub fn cells(&self) -> usize {
        self.effects.end
    }

    /// The cells that a tile's rows add, with what multiplies them.
    #[inline(always)]
    pub fn terms(&self, tile: usize) -> impl Iterator<Item = (&Codes, &Strip)> {
        let weighted = self.weighted[tile].iter().map(|(codes, weights)| (codes, weights));
        self.plain[tile].iter().map(|codes| (codes, &[1.0; ROWS])).chain(weighted)
    }

    /// Adds each row's cells to the predictors of up to `W` chains.
    #[inline(always)]
    pub fn gather<const W: usize>(&self, tile: usize, table: &[f64], predictors: &mut [Strip]) {
        let (table, mut rows) = (table.as_chunks::<W>().0, [[0.0; W]; ROWS]);
        let (pairs, odd) = self.plain[tile].as_chunks::<2>();
        for [a, b] in pairs {
            for row in 0..ROWS {
                rows[row] = plus(rows[row], 1.0, plus(table[a[row] as usize], 1.0, table[b[row] as usize]));
            }
        }
        for codes in odd {
            for row in 0..ROWS {
                rows[row] = plus(rows[row], 1.0, table[codes[row] as usize]);
            }
        }
        for (codes, weights) in &self.weighted[tile] {
            for row in 0..ROWS {
                rows[row] = plus(rows[row], weights[row], table[codes[row] as usize]);
            }
        }
        add_apart(&rows, predictors);
    }

    /// The transpose of [`gather`](Self::gather).
    #[inline(always)]
    pub fn scatter<const W: usize>(&self, tile: usize, residuals: &[Strip], table: &mut [f64]) {
        let (table, rows) = (table.as_chunks_mut::<W>().0, side_by_side::<W>(residuals));
        // Two at a time, so that a sum into a common cell has other work to wait behind.
        let (pairs, odd) = self.plain[tile].as_chunks::<2>();
        for [a, b] in pairs {
            for row in 0..ROWS {
                table[a[row] as usize] = plus(table[a[row] as usize], 1.0, rows[row]);
                table[b[row] as usize] = plus(table[b[row] as usize], 1.0, rows[row]);
            }
        }
        for codes in odd {
            for row in 0..ROWS {
                table[codes[row] as usize] = plus(table[codes[row] as usize], 1.0, rows[row]);
            }
        }
        for (codes, weights) in &self.weighted[tile] {
            for row in 0..ROWS {
                table[codes[row] as usize] = plus(table[codes[row] as usize], weights[row], rows[row]);
            }
        }
    }
}

/// Codes as cells from `first` on, in whole tiles.
fn cells(codes: &[u32], first: usize) -> impl Iterator<Item = Codes> {
    codes
        .chunks(ROWS)
        .map(move |codes| std::array::from_fn(|row| first as u32 + codes.get(row).unwrap_or(&0)))
}

#[inline(always)]
fn plus<const W: usize>(mut sum: [f64; W], weight: f64, term: [f64; W]) -> [f64; W] {
    for chain in 0..W {
        sum[chain] = weight.mul_add(term[chain], sum[chain]);
    }
    sum
}

/// Up to `W` strips, row by row. The last is repeated to fill the lanes.
#[inline(always)]
pub(crate) fn side_by_side<const W: usize>(strips: &[Strip]) -> [[f64; W]; ROWS] {
    let (mut sources, mut rows) = ([&strips[0]; W], [[0.0; W]; ROWS]);
    for chain in 0..W {
        sources[chain] = &strips[chain.min(strips.len() - 1)];
    }
    for row in 0..ROWS {
        for chain in 0..W {
            rows[row][chain] = sources[chain][row];
        }
    }
    rows
}

/// Adds rows to up to `W` strips: the transpose of [`side_by_side`].
#[inline(always)]
pub(crate) fn add_apart<const W: usize>(rows: &[[f64; W]; ROWS], strips: &mut [Strip]) {
    if let Some(strips) = strips.first_chunk_mut::<W>() {
        for row in 0..ROWS {
            for chain in 0..W {
                strips[chain][row] += rows[row][chain];
            }
        }
        return;
    }
    for (chain, strip) in strips.iter_mut().enumerate() {
        for row in 0..ROWS {
            strip[row] += rows[row][chain];
        }
    }
}
