use std::collections::BTreeSet;

use chrono::NaiveDate;
use ububu_core::{Result, SparseMatrix, require};

use super::coordinates::MAX_DIM;
use crate::large::{Response, SparseRegression};
use crate::{Column, Table};
use ububu_formula::message::{input, quoted};

/// The precision of a week's change in a strength.
const WALK_PRECISION: f64 = 100.0;
/// The precision with which each strength is pulled towards zero.
const LEVEL_PRECISION: f64 = 0.1;

/// Each team's attack and defence in every week, from a table of results.
///
/// A side's goals are Poisson with mean softplus(its attack + its opponent's defence), so a low defence is a
/// good one. Each series has the prior precision 100 · (the random walk's Laplacian) + 0.1 · I. The
/// coordinates are named `attack[team,week]` and `defence[team,week]`, where week 1 begins with the first match.
///
/// The table has the columns of football-data.co.uk: `Date` (day/month/year or year-month-day), `HomeTeam`,
/// `AwayTeam`, and the goals `FTHG` and `FTAG`. A row in which both goals are blank is an unplayed match, and
/// is left out.
pub fn football(results: &Table) -> Result<SparseRegression> {
    let matches = read_matches(results)?;
    let teams = Vec::from_iter(BTreeSet::from_iter(matches.iter().flat_map(|played| played.teams)));
    let dates = || matches.iter().map(|played| played.date);
    let (first, last) = dates()
        .min()
        .zip(dates().max())
        .ok_or_else(|| input!("the results hold no match that was played"))?;
    let week = |date: NaiveDate| (date - first).num_weeks() as usize;
    let weeks = week(last) + 1;
    let dim = 2 * teams.len() * weeks;
    let name = format!("the number of strengths, for {} teams from {first} to {last},", teams.len());
    require(dim <= MAX_DIM, &name, &format!("at most {MAX_DIM}"), dim)?;

    let attack = |team: &str, date| 2 * weeks * teams.partition_point(|&other| other < team) + week(date);
    let sides = matches.iter().flat_map(|&Match { date, teams: [home, away], .. }| {
        [(home, away), (away, home)].map(|(own, other)| [attack(own, date), attack(other, date) + weeks])
    });
    let entries = sides.enumerate().flat_map(|(row, columns)| columns.map(|column| (row, column, 1.0)));
    let design = SparseMatrix::new(2 * matches.len(), dim, entries)?;

    let steps = (0..dim).filter(|i| i % weeks > 0).flat_map(|i| {
        [(i, i, 1.0), (i - 1, i - 1, 1.0), (i, i - 1, -1.0), (i - 1, i, -1.0)]
            .map(|(row, column, sign)| (row, column, sign * WALK_PRECISION))
    });
    let prior = SparseMatrix::new(dim, dim, steps.chain((0..dim).map(|i| (i, i, LEVEL_PRECISION))))?;
    let name = |i: usize| {
        format!("{}[{},{}]", ["attack", "defence"][i / weeks % 2], teams[i / weeks / 2], i % weeks + 1)
    };
    let goals = matches.iter().flat_map(|played| played.goals).collect();
    SparseRegression::new(design, Response::SoftplusPoisson, goals, prior)?
        .with_names((0..dim).map(name).collect())
}

/// The home side comes first.
struct Match<'a> {
    date: NaiveDate,
    teams: [&'a str; 2],
    goals: [f64; 2],
}

fn read_matches(results: &Table) -> Result<Vec<Match<'_>>> {
    let column = |name: &str| -> Result<&Column> {
        let needed = "Date, HomeTeam, AwayTeam, FTHG and FTAG";
        results.column(name).ok_or_else(|| input!("the results have no column `{name}`; they need {needed}"))
    };
    let numbers = |name: &str| {
        column(name)?
            .as_numbers()
            .ok_or_else(|| input!("the column `{name}` must hold only numbers of goals"))
    };
    let (home_goals, away_goals) = (numbers("FTHG")?, numbers("FTAG")?);
    let read = |row: usize| {
        let place = || results.place(row);
        let text = |name: &str| {
            column(name)?.label(row).ok_or_else(|| input!("`{name}` has no text in {}", place()))
        };
        let goals = [home_goals[row], away_goals[row]];
        if let Some(odd) = goals.iter().find(|goals| !(**goals >= 0.0 && goals.fract() == 0.0)) {
            return Err(input!("goals must be a count, but {} has {odd}", place()));
        }
        let written = text("Date")?;
        // A year of two digits would also pass for one in the first century, so that form goes first.
        let forms = ["%d/%m/%y", "%d/%m/%Y", "%Y-%m-%d"];
        let date =
            forms.iter().find_map(|form| NaiveDate::parse_from_str(written, form).ok()).ok_or_else(|| {
                input!("the date {} in {} is not day/month/year or year-month-day", quoted(written), place())
            })?;
        Ok(Match { date, teams: [text("HomeTeam")?, text("AwayTeam")?], goals })
    };
    (0..results.rows())
        .filter(|&row| !(home_goals[row].is_nan() && away_goals[row].is_nan()))
        .map(read)
        .collect()
}
