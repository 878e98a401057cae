//! Factors: levels in order, and the level of each row.

use std::collections::HashMap;

use crate::table::{Labels, Origin};

#[derive(Clone, Debug)]
pub(crate) struct Factor {
    pub levels: Vec<String>,
    pub codes: Vec<u32>,
}

impl Factor {
    /// The factor of some `rows`, none of them missing, in which each distinct label has one of these `names`.
    ///
    /// Labels of one name are one level. Numbers sort by value, and before words, unless the labels
    /// `may_be_ordered` and are.
    pub fn new(labels: &Labels, names: &[String], rows: &[usize], may_be_ordered: bool) -> Self {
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

    /// Makes one level the first.
    pub fn refer_to(&mut self, reference: usize) {
        self.levels[..=reference].rotate_right(1);
        let reference = reference as u32;
        self.codes.iter_mut().for_each(|code| {
            *code = if *code == reference { 0 } else { *code + u32::from(*code < reference) }
        });
    }

    /// The factor of the pairs of levels that occur.
    pub fn crossed_with(&self, other: &Self) -> Self {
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

    /// The number of rows at each level.
    pub fn sizes(&self) -> Vec<usize> {
        let mut sizes = vec![0; self.levels.len()];
        self.codes.iter().for_each(|&code| sizes[code as usize] += 1);
        sizes
    }
}
