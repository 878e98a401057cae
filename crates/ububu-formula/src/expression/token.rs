//! Splits an expression's text into tokens.

use std::ops::Range;

use ububu_core::Result;

use super::syntax::{Operator, Source, essence};

/// The longest expression, in bytes.
const LONGEST: usize = 200_000;

#[derive(Clone, Debug, PartialEq)]
pub(super) enum Token {
    Number(f64),
    Text(String),
    Name(String),
    Operator(Operator),
    Dot,
    Not,
    Open,
    Close,
    Comma,
    Assign,
    End,
}

/// Longer spellings come first.
const SYMBOLS: [(&str, Token); 25] = [
    ("%in%", Token::Operator(Operator::In)),
    ("||", Token::Operator(Operator::DoubleOr)),
    ("&&", Token::Operator(Operator::And)),
    ("<=", Token::Operator(Operator::LessOrEqual)),
    (">=", Token::Operator(Operator::GreaterOrEqual)),
    ("==", Token::Operator(Operator::Equal)),
    ("!=", Token::Operator(Operator::NotEqual)),
    ("**", Token::Operator(Operator::Power)),
    ("~", Token::Operator(Operator::Tilde)),
    ("|", Token::Operator(Operator::Or)),
    ("&", Token::Operator(Operator::And)),
    ("<", Token::Operator(Operator::Less)),
    (">", Token::Operator(Operator::Greater)),
    ("+", Token::Operator(Operator::Plus)),
    ("-", Token::Operator(Operator::Minus)),
    ("−", Token::Operator(Operator::Minus)),
    ("*", Token::Operator(Operator::Times)),
    ("/", Token::Operator(Operator::Divide)),
    (":", Token::Operator(Operator::Colon)),
    ("^", Token::Operator(Operator::Power)),
    ("!", Token::Not),
    ("(", Token::Open),
    (")", Token::Close),
    (",", Token::Comma),
    ("=", Token::Assign),
];

fn in_word(c: char) -> bool {
    c.is_alphanumeric() || unicode_normalization::char::is_combining_mark(c) || c == '_' || c == '.'
}

/// The tokens from byte `start`, closed by [`Token::End`].
pub(super) fn split(source: &Source, start: usize, names: &[String]) -> Result<Vec<(Token, Range<usize>)>> {
    let text = &source.text;
    if text.len() > LONGEST {
        return Err(source.error(&(0..0), format!("it has {} bytes, and the limit is {LONGEST}", text.len())));
    }
    let mut tokens = Vec::new();
    let mut rest = text[start..].trim_start();
    while !rest.is_empty() {
        let at = text.len() - rest.len();
        let plain = next(rest);
        let known = names.iter().filter_map(|name| Some((spelt_length(rest, name)?, name)));
        let (token, length) =
            match (known.max_by_key(|&(length, name)| (length, rest.starts_with(name))), plain) {
                (Some((length, _)), Ok((token, plain_length))) if plain_length >= length => {
                    (token, plain_length)
                }
                (Some((length, name)), _) => (Token::Name(name.clone()), length),
                (None, plain) => plain.map_err(|problem| source.error(&(at..at), problem))?,
            };
        let is_pi = matches!(&token, Token::Name(name) if name == "pi" && !names.contains(name));
        tokens.push((if is_pi { Token::Number(std::f64::consts::PI) } else { token }, at..at + length));
        rest = rest[length..].trim_start();
    }
    tokens.push((Token::End, text.len()..text.len()));
    Ok(tokens)
}

/// How many bytes at the start of `text` spell `name`, give or take spaces and backticks.
fn spelt_length(text: &str, name: &str) -> Option<usize> {
    let mut written = text.char_indices().filter(|&(_, c)| !c.is_whitespace() && c != '`');
    let mut end = 0;
    for wanted in essence(name) {
        let (at, c) = written.next().filter(|&(_, c)| c == wanted)?;
        end = at + c.len_utf8();
    }
    if text[..end].matches('`').count() % 2 == 1 {
        end += text[end..].starts_with('`').then_some(1)?;
    }
    let splits_a_word = text[..end].ends_with(in_word) && text[end..].starts_with(in_word);
    (end > 0 && !splits_a_word).then_some(end)
}

/// The token at the start of `text`, and its length.
fn next(text: &str) -> Result<(Token, usize), String> {
    if let Some((symbol, token)) = SYMBOLS.iter().find(|(symbol, _)| text.starts_with(symbol)) {
        return Ok((token.clone(), symbol.len()));
    }
    if let Some(quote) = text.chars().next().filter(|c| "`\"'".contains(*c)) {
        let (inside, _) = text[1..].split_once(quote).ok_or(format!("this {quote} is never closed"))?;
        let token = if quote == '`' { Token::Name } else { Token::Text };
        return Ok((token(inside.to_owned()), inside.len() + 2));
    }
    let word_end = |from: usize| text[from..].find(|c| !in_word(c)).map_or(text.len(), |end| from + end);
    let mut word = &text[..word_end(0)];
    if word.strip_prefix('.').unwrap_or(word).starts_with(|c: char| c.is_ascii_digit()) {
        if word.ends_with(['e', 'E']) && text[word.len()..].starts_with(['+', '-']) {
            word = &text[..word_end(word.len() + 1)];
        }
        let number = word.parse().map_err(|_| "this is not a number; put backticks around such a name")?;
        return Ok((Token::Number(number), word.len()));
    }
    let token = match word {
        "" => return Err("this character has no meaning here; put backticks around an awkward name".into()),
        "." => Token::Dot,
        "TRUE" => Token::Number(1.0),
        "FALSE" => Token::Number(0.0),
        // R's users name the package of a function, as in `splines::ns`.
        "base" | "stats" | "splines" if text[word.len()..].starts_with("::") => {
            let (start, end) = (word.len() + 2, word_end(word.len() + 2));
            return Ok((Token::Name(text[start..end].to_owned()), end));
        }
        _ => {
            // An index, as in `x[1]`, is part of the name.
            let index = text[word.len()..].strip_prefix('[').and_then(|rest| rest.find(']'));
            word = &text[..word.len() + index.map_or(0, |length| length + 2)];
            Token::Name(word.to_owned())
        }
    };
    Ok((token, word.len()))
}
