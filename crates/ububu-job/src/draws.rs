//! A job's draws: in files, in memory, and the few that its page plots.

use std::time::Instant;

use serde::{Deserialize, Serialize};
use ububu::ndarray::{Array2, Axis, concatenate};
use ububu::{Columns, Draws, Error, Result, Shard};

use crate::layout::Layout;
use crate::{Options, Report};

/// The most quantities, and the most draws, in a pair plot.
const PLOTTED_QUANTITIES: usize = 6;
const PLOTTED_DRAWS: usize = 400;

/// Draws of some quantities.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct DrawTable {
    /// The quantities, spelt as in the estimates.
    pub names: Vec<String>,
    /// The number of chains, which have equal lengths.
    pub chains: usize,
    /// A row for each draw, chain after chain, and a column for each name.
    pub values: Array2<f64>,
    /// The log density at each draw, which Stan calls `lp__`.
    pub log_density: Vec<f64>,
}

impl DrawTable {
    /// The chains of several shards, if they have the same shape.
    pub(crate) fn joined(parts: &[&Self]) -> Option<Self> {
        let first = parts.first()?;
        let shape = |part: &Self| (part.chains, part.values.dim());
        parts.iter().all(|part| part.names == first.names && shape(part) == shape(first)).then_some(())?;
        Some(Self {
            names: first.names.clone(),
            chains: first.chains * parts.len(),
            values: concatenate(Axis(0), &Vec::from_iter(parts.iter().map(|part| part.values.view())))
                .ok()?,
            log_density: parts.iter().flat_map(|part| &part.log_density).copied().collect(),
        })
    }
}

/// The first few draws of one of the leading quantities, for the pair plot.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Plotted {
    pub name: String,
    pub values: Vec<f64>,
}

impl Options {
    pub(crate) fn wants_draws(&self) -> bool {
        self.draws.is_some() || self.keep_draws
    }

    /// How many draws to ask for, if any. Files of chains must have equal lengths.
    pub(crate) fn draws_to_make(&self) -> Result<Option<usize>> {
        if self.draw_count.is_some() && !self.wants_draws() && !self.evidence {
            return Err(Error::Input(
                "a number of draws needs a file for them (--draws), or --evidence".into(),
            ));
        }
        if self.pointwise && self.draws.is_none() {
            return Err(Error::Input("--pointwise needs a file of draws (--draws)".into()));
        }
        let files = self.draws.as_deref().map_or(1, |path| Draws::files(path).len());
        let unit = files * self.shard.map_or(1, Shard::count) as usize;
        let count = self.draw_count.or(self.wants_draws().then_some(Draws::COUNT));
        Ok(count.map(|count| count.checked_next_multiple_of(unit).unwrap_or(count)))
    }
}

impl Report {
    /// Writes, keeps and plots the `draws`, as the `options` ask. A file that cannot be written costs no estimate.
    /// The file has the columns of `written`, which start with those of `own`.
    pub(crate) fn deliver(
        &mut self,
        draws: &Draws,
        [own, written]: [&Columns<'_>; 2],
        options: &Options,
    ) -> Result<()> {
        let clock = Instant::now();
        let outcome = self.keep(draws, own, options).and_then(|()| self.write(written, options));
        match outcome {
            Err(Error::Write(cause)) => _ = self.estimates.unsaved.get_or_insert(cause),
            Err(Error::Interrupted) => self.estimates.interrupt(true),
            outcome => outcome?,
        }
        self.estimates.seconds += clock.elapsed().as_secs_f64();
        Ok(())
    }

    fn keep(&mut self, draws: &Draws, columns: &Columns<'_>, options: &Options) -> Result<()> {
        let (names, layout) = (columns.names(), Layout::of(self));
        // Scales are more telling than the levels of a factor.
        let mut leading = layout.leading;
        leading.sort_by_key(|quantity| quantity.name.ends_with(']'));
        let leading = leading.iter().chain(layout.series.iter().flat_map(|series| &series.members));
        let varied = leading.filter(|quantity| quantity.sd > 0.0 && !quantity.is_probability);
        let places = varied.filter_map(|quantity| names.iter().position(|name| *name == quantity.name));
        let places = Vec::from_iter(places.take(PLOTTED_QUANTITIES));
        let values = columns.excerpt(PLOTTED_DRAWS, &places)?;
        // JSON has no NaN.
        let finite =
            places.iter().zip(values.columns()).filter(|(_, own)| own.iter().all(|it| it.is_finite()));
        self.pairs = finite
            .map(|(&place, own)| Plotted { name: names[place].clone(), values: own.to_vec() })
            .collect();
        if options.keep_draws {
            self.draws = Some(DrawTable {
                names: names.to_vec(),
                chains: draws.chains(),
                values: columns.values()?,
                log_density: draws.log_densities().to_vec(),
            });
        }
        Ok(())
    }

    fn write(&mut self, columns: &Columns<'_>, options: &Options) -> Result<()> {
        let Some(path) = &options.draws else { return Ok(()) };
        self.draw_columns = columns.renamed().into_iter().collect();
        columns.write_csv(&options.expand(path))
    }

    /// What was asked for beside the estimates, and refused. The messages give the cause.
    pub fn shortfall(&self) -> Option<&'static str> {
        let (options, estimates) = (&self.job.as_ref()?.options, &self.estimates);
        let lacks_draws = options.wants_draws() && estimates.draw_report.is_none();
        let lacks_evidence = options.evidence && estimates.log_evidence.is_none();
        match (estimates.status == ububu::Status::Ok, lacks_draws, lacks_evidence) {
            (true, true, _) => Some("the estimates hold, but there are no trustworthy draws"),
            (true, _, true) => Some("the estimates hold, but there is no trustworthy evidence"),
            _ => None,
        }
    }
}
