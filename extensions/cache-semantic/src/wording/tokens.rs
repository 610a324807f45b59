//! Cuts a prompt into words, numbers and symbols. Only spaces and the punctuation of a sentence are left out.

use unicode_normalization::{UnicodeNormalization, char::is_combining_mark};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Shape {
    Letters,
    Hangul,
    /// One character of a script that is written without spaces.
    Ideograph,
    /// Text that has to recur as it is: a number, a symbol, a quotation, a flag, or letters that touch a digit.
    Literal,
}

#[derive(Debug)]
pub(super) struct Token {
    pub text: String,
    pub shape: Shape,
    pub starts_sentence: bool,
    /// Whether the token begins a sentence, or follows a comma or a semicolon.
    pub starts_clause: bool,
}

const PUNCTUATION: &str = ".,?!:;";

pub(super) fn split(prompt: &str) -> Vec<Token> {
    let text = Text(normalize(prompt.trim()));
    let mut tokens = Vec::new();
    let (mut starts_sentence, mut starts_clause) = (true, true);
    let mut start = 0;
    while let Some(&first) = text.0.get(start) {
        let (end, shape) = text.token_at(start);
        if let Some(shape) = shape {
            tokens.push(Token {
                text: text.0[start..end].iter().collect(),
                shape,
                starts_sentence,
                starts_clause,
            });
            (starts_sentence, starts_clause) = (false, false);
        } else {
            starts_sentence |= ".?!:。\n".contains(first);
            starts_clause |= starts_sentence || ",;、".contains(first);
        }
        start = end;
    }
    tokens
}

struct Text(Vec<char>);

impl Text {
    /// The text reads as if spaces surrounded it.
    fn at(&self, index: usize) -> char {
        self.0.get(index).copied().unwrap_or(' ')
    }

    fn run_end(&self, start: usize, continues: impl Fn(usize) -> bool) -> usize {
        (start + 1..self.0.len())
            .find(|&index| !continues(index))
            .unwrap_or(self.0.len())
    }

    /// Where the token that begins at `start` ends, and its shape. A separator has no shape.
    fn token_at(&self, start: usize) -> (usize, Option<Shape>) {
        let (first, before) = (self.at(start), self.at(start.wrapping_sub(1)));
        match shape_of(first) {
            Some(Shape::Literal) => {
                let end = self.run_end(start, |index| {
                    self.at(index).is_numeric()
                        || (".,:".contains(self.at(index)) && self.at(index + 1).is_numeric())
                });
                (end, Some(Shape::Literal))
            }
            Some(Shape::Ideograph) => (start + 1, Some(Shape::Ideograph)),
            Some(shape) => {
                let is_letter = |index| shape_of(self.at(index)) == Some(shape);
                let end = self.run_end(start, |index| {
                    is_letter(index) || (self.at(index) == '\'' && is_letter(index + 1))
                });
                let is_flag = before == '-' && " -".contains(self.at(start.wrapping_sub(2)));
                let touches_digit = before.is_numeric() || self.at(end).is_numeric();
                let is_literal = shape == Shape::Letters && (is_flag || touches_digit);
                (end, Some(if is_literal { Shape::Literal } else { shape }))
            }
            // Indentation is part of a program's meaning.
            None if first == '\n' && " \t".contains(self.at(start + 1)) => {
                let end = self.run_end(start, |index| " \t".contains(self.at(index)));
                (end, Some(Shape::Literal))
            }
            None if PUNCTUATION.contains(first) => {
                let end = self.run_end(start, |index| PUNCTUATION.contains(self.at(index)));
                (end, self.is_code(start, end).then_some(Shape::Literal))
            }
            None if first.is_whitespace() || "¿¡。、".contains(first) || self.is_hyphen(start) => {
                (start + 1, None)
            }
            None => (
                self.quotation_end(start).unwrap_or(start + 1),
                Some(Shape::Literal),
            ),
        }
    }

    /// Tells "a.b", "git add ." and "5!" from the punctuation of a sentence.
    fn is_code(&self, start: usize, end: usize) -> bool {
        let (before, first, after) = (self.at(start.wrapping_sub(1)), self.at(start), self.at(end));
        let ends_word = after.is_whitespace()
            || matches!(shape_of(after), Some(Shape::Hangul | Shape::Ideograph));
        !ends_word
            || (before.is_whitespace() && first != '?')
            || (before.is_numeric() && first == '!')
    }

    /// Tells "sign-in" and "5-year" from "x-y" and "x-2".
    fn is_hyphen(&self, index: usize) -> bool {
        self.at(index) == '-'
            && self.at(index.wrapping_sub(1)).is_alphanumeric()
            && self.at(index + 1).is_alphabetic()
            && self.at(index + 2).is_alphabetic()
    }

    /// A quotation that is never closed runs to the end of the prompt.
    fn quotation_end(&self, start: usize) -> Option<usize> {
        let quote = self.at(start);
        let opens = "\"'`".contains(quote) && !self.at(start.wrapping_sub(1)).is_alphanumeric();
        let closes = |index| {
            self.at(index) == quote && (quote != '\'' || !self.at(index + 1).is_alphabetic())
        };
        opens.then(|| (self.run_end(start, |index| !closes(index)) + 1).min(self.0.len()))
    }
}

/// Evens out what keyboards and editors vary: composed forms, full-width letters, curly quotes, invisible marks.
fn normalize(prompt: &str) -> Vec<char> {
    let plain = prompt.chars().filter_map(|c| match c {
        '\u{ad}' | '\u{200b}' | '\u{feff}' | '\r' => None,
        '’' | '‘' | '´' => Some('\''),
        '“' | '”' | '„' | '«' | '»' => Some('"'),
        '–' | '—' | '−' => Some('-'),
        // NFKC would do this too, but it would also turn 2² into 22.
        '！'..='～' => char::from_u32(u32::from(c) - 0xfee0),
        _ => Some(c),
    });
    plain.nfc().collect()
}

fn shape_of(c: char) -> Option<Shape> {
    match c {
        '가'..='힣' => Some(Shape::Hangul),
        '\u{3040}'..='\u{30ff}' | '\u{3400}'..='\u{9fff}' => Some(Shape::Ideograph),
        _ if c.is_numeric() => Some(Shape::Literal),
        _ if c.is_alphabetic() || is_combining_mark(c) => Some(Shape::Letters),
        _ => None,
    }
}
