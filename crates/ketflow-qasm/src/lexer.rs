//! The text as tokens, with their lines.

use std::fmt::Display;

use ketflow_runtime::{Error, Result, excerpt};

use crate::at_line;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Kind {
    Name,
    Number,
    /// With its quotation marks.
    Quoted,
    /// `$3`
    Physical,
    Symbol,
    End,
}

/// The token that comes next, and the text after it.
#[derive(Clone)]
pub struct Lexer<'a> {
    pub kind: Kind,
    pub text: &'a str,
    pub line: usize,
    /// That of the token before, which is where something is missing.
    last_line: usize,
    rest: &'a str,
}

impl<'a> Lexer<'a> {
    pub fn new(text: &'a str) -> Result<Self> {
        let rest = text.strip_prefix('\u{feff}').unwrap_or(text);
        let mut lexer = Self { kind: Kind::End, text: "", line: 1, last_line: 1, rest };
        lexer.advance()?;
        Ok(lexer)
    }

    /// Moves on, and gives the token that it leaves.
    pub fn advance(&mut self) -> Result<&'a str> {
        self.last_line = self.line;
        self.skip_blanks()?;
        let rest = self.rest;
        let (kind, length) = match rest.as_bytes() {
            [] => (Kind::End, 0),
            [b'0'..=b'9', ..] | [b'.', b'0'..=b'9', ..] => (Kind::Number, number_length(rest)),
            [b'$', ..] => (Kind::Physical, 1 + name_length(&rest[1..])),
            [quote @ (b'"' | b'\''), after @ ..] => {
                match after.iter().position(|letter| letter == quote || *letter == b'\n') {
                    Some(at) if after[at] == *quote => (Kind::Quoted, at + 2),
                    _ => return Err(self.error("a quotation mark is not closed")),
                }
            }
            [b'-', b'>', ..] | [b'*', b'*', ..] | [b'+', b'+', ..] => (Kind::Symbol, 2),
            _ => match name_length(rest) {
                0 => (Kind::Symbol, rest.ceil_char_boundary(1)),
                length => (Kind::Name, length),
            },
        };
        self.kind = kind;
        self.rest = &rest[length..];
        Ok(std::mem::replace(&mut self.text, &rest[..length]))
    }

    fn skip_blanks(&mut self) -> Result<()> {
        loop {
            let rest = self.rest;
            let length = match rest.as_bytes() {
                [b'\r', b'\n', ..] | [b' ' | b'\t', ..] => 1,
                [b'\n' | b'\r', ..] => {
                    self.line += 1;
                    1
                }
                [b'/', b'/', ..] => rest.find(['\r', '\n']).unwrap_or(rest.len()),
                [b'/', b'*', ..] => {
                    let Some((comment, _)) = rest[2..].split_once("*/") else {
                        return Err(self.error("a comment is not closed"));
                    };
                    self.line += comment.matches('\n').count();
                    comment.len() + 4
                }
                _ => return Ok(()),
            };
            self.rest = &rest[length..];
        }
    }

    /// Takes the next token if it is this one.
    pub fn eat(&mut self, text: &str) -> Result<bool> {
        let is_next = self.text == text;
        if is_next {
            self.advance()?;
        }
        Ok(is_next)
    }

    pub fn expect(&mut self, text: &str) -> Result<()> {
        if self.eat(text)? {
            return Ok(());
        }
        Err(at_line(self.last_line, format!("expected \"{text}\", and found {}", self.found())))
    }

    pub fn name(&mut self) -> Result<&'a str> {
        if self.kind != Kind::Name {
            return Err(self.expected("a name"));
        }
        self.advance()
    }

    pub fn expected(&self, what: &str) -> Error {
        self.error(format!("expected {what}, and found {}", self.found()))
    }

    fn found(&self) -> String {
        if self.kind == Kind::End { "the end of the text".into() } else { excerpt(self.text) }
    }

    /// An error at the next token.
    pub fn error(&self, cause: impl Display) -> Error {
        at_line(self.line, cause)
    }

    /// An error at the token that was just taken.
    pub fn error_behind(&self, cause: impl Display) -> Error {
        at_line(self.last_line, cause)
    }
}

fn name_length(text: &str) -> usize {
    text.find(|letter: char| !letter.is_alphanumeric() && letter != '_').unwrap_or(text.len())
}

/// With any letters that follow, so that `2im` is no number.
fn number_length(text: &str) -> usize {
    let mut is_after_e = false;
    let end = text.find(|letter: char| {
        let is_sign = is_after_e && matches!(letter, '+' | '-');
        is_after_e = matches!(letter, 'e' | 'E');
        !(letter.is_ascii_alphanumeric() || matches!(letter, '.' | '_') || is_sign)
    });
    end.unwrap_or(text.len())
}
