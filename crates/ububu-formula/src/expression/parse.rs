//! A precedence-climbing parser.

use std::ops::Range;

use ububu_core::{Error, Result};

use super::syntax::{Expression, Kind, Operator, Source};
use super::token::{self, Token};

/// The deepest nesting of operators, brackets and calls.
const DEEPEST: usize = 100;
const COMPARISON: u8 = 4;
const SIGN: u8 = 9;

fn precedence(operator: Operator) -> u8 {
    match operator {
        Operator::Tilde => 1,
        Operator::Or | Operator::DoubleOr => 2,
        Operator::And => 3,
        Operator::Plus | Operator::Minus => 5,
        Operator::Times | Operator::Divide => 6,
        Operator::In => 7,
        Operator::Colon => 8,
        Operator::Power => 10,
        _ => COMPARISON,
    }
}

impl Source {
    /// Parses the text from byte `start`. Each of `names` is read as one name, whatever characters it holds.
    pub fn parse(&self, start: usize, names: &[String]) -> Result<Expression> {
        let tokens = token::split(self, start, names)?;
        let mut parser = Parser { source: self, tokens, position: 0, depth: 0 };
        let expression = parser.expression(0)?;
        parser.expect(&Token::End, "expected an operator; put backticks around a name with spaces")?;
        Ok(expression)
    }

    /// Parses text about a table with these `columns`, of which one may be named `pi`.
    pub fn parse_for(&self, columns: &[String]) -> Result<Expression> {
        self.parse(0, &Vec::from_iter(columns.iter().filter(|name| *name == "pi").cloned()))
    }
}

/// A call, in which R's other ways to make a factor become `factor`.
fn call(name: String, mut arguments: Vec<(Option<String>, Expression)>) -> Kind {
    if let ("relevel", [_, (keyword @ None, _)]) = (name.as_str(), &mut arguments[..]) {
        *keyword = Some("ref".into());
    }
    let is_factor = ["as.factor", "ordered", "relevel"].contains(&name.as_str());
    Kind::Call(if is_factor { "factor".into() } else { name }, arguments)
}

struct Parser<'a> {
    source: &'a Source,
    tokens: Vec<(Token, Range<usize>)>,
    position: usize,
    depth: usize,
}

impl Parser<'_> {
    fn error(&self, problem: &str) -> Error {
        self.source.error(&self.tokens[self.position].1, problem)
    }

    fn take(&mut self, token: &Token) -> bool {
        let found = self.tokens[self.position].0 == *token;
        self.position += usize::from(found);
        found
    }

    fn expect(&mut self, token: &Token, problem: &str) -> Result<()> {
        if self.take(token) {
            return Ok(());
        }
        match self.tokens[self.position].0 {
            Token::Assign => Err(self.error("a test for equality is written `==`")),
            Token::Close if *token == Token::End => Err(self.error("this bracket was never opened")),
            _ => Err(self.error(problem)),
        }
    }

    fn operator(&self) -> Option<(Operator, u8)> {
        match self.tokens[self.position].0 {
            Token::Operator(operator) => Some((operator, precedence(operator))),
            _ => None,
        }
    }

    /// An expression from byte `start` to the last token taken.
    fn since(&self, start: usize, kind: Kind) -> Expression {
        Expression { kind, span: start..self.tokens[self.position - 1].1.end }
    }

    /// Parses as far as the operators bind at least as tightly as `loosest`.
    fn expression(&mut self, loosest: u8) -> Result<Expression> {
        self.depth += 1;
        if self.depth > DEEPEST {
            return Err(self.error(&format!("the nesting is deeper than the limit of {DEEPEST}")));
        }
        let mut left = self.operand()?;
        while let Some((_, level)) = self.operator().filter(|&(_, level)| level >= loosest) {
            let mut rest = Vec::new();
            while let Some((operator, _)) = self.operator().filter(|&(_, next)| next == level) {
                if level == COMPARISON && !rest.is_empty() {
                    return Err(self.error("comparisons do not chain; join two of them with `&`"));
                }
                self.position += 1;
                // A power groups from the right.
                rest.push((operator, self.expression(level + u8::from(operator != Operator::Power))?));
            }
            left = self.since(left.span.start, Kind::Chain(Box::new(left), rest));
        }
        self.depth -= 1;
        Ok(left)
    }

    fn operand(&mut self) -> Result<Expression> {
        let (token, span) = self.tokens[self.position].clone();
        self.position += 1;
        let kind = match token {
            Token::Number(value) => Kind::Number(value),
            Token::Text(text) => Kind::Text(text),
            Token::Dot => Kind::Dot,
            Token::Name(name) if self.take(&Token::Open) => call(name, self.arguments()?),
            Token::Name(name) => Kind::Name(name),
            Token::Operator(Operator::Plus) => return self.expression(SIGN),
            Token::Operator(Operator::Minus) => Kind::Negative(Box::new(self.expression(SIGN)?)),
            Token::Not => Kind::Not(Box::new(self.expression(COMPARISON)?)),
            Token::Open => {
                let inner = self.expression(0)?;
                self.expect(&Token::Close, "expected an operator or `)`")?;
                Kind::Parentheses(Box::new(inner))
            }
            _ => return Err(self.source.error(&span, "expected a name, a number or `(`")),
        };
        Ok(self.since(span.start, kind))
    }

    fn arguments(&mut self) -> Result<Vec<(Option<String>, Expression)>> {
        let mut arguments = Vec::new();
        loop {
            let mut keyword = None;
            if let [(Token::Name(name), _), (Token::Assign, _), ..] = &self.tokens[self.position..] {
                keyword = Some(name.clone());
                self.position += 2;
            }
            arguments.push((keyword, self.expression(0)?));
            if !self.take(&Token::Comma) {
                self.expect(&Token::Close, "expected an operator, `,` or `)`")?;
                return Ok(arguments);
            }
        }
    }
}
