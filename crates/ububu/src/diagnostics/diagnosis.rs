use serde::{Deserialize, Serialize};
use ububu_core::{Error, Written};

use super::Defect;
use crate::Method;

/// Why a method cannot be trusted on a posterior. Checkpoints hold it as JSON, so a variant keeps its name.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, thiserror::Error)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum Diagnosis {
    #[error("{0}")]
    Defect(Defect),
    #[error("the posterior has separate modes, which this method cannot weigh")]
    SeparateModes,
    #[error("the posterior has several modes")]
    SeveralModes,
    #[error("the posterior has many modes: the search found {found}, and was still finding more")]
    Rugged { found: usize },
    #[error("the chains keep spreading, so the posterior may be improper or have a funnel")]
    Spreading,
    #[error(
        "`{name}` seems to have no variance: far out along it the density hardly falls (its tail index is {index:.1})"
    )]
    NoVariance { name: String, index: f64 },
    #[error("the posterior has heavy tails")]
    HeavyTails,
    #[error("the posterior is far from any Gaussian")]
    FarFromGaussian,
    #[error("chains on shared noise come together too slowly, or not at all")]
    SlowContraction,
    #[error(
        "a burn_in_growth of {given} is too short for the levels to converge here: it needs about {needed}"
    )]
    ShortBurnIn { given: u64, needed: u64 },
    #[error("the differences between step sizes do not shrink fast enough")]
    NoDecay,
    #[error(
        "`{name}` has heavy tails, and one pair of chains took {iterations} iterations to meet, so the chains may not \
         have explored them"
    )]
    SlowMeeting { name: String, iterations: u64 },
    #[error("`{name}` took values so large that its moments overflow")]
    Overflow { name: String },
    #[error(
        "the chains have not explored the whole posterior: an average that must be zero under it is off by \
         {errors:.0} standard errors"
    )]
    Audit { errors: f64 },
    #[error("their estimate of `{name}` disagrees with a new run's")]
    Disagreement { name: String },
    /// The chains themselves gave up, as when a pair does not meet.
    #[error("{0}")]
    Chains(String),
}

impl From<Diagnosis> for Error {
    fn from(diagnosis: Diagnosis) -> Self {
        Self::Check(Box::new(diagnosis))
    }
}

impl Diagnosis {
    pub const BOUNDARY: Self = Self::Defect(Defect::Boundary);

    /// The finding behind a failed check. Any other error comes back as it was.
    pub fn of(error: Error) -> Result<Self, Error> {
        match error {
            Error::Check(finding) => finding.downcast().map(|found| *found).map_err(Error::Check),
            Error::Unreliable(cause) => Ok(Self::Chains(cause)),
            error => Err(error),
        }
    }

    /// The cause, in terms of what the user wrote.
    pub fn cause(&self, written: Written) -> String {
        match self {
            &Self::BOUNDARY if written == Written::Formula => {
                "the likelihood overflows at points that the chains reach".into()
            }
            Self::Defect(Defect::Mismatch) if written != Written::Gradient => "the density has a jump".into(),
            _ => self.to_string(),
        }
    }

    /// The cause and what to try, once `method` has failed and no other will be run.
    pub fn refusal(&self, method: Method, written: Written) -> String {
        let by_form = |formula, program, gradient| match written {
            Written::Formula => formula,
            Written::Program => program,
            _ => gradient,
        };
        let advice = match self {
            Self::SeparateModes if ![Method::Auto, Method::CoupledIndependent].contains(&method) => {
                "Try the method auto"
            }
            Self::SeparateModes | Self::Rugged { .. } if written == Written::Formula => {
                "That happens when a prior contradicts the data, or two scales can each explain them. Check that the \
                 priors are in the units of the data, and widen or tighten them"
            }
            Self::SeparateModes | Self::Rugged { .. } => {
                "Remove the symmetry that causes them, or restrict the model to one with a firmer prior"
            }
            Self::Spreading | Self::NoVariance { .. } | Self::Overflow { .. }
                if written == Written::Formula =>
            {
                "Give its parameters firmer priors, or estimate a transformation, such as a logarithm"
            }
            Self::Spreading => "Give every parameter a proper prior, or try a non-centred parameterisation",
            Self::NoVariance { .. } | Self::Overflow { .. } => {
                "Try a firmer prior or a non-centred parameterisation, or report a transformation of it"
            }
            Self::ShortBurnIn { .. } => "Raise it, or leave it to the tuner",
            _ if [Method::CoupledHmc, Method::CoupledIndependent].contains(&method) => by_form(
                "The data may say too little about a group's sd or a coefficient. Give those firmer priors, or \
                 drop a varying term",
                "The posterior may have a funnel, separate modes or very heavy tails. Try a non-centred \
                 parameterisation or firmer priors",
                "The posterior may have a funnel, separate modes or very heavy tails. Try a non-centred \
                 parameterisation or firmer priors, and check the gradient",
            ),
            _ => "Try the method auto or coupled-hmc",
        };
        format!("{}. {advice}", self.cause(written))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_someone_who_gave_a_gradient_hears_of_it() {
        let name = || "sigma".to_owned();
        let all = [
            Diagnosis::BOUNDARY,
            Diagnosis::Defect(Defect::Kink),
            Diagnosis::Defect(Defect::Mismatch),
            Diagnosis::SeparateModes,
            Diagnosis::Rugged { found: 17 },
            Diagnosis::Spreading,
            Diagnosis::NoVariance { name: name(), index: 1.0 },
            Diagnosis::SlowContraction,
            Diagnosis::SlowMeeting { name: name(), iterations: 200 },
            Diagnosis::Audit { errors: 20.0 },
            Diagnosis::Chains("two coupled chains did not meet".into()),
        ];
        for (diagnosis, &method) in
            all.iter().flat_map(|one| Method::ALL.iter().map(move |method| (one, method)))
        {
            let text = diagnosis.refusal(method, Written::Formula);
            assert!(!text.contains("gradient") && !text.contains("parameterisation"), "{text}");
            assert!(!diagnosis.refusal(method, Written::Program).contains("check the gradient"));
            assert_eq!(Diagnosis::of(diagnosis.clone().into()).unwrap(), *diagnosis);
        }
        assert!(all[10].refusal(Method::CoupledHmc, Written::Gradient).contains("check the gradient"));
    }
}
