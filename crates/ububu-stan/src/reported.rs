//! Which of a model's values are reported.

use ububu_core::Result;

use crate::bulk::Bulk;
use crate::input;
use crate::library::Blocks;
use crate::names::{in_list, is_within, listed, spelt, variable};
use crate::outline::Outline;

/// What to estimate. The default is the parameters and the transformed parameters.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Selection {
    /// Whether to estimate the generated quantities too.
    pub generated: bool,
    /// If not empty, the only variables or elements to estimate, from any block, such as `beta` or `M[2,1]`. An
    /// entry may list several, with commas.
    pub only: Vec<String>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Block {
    Parameters,
    Transformed,
    Generated,
}

/// One reported value.
pub(crate) struct Value {
    pub name: String,
    /// Its place among those that the model writes.
    pub place: usize,
    pub is_indicator: bool,
    pub may_jump: bool,
    block: Block,
}

/// The reported values, and the blocks that must run to give them.
pub(crate) struct Reported {
    pub values: Vec<Value>,
    pub blocks: Blocks,
    pub notes: Vec<String>,
}

impl Reported {
    pub fn new(bulk: &Bulk, outline: &Outline, selection: &Selection) -> Result<Self> {
        let instance = &bulk.instance;
        let parameters = instance.count(Blocks::default());
        let transformed = instance.count(Blocks { transformed: true, generated: false }) - parameters;
        let value = |(place, flat): (usize, &String)| {
            let (name, block) = match place.checked_sub(parameters) {
                None => (spelt(flat), Block::Parameters),
                Some(rest) => {
                    (spelt(flat), if rest < transformed { Block::Transformed } else { Block::Generated })
                }
            };
            let is_indicator = outline.indicators.iter().any(|indicator| indicator == variable(&name));
            let is_drawn = block == Block::Generated && outline.may_draw;
            let may_jump = is_indicator || is_drawn || block != Block::Parameters && outline.may_jump;
            Value { name, place, is_indicator, may_jump, block }
        };
        let all = instance.names(Blocks { transformed: true, generated: true });
        let mut values = selection.choose(all.iter().enumerate().map(value).collect())?;

        let runs = |block| values.iter().any(|value| value.block == block);
        let blocks = Blocks { transformed: runs(Block::Transformed), generated: runs(Block::Generated) };
        if !blocks.transformed {
            let generated = values.iter_mut().filter(|value| value.block == Block::Generated);
            generated.for_each(|value| value.place -= transformed);
        }
        let mut own = Self { values, blocks, notes: Vec::new() };
        if blocks.transformed || blocks.generated {
            own.leave_out_undefined(bulk, &selection.wanted())?;
        }
        Ok(own)
    }

    /// Programs often leave part of a matrix unassigned, which makes it NaN, or hold the logarithm of a zero.
    /// A value that is `named` in full stays, since the user would rather have an error than go without it.
    fn leave_out_undefined(&mut self, bulk: &Bulk, named: &[String]) -> Result<()> {
        let mut written = vec![0.0; bulk.instance.count(self.blocks)];
        let mut is_defined = vec![false; written.len()];
        let mut has_run = false;
        // Most programs are settled at the peak, and need no chain.
        let others = std::iter::once_with(|| bulk.points()).flatten().map(Vec::as_slice);
        for (seed, point) in (0..).zip([bulk.peak()].into_iter().chain(others)) {
            if bulk.instance.constrain(self.blocks, point, seed, &mut written).is_ok() {
                is_defined
                    .iter_mut()
                    .zip(&written)
                    .for_each(|(defined, value)| *defined |= value.is_finite());
                has_run = true;
            }
            if self.values.iter().all(|value| is_defined[value.place]) {
                break;
            }
        }
        let dropped: Vec<_> = self
            .values
            .extract_if(.., |value| has_run && !is_defined[value.place] && !named.contains(&value.name))
            .collect();
        let names = listed(&Vec::from_iter(dropped.iter().map(|value| value.name.as_str())));
        if self.values.is_empty() {
            return Err(input!(
                "nothing is left to estimate: NaN or infinite where the posterior lies are {names}"
            ));
        } else if !dropped.is_empty() {
            self.notes.push(format!("left out, as NaN or infinite where the posterior lies: {names}"));
        }
        Ok(())
    }
}

impl Selection {
    fn wanted(&self) -> Vec<String> {
        self.only.iter().flat_map(|list| in_list(list)).collect()
    }

    fn choose(&self, mut values: Vec<Value>) -> Result<Vec<Value>> {
        let wanted = self.wanted();
        let is_known = |wanted: &&String| values.iter().any(|value| is_within(&value.name, wanted));
        if let Some(unknown) = wanted.iter().find(|wanted| !is_known(wanted)) {
            let names = || values.iter().map(|value| value.name.as_str());
            let mut choices: Vec<_> = names().filter(|name| variable(name) == variable(unknown)).collect();
            if choices.is_empty() {
                choices.extend(names().map(variable));
                choices.dedup();
            }
            return Err(input!(
                "the program has no quantity `{unknown}`; the choices are {}",
                listed(&choices)
            ));
        }
        values.retain(|value| match wanted[..] {
            [] => self.generated || value.block != Block::Generated,
            _ => wanted.iter().any(|wanted| is_within(&value.name, wanted)),
        });
        if self.generated && values.iter().all(|value| value.block != Block::Generated) {
            let cause = if wanted.is_empty() { "the program has none" } else { "none is selected" };
            return Err(input!("generated quantities were asked for, but {cause}"));
        }
        Ok(values)
    }
}
