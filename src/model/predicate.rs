//! The syntax of Undertow's predicate language. Permissions and GraphQL type resolvers give it meaning.

use crate::base::error::{Error, Result};

/// A boolean expression over tests of type `T`.
#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Expression<T> {
    Constant(bool),
    Test(T),
    Not(Box<Self>),
    All(Vec<Self>),
    Any(Vec<Self>),
}

/// A call such as `path('/a')` or `in(value=x, array={y, z})`.
#[derive(Debug, PartialEq)]
pub(crate) struct PredicateCall {
    pub name: String,
    positional: Vec<String>,
    named: Vec<(String, Vec<String>)>,
}

impl PredicateCall {
    /// The values of each of `parameters`. Values without a name fill the first.
    pub fn arguments<const N: usize>(self, parameters: [&str; N]) -> Result<[Vec<String>; N]> {
        let mut values = [const { Vec::new() }; N];
        if let Some(first) = values.first_mut() {
            *first = self.positional;
        }
        for (name, given) in self.named {
            let Some(index) = parameters.iter().position(|parameter| *parameter == name) else {
                return Err(Error::invalid(format!("`{}` has no parameter `{name}`", self.name))
                    .suggesting(&name, parameters));
            };
            values[index].extend(given);
        }
        Ok(values)
    }
}

/// Parses `text`, handing each call to `compile`.
pub(crate) fn parse<T>(
    text: &str,
    max_depth: usize,
    compile: &impl Fn(PredicateCall) -> Result<T>,
) -> Result<Expression<T>> {
    let text = text.trim();
    if text.contains('\n') {
        return Err(Error::invalid("a predicate must be one line"));
    }
    let mut parser = Parser { text, rest: text, depth_left: max_depth, compile };
    let expression = parser.any()?;
    if parser.peek().is_some() { Err(parser.expected("`and`, `or` or the end")) } else { Ok(expression) }
}

struct Parser<'a, F> {
    text: &'a str,
    rest: &'a str,
    depth_left: usize,
    compile: &'a F,
}

impl<'a, T, F: Fn(PredicateCall) -> Result<T>> Parser<'a, F> {
    fn any(&mut self) -> Result<Expression<T>> {
        self.joined("or", Self::all, Expression::Any)
    }

    fn all(&mut self) -> Result<Expression<T>> {
        self.joined("and", Self::operand, Expression::All)
    }

    fn joined(
        &mut self,
        keyword: &str,
        read: fn(&mut Self) -> Result<Expression<T>>,
        join: fn(Vec<Expression<T>>) -> Expression<T>,
    ) -> Result<Expression<T>> {
        let first = read(self)?;
        if !self.eat_word(keyword) {
            return Ok(first);
        }
        let mut operands = vec![first, read(self)?];
        while self.eat_word(keyword) {
            operands.push(read(self)?);
        }
        Ok(join(operands))
    }

    fn operand(&mut self) -> Result<Expression<T>> {
        if self.eat_word("not") {
            return Ok(Expression::Not(Box::new(self.deeper(Self::operand)?)));
        }
        if self.eat('(') {
            let inner = self.deeper(Self::any)?;
            return if self.eat(')') { Ok(inner) } else { Err(self.expected("`)`")) };
        }
        let column = self.column();
        match self.bare() {
            "" => Err(self.expected("a predicate")),
            "true" => Ok(Expression::Constant(true)),
            "false" => Ok(Expression::Constant(false)),
            name => {
                let call = self.call(name)?;
                (self.compile)(call)
                    .map(Expression::Test)
                    .map_err(|error| error.within(format_args!("column {column}")))
            }
        }
    }

    fn deeper(&mut self, read: fn(&mut Self) -> Result<Expression<T>>) -> Result<Expression<T>> {
        self.depth_left = self
            .depth_left
            .checked_sub(1)
            .ok_or_else(|| Error::limit("nested deeper than limits.max_depth"))?;
        let inner = read(self);
        self.depth_left += 1;
        inner
    }

    fn call(&mut self, name: &str) -> Result<PredicateCall> {
        let close = match self.peek() {
            Some('(') => ')',
            Some('[') => ']',
            _ => return Err(self.expected(&format!("`(` after `{name}`"))),
        };
        self.rest = &self.rest[1..];
        let mut call = PredicateCall { name: name.to_owned(), positional: Vec::new(), named: Vec::new() };
        self.separated(close, |parser| {
            let values = parser.values()?;
            match values.as_slice() {
                [name] if parser.eat('=') => call.named.push((name.clone(), parser.values()?)),
                _ => call.positional.extend(values),
            }
            Ok(())
        })?;
        Ok(call)
    }

    fn values(&mut self) -> Result<Vec<String>> {
        if !self.eat('{') {
            return Ok(vec![self.value()?]);
        }
        let mut values = Vec::new();
        self.separated('}', |parser| parser.value().map(|value| values.push(value)))?;
        Ok(values)
    }

    fn separated(&mut self, close: char, mut read: impl FnMut(&mut Self) -> Result<()>) -> Result<()> {
        while !self.eat(close) {
            read(self)?;
            if !self.eat(',') && self.peek() != Some(close) {
                return Err(self.expected(&format!("`,` or `{close}`")));
            }
        }
        Ok(())
    }

    fn value(&mut self) -> Result<String> {
        let quote = match self.peek() {
            Some(quote @ ('\'' | '"')) => quote,
            Some('“' | '”' | '‘' | '’') => return Err(self.expected("a straight quote")),
            _ => {
                let bare = self.bare();
                return if bare.is_empty() { Err(self.expected("a value")) } else { Ok(bare.to_owned()) };
            }
        };
        let mut value = String::new();
        let mut chars = self.rest[1..].chars();
        while let Some(next) = chars.next() {
            match next {
                '\\' if chars.as_str().starts_with(quote) => value.extend(chars.next()),
                _ if next == quote => {
                    self.rest = chars.as_str();
                    return Ok(value);
                }
                _ => value.push(next),
            }
        }
        Err(Error::invalid(format!("the quote at column {} is never closed", self.column())))
    }

    /// An unquoted word. `${…}`, `%{…}` and `@qparams[…]` stay whole.
    fn bare(&mut self) -> &'a str {
        self.peek();
        let mut closer = None;
        let mut length = self.rest.len();
        for (index, next) in self.rest.char_indices() {
            let before = &self.rest[..index];
            match (closer, next) {
                (Some(close), _) if next == close => closer = None,
                (Some(_), _) => {}
                (None, '{') if before.ends_with(['$', '%']) => closer = Some('}'),
                (None, '[') if before == "@qparams" => closer = Some(']'),
                (None, _) if next.is_whitespace() || ",()[]{}=;".contains(next) => {
                    length = index;
                    break;
                }
                (None, _) => {}
            }
        }
        let (word, rest) = self.rest.split_at(length);
        self.rest = rest;
        word
    }

    fn eat_word(&mut self, word: &str) -> bool {
        let before = self.rest;
        let found = self.bare() == word;
        if !found {
            self.rest = before;
        }
        found
    }

    fn peek(&mut self) -> Option<char> {
        self.rest = self.rest.trim_start();
        self.rest.chars().next()
    }

    fn eat(&mut self, wanted: char) -> bool {
        self.peek();
        let Some(rest) = self.rest.strip_prefix(wanted) else { return false };
        self.rest = rest;
        true
    }

    fn column(&self) -> usize {
        self.text[..self.text.len() - self.rest.len()].chars().count() + 1
    }

    fn expected(&self, wanted: &str) -> Error {
        Error::invalid(format!("expected {wanted} at column {}", self.column()))
    }
}
