//! OpenQASM's words, numbers, strings and symbols.

use crate::circuit::{Result, refuse};

/// The text that is still to be read. A token is a piece of it, and the empty one is its end.
pub struct Tokens<'a> {
    rest: &'a str,
    /// The line on which `rest` starts, and so that of the last token taken.
    pub line: usize,
}

impl<'a> Tokens<'a> {
    pub fn new(text: &'a str) -> Self {
        Self { rest: text, line: 1 }
    }

    /// The next token, and the text after it.
    fn split(&self) -> (&'a str, &'a str) {
        let mut text = self.rest.trim_start();
        while text.starts_with("//") {
            text = text.trim_start_matches(|symbol| symbol != '\n').trim_start();
        }
        let after = match text.chars().next() {
            None => text,
            Some('0'..='9' | '.') => after_number(text),
            Some(first) if is_in_name(first) => text.trim_start_matches(is_in_name),
            Some('"') => {
                let end = text[1..].trim_start_matches(|symbol| symbol != '"' && symbol != '\n');
                end.strip_prefix('"').unwrap_or(end)
            }
            Some(first) => text.strip_prefix("->").unwrap_or(&text[first.len_utf8()..]),
        };
        text.split_at(text.len() - after.len())
    }

    pub fn peek(&self) -> &'a str {
        self.split().0
    }

    pub fn take(&mut self) -> &'a str {
        let (token, after) = self.split();
        if !token.is_empty() {
            self.line += self.rest[..self.rest.len() - after.len()].matches('\n').count();
            self.rest = after;
        }
        token
    }

    pub fn take_if(&mut self, token: &str) -> bool {
        self.peek() == token && !self.take().is_empty()
    }

    pub fn unexpected<T>(&self, wanted: &str) -> Result<T> {
        match self.peek() {
            "" => refuse!("expected {wanted}, but the file ends"),
            found => refuse!("expected {wanted}, but found '{}'", found.escape_debug()),
        }
    }

    pub fn expect(&mut self, token: &str) -> Result<()> {
        if self.take_if(token) { Ok(()) } else { self.unexpected(&format!("'{token}'")) }
    }

    pub fn name(&mut self) -> Result<&'a str> {
        let is_name = self.peek().starts_with(|first: char| first.is_alphabetic() || first == '_');
        if is_name { Ok(self.take()) } else { self.unexpected("a name") }
    }

    pub fn whole_number(&mut self) -> Result<usize> {
        let number = self.peek().parse().or_else(|_| self.unexpected("a whole number"))?;
        self.take();
        Ok(number)
    }

    /// One item or more, with commas between them.
    pub fn list<T>(&mut self, mut item: impl FnMut(&mut Self) -> Result<T>) -> Result<Vec<T>> {
        let mut items = vec![item(self)?];
        while self.take_if(",") {
            items.push(item(self)?);
        }
        Ok(items)
    }

    /// A list in parentheses, which may be empty or missing.
    pub fn parameters<T>(&mut self, item: impl FnMut(&mut Self) -> Result<T>) -> Result<Vec<T>> {
        if !self.take_if("(") || self.take_if(")") {
            return Ok(Vec::new());
        }
        let items = self.list(item)?;
        self.expect(")").map(|()| items)
    }
}

fn is_in_name(symbol: char) -> bool {
    symbol.is_alphanumeric() || symbol == '_'
}

fn after_number(text: &str) -> &str {
    let rest = text.trim_start_matches(|symbol: char| symbol.is_ascii_digit() || symbol == '.');
    let Some(exponent) = rest.strip_prefix(['e', 'E']) else { return rest };
    exponent.strip_prefix(['+', '-']).unwrap_or(exponent).trim_start_matches(|symbol: char| symbol.is_ascii_digit())
}
