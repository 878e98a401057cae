//! Factors: levels in order, and the level of each row.

use std::collections::HashMap;

use crate::table::{Labels, Origin};

/// A label in each row.
#[derive(Clone, Debug)]
pub struct Factor {
    /// The distinct labels, in order.
    pub levels: Vec<String>,
    /// Each row's place among them.
    pub codes: Vec<u32>,
}

impl Factor {
    /// The factor of some `rows`, none of them missing, in which each distinct label has one of these `names`.
    ///
    /// Labels of one name are one level. Numbers sort by value, and before words, unless the labels
    /// `may_be_ordered` and are.
    pub(crate) fn new(labels: &Labels, names: &[String], rows: &[usize], may_be_ordered: bool) -> Self {
        let mut used = vec![false; names.len()];
        rows.iter().for_each(|&row| used[labels.codes[row] as usize] = true);
        let mut order: Vec<usize> = (0..names.len()).filter(|&index| used[index]).collect();
        if !(may_be_ordered && labels.origin == Origin::Ordered) {
            let values: Vec<f64> = labels.distinct.iter().map(|label| label.value()).collect();
            order.sort_by(|&a, &b| values[a].total_cmp(&values[b]).then_with(|| names[a].cmp(&names[b])));
        }
        let (mut levels, mut known, mut ranks) = (Vec::new(), HashMap::new(), vec![0; names.len()]);
        for index in order {
            ranks[index] = *known.entry(&names[index]).or_insert_with(|| {
                levels.push(names[index].clone());
                levels.len() as u32 - 1
            });
        }
        Self { levels, codes: rows.iter().map(|&row| ranks[labels.codes[row] as usize]).collect() }
    }

    /// Moves some distinct levels to the front, in this order.
    pub(crate) fn begin_with(&mut self, first: &[usize]) {
        let rest = (0..self.levels.len()).filter(|level| !first.contains(level));
        let order: Vec<usize> = first.iter().copied().chain(rest).collect();
        let mut ranks = vec![0; order.len()];
        order.iter().zip(0..).for_each(|(&level, rank)| ranks[level] = rank);
        self.levels = order.iter().map(|&level| self.levels[level].clone()).collect();
        self.codes.iter_mut().for_each(|code| *code = ranks[*code as usize]);
    }

    /// The factor of the pairs of levels that occur.
    pub(crate) fn crossed_with(&self, other: &Self) -> Self {
        let pairs = || self.codes.iter().copied().zip(other.codes.iter().copied());
        let mut seen: Vec<(u32, u32)> = pairs().collect();
        seen.sort_unstable();
        seen.dedup();
        let label =
            |&(a, b): &(u32, u32)| format!("{}:{}", self.levels[a as usize], other.levels[b as usize]);
        Self {
            levels: seen.iter().map(label).collect(),
            codes: pairs().map(|pair| seen.partition_point(|known| *known < pair) as u32).collect(),
        }
    }

    /// The place of each level among some others, if it has one.
    pub fn places_among(&self, levels: &[String]) -> Vec<Option<u32>> {
        let known: HashMap<&String, u32> = levels.iter().zip(0..).collect();
        self.levels.iter().map(|level| known.get(level).copied()).collect()
    }

    /// The number of rows at each level.
    pub fn sizes(&self) -> Vec<usize> {
        let mut sizes = vec![0; self.levels.len()];
        self.codes.iter().for_each(|&code| sizes[code as usize] += 1);
        sizes
    }
}
