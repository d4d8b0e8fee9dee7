//! The arithmetic in a gate's parameters.

use super::MOST_DEPTH;
use super::tokens::Tokens;
use crate::circuit::{Result, refuse};

/// Its steps work on a stack, each operation after its operands.
pub struct Expression(Vec<Step>);

enum Step {
    Number(f64),
    Parameter(usize),
    Function(fn(f64) -> f64),
    Operator(fn(f64, f64) -> f64),
}

/// How tightly a sign binds: more than a product and less than a power.
const SIGN_PRECEDENCE: u8 = 3;

impl Expression {
    /// `parameters` are the names that it may use.
    pub fn parse(tokens: &mut Tokens, parameters: &[&str]) -> Result<Self> {
        let mut reader = Reader { tokens, parameters, steps: Vec::new() };
        reader.expression(0, 0)?;
        Ok(Self(reader.steps))
    }

    pub fn value(&self, parameters: &[f64]) -> Result<f64> {
        let mut stack: Vec<f64> = Vec::new();
        for step in &self.0 {
            let mut operand = || stack.pop().expect("operands come first");
            let value = match *step {
                Step::Number(number) => number,
                Step::Parameter(place) => parameters[place],
                Step::Function(function) => function(operand()),
                Step::Operator(operator) => {
                    let right = operand();
                    operator(operand(), right)
                }
            };
            if !value.is_finite() {
                refuse!("a parameter comes out as {value}");
            }
            stack.push(value);
        }
        Ok(stack[0])
    }
}

struct Reader<'r, 'a> {
    tokens: &'r mut Tokens<'a>,
    parameters: &'r [&'r str],
    steps: Vec<Step>,
}

impl Reader<'_, '_> {
    /// Reads on for as long as the operators have at least this precedence.
    fn expression(&mut self, least: u8, depth: usize) -> Result<()> {
        if depth > MOST_DEPTH {
            refuse!("an expression is nested more than {MOST_DEPTH} deep");
        }
        self.operand(depth + 1)?;
        loop {
            let (precedence, of_right, operator): (u8, u8, fn(f64, f64) -> f64) = match self.tokens.peek() {
                "+" => (1, 2, |a, b| a + b),
                "-" => (1, 2, |a, b| a - b),
                "*" => (2, 3, |a, b| a * b),
                "/" => (2, 3, |a, b| a / b),
                "^" => (4, 4, f64::powf),
                _ => return Ok(()),
            };
            if precedence < least {
                return Ok(());
            }
            self.tokens.take();
            self.expression(of_right, depth + 1)?;
            self.steps.push(Step::Operator(operator));
        }
    }

    fn operand(&mut self, depth: usize) -> Result<()> {
        let token = self.tokens.peek();
        let step = match token {
            "(" => return self.in_parentheses(depth),
            "+" | "-" => {
                self.tokens.take();
                self.expression(SIGN_PRECEDENCE, depth)?;
                Step::Function(if token == "-" { |value| -value } else { |value| value })
            }
            _ if token.starts_with(|first: char| first.is_ascii_digit() || first == '.') => {
                let number = token.parse().or_else(|_| self.tokens.unexpected("a number"))?;
                self.tokens.take();
                Step::Number(number)
            }
            _ => self.named(depth)?,
        };
        self.steps.push(step);
        Ok(())
    }

    fn named(&mut self, depth: usize) -> Result<Step> {
        let name = self.tokens.name().or_else(|_| self.tokens.unexpected("a number"))?;
        if let Some(place) = self.parameters.iter().position(|&parameter| parameter == name) {
            return Ok(Step::Parameter(place));
        }
        let function = match &*name.to_lowercase() {
            "pi" | "π" => return Ok(Step::Number(std::f64::consts::PI)),
            "sin" => f64::sin,
            "cos" => f64::cos,
            "tan" => f64::tan,
            "asin" => f64::asin,
            "acos" => f64::acos,
            "atan" => f64::atan,
            "exp" => f64::exp,
            "ln" => f64::ln,
            "sqrt" => f64::sqrt,
            _ => refuse!("unknown parameter or function '{name}'"),
        };
        self.in_parentheses(depth).map(|()| Step::Function(function))
    }

    fn in_parentheses(&mut self, depth: usize) -> Result<()> {
        self.tokens.expect("(")?;
        self.expression(0, depth)?;
        self.tokens.expect(")")
    }
}
