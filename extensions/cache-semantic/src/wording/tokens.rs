//! Cutting a prompt into words, numbers and symbols.

use unicode_normalization::{UnicodeNormalization, char::is_combining_mark};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Shape {
    Letters,
    Hangul,
    /// One character of a script that is written without spaces.
    Ideograph,
    /// A number, a symbol, a command-line flag, or letters that touch a digit ("5k", "i7").
    Literal,
}

#[derive(Debug)]
pub(super) struct Token {
    pub text: String,
    pub shape: Shape,
    pub starts_sentence: bool,
}

pub(super) fn split(prompt: &str) -> Vec<Token> {
    let chars = normalize(prompt);
    let mut tokens = Vec::new();
    let mut starts_sentence = true;
    let mut start = 0;
    while let Some(&first) = chars.get(start) {
        let at = |index: usize| chars.get(index).copied().unwrap_or(' ');
        let before = at(start.wrapping_sub(1));
        let mut end = start + 1;
        let mut shape = shape_of(first);
        let mut keep_case = false;
        match shape {
            Some(Shape::Literal) => {
                while at(end).is_numeric() || (".,:".contains(at(end)) && at(end + 1).is_numeric())
                {
                    end += 1;
                }
            }
            Some(run @ (Shape::Letters | Shape::Hangul)) => {
                let continues = |index| shape_of(at(index)) == Some(run);
                while continues(end) || (at(end) == '\'' && continues(end + 1)) {
                    end += 1;
                }
                keep_case = before == '-' && matches!(at(start.wrapping_sub(2)), ' ' | '-');
                if keep_case
                    || (run == Shape::Letters && (before.is_numeric() || at(end).is_numeric()))
                {
                    shape = Some(Shape::Literal);
                }
            }
            Some(Shape::Ideograph) => {}
            None if is_symbol(before, first, at(end)) => shape = Some(Shape::Literal),
            // "x-y" and "x/y", but not "e-mail".
            None if "-/".contains(first)
                && is_lone_letter(before, at(start.wrapping_sub(2)))
                && is_lone_letter(at(end), at(end + 1)) =>
            {
                shape = Some(Shape::Literal);
            }
            None => starts_sentence |= ".?!\n".contains(first),
        }
        if let Some(shape) = shape {
            let text: String = chars[start..end].iter().collect();
            let text = if shape == Shape::Literal && !keep_case {
                text.to_lowercase()
            } else {
                text
            };
            tokens.push(Token {
                text,
                shape,
                starts_sentence,
            });
            starts_sentence = false;
        }
        start = end;
    }
    tokens
}

/// Evens out what keyboards and editors vary: composed forms, full-width letters, curly quotes, invisible marks.
fn normalize(prompt: &str) -> Vec<char> {
    let plain = prompt.chars().flat_map(|c| match c {
        '\u{ad}' | '\u{200b}' | '\u{feff}' => [None, None],
        '’' | '‘' | '´' => [Some('\''), None],
        '–' | '—' | '−' => [Some('-'), None],
        // Or 2² would become 22.
        '¹' | '²' | '³' | '⁰' | '⁴'..='⁹' => [Some('^'), Some(c)],
        _ => [Some(c), None],
    });
    plain.flatten().nfkc().collect()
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

/// Tells "3-1", "a != b" and "C++" from the punctuation of a sentence.
fn is_symbol(before: char, c: char, after: char) -> bool {
    let in_a_sum = before.is_numeric() || after.is_numeric();
    match c {
        '-' | '/' if before == ' ' && after == ' ' => true,
        // Before a number, or what can open one: "x-2", "-$50", "-.5". Not in "5-year" or "--force".
        '-' => !(after.is_alphabetic() || after == '-' || is_punctuation(after)),
        '/' => in_a_sum,
        '&' => before != ' ' || after != ' ',
        '(' | ')' => in_a_sum,
        '!' => {
            before.is_numeric()
                || after == '='
                || (after.is_alphabetic() && !before.is_alphabetic())
        }
        '.' => after.is_numeric() && !before.is_alphabetic(),
        _ => !is_punctuation(c),
    }
}

fn is_punctuation(c: char) -> bool {
    c.is_whitespace() || ",?;:'\"“”„«»¿¡。、".contains(c)
}

fn is_lone_letter(c: char, beyond: char) -> bool {
    c.is_ascii_alphabetic() && !beyond.is_alphabetic()
}
