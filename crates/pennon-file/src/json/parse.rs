//! JSON text to JSONB.

use std::borrow::Cow;

use super::{MAX_DEPTH, container, entry, number};

/// Why a document cannot be stored.
type Fault = Cow<'static, str>;

/// Appends the JSONB of `text` to `out`.
pub(super) fn parse(text: &str, out: &mut Vec<u8>) -> Result<(), Fault> {
    let (mut parser, start) = (Parser { rest: text }, out.len());
    let word = parser.value(out, 0)?;
    if parser.peek().is_some() {
        return Err("there is more after its end".into());
    }
    if word >> entry::SHIFT != entry::CONTAINER {
        let words = [container::SCALAR << container::SHIFT, word];
        out.splice(start..start, words.into_iter().flat_map(u32::to_be_bytes));
    }
    Ok(())
}

fn entry_word(kind: u32, length: usize) -> Result<u32, Fault> {
    match length >> entry::SHIFT {
        0 => Ok(kind << entry::SHIFT | length as u32),
        _ => Err("a value is over 256 MiB".into()),
    }
}

struct Parser<'a> {
    rest: &'a str,
}

impl<'a> Parser<'a> {
    fn peek(&mut self) -> Option<u8> {
        self.rest = self.rest.trim_start_matches([' ', '\t', '\n', '\r']);
        self.rest.bytes().next()
    }

    fn accept(&mut self, token: &str) -> bool {
        self.peek();
        self.rest.strip_prefix(token).map(|rest| self.rest = rest).is_some()
    }

    fn expected(&self, what: &str) -> Fault {
        match self.rest.chars().next() {
            Some(found) => format!("{found:?} stands where {what} should").into(),
            None => format!("it ends where {what} should stand").into(),
        }
    }

    /// Appends the bytes of the next value, and gives its entry.
    fn value(&mut self, out: &mut Vec<u8>, depth: usize) -> Result<u32, Fault> {
        let start = out.len();
        let kind = match self.peek() {
            Some(b'[' | b'{') if depth == MAX_DEPTH => {
                return Err(format!("it is nested over {MAX_DEPTH} deep").into());
            }
            Some(b'[') => self.array(out, depth + 1).map(|()| entry::CONTAINER)?,
            Some(b'{') => self.object(out, depth + 1).map(|()| entry::CONTAINER)?,
            Some(b'"') => self.string().map(|it| out.extend(it.bytes())).map(|()| entry::STRING)?,
            Some(b'-' | b'0'..=b'9') => self.number(out).map(|()| entry::NUMBER)?,
            _ if self.accept("null") => entry::NULL,
            _ if self.accept("false") => entry::FALSE,
            _ if self.accept("true") => entry::TRUE,
            _ => return Err(self.expected("a value")),
        };
        entry_word(kind, out.len() - start)
    }

    /// Goes from an opening bracket past its `close`, and has `item` read each item.
    fn items(
        &mut self,
        close: &str,
        mut item: impl FnMut(&mut Self) -> Result<(), Fault>,
    ) -> Result<(), Fault> {
        self.rest = &self.rest[1..];
        let mut is_first = true;
        while !self.accept(close) {
            if !std::mem::take(&mut is_first) && !self.accept(",") {
                return Err(self.expected(&format!("',' or '{close}'")));
            }
            item(self)?;
        }
        Ok(())
    }

    fn array(&mut self, out: &mut Vec<u8>, depth: usize) -> Result<(), Fault> {
        let (start, mut words) = (out.len(), vec![container::ARRAY << container::SHIFT]);
        self.items("]", |this| this.value(out, depth).map(|word| words.push(word)))?;
        words[0] |= words.len() as u32 - 1;
        out.splice(start..start, words.into_iter().flat_map(u32::to_be_bytes));
        Ok(())
    }

    fn object(&mut self, out: &mut Vec<u8>, depth: usize) -> Result<(), Fault> {
        let (mut values, mut members) = (Vec::new(), Vec::new());
        self.items("}", |this| {
            if this.peek() != Some(b'"') {
                return Err(this.expected("a key in quotes"));
            }
            let (key, start) = (this.string()?, values.len());
            if !this.accept(":") {
                return Err(this.expected("':'"));
            }
            members.push((key, this.value(&mut values, depth)?, start..values.len()));
            Ok(())
        })?;
        members.sort_unstable_by(|a, b| a.0.cmp(&b.0));
        if let Some(pair) = members.windows(2).find(|pair| pair[0].0 == pair[1].0) {
            return Err(format!("the key {:?} is repeated", pair[0].0).into());
        }
        out.extend((container::OBJECT << container::SHIFT | members.len() as u32).to_be_bytes());
        for (key, ..) in &members {
            out.extend(entry_word(entry::STRING, key.len())?.to_be_bytes());
        }
        out.extend(members.iter().flat_map(|(_, word, _)| word.to_be_bytes()));
        members.iter().for_each(|(key, ..)| out.extend_from_slice(key.as_bytes()));
        members.into_iter().for_each(|(.., bytes)| out.extend_from_slice(&values[bytes]));
        Ok(())
    }

    fn string(&mut self) -> Result<Cow<'a, str>, Fault> {
        let (mut end, mut is_plain) = (1, true);
        loop {
            match self.rest.as_bytes().get(end).ok_or("a string is never closed")? {
                b'"' => break,
                b'\\' => (end, is_plain) = (end + 2, false),
                ..b' ' => return Err("a string has a control character with no escape".into()),
                _ => end += 1,
            }
        }
        let quoted;
        (quoted, self.rest) = self.rest.split_at(end + 1);
        if is_plain {
            return Ok(quoted[1..end].into());
        }
        let text: serde_json::Result<String> = serde_json::from_str(quoted);
        Ok(text.map_err(|_| "a string has an escape that stands for no character")?.into())
    }

    fn number(&mut self, out: &mut Vec<u8>) -> Result<(), Fault> {
        let text = self.rest;
        self.skip(&['-']);
        if !self.skip(&['0']) {
            self.digits()?;
        }
        if self.skip(&['.']) {
            self.digits()?;
        }
        if self.skip(&['e', 'E']) {
            self.skip(&['+', '-']);
            self.digits()?;
        }
        let text = &text[..text.len() - self.rest.len()];
        let mut put = |kind, bytes: [u8; 8], bits: u32| {
            out.push(kind);
            out.extend_from_slice(&bytes[8 - bits.div_ceil(8).next_power_of_two() as usize..]);
        };
        match (text.parse::<u64>(), text.parse::<i64>()) {
            (_, Ok(0)) => out.push(number::ZERO),
            (Ok(n), _) => put(number::UNSIGNED, n.to_be_bytes(), 64 - n.leading_zeros()),
            (_, Ok(n)) => put(number::SIGNED, n.to_be_bytes(), 65 - n.leading_ones()),
            _ => {
                let n = text.parse().ok().filter(|n: &f64| n.is_finite());
                put(number::FLOAT, n.ok_or("a number is out of range")?.to_be_bytes(), 64);
            }
        }
        Ok(())
    }

    fn skip(&mut self, one_of: &[char]) -> bool {
        self.rest.strip_prefix(one_of).map(|rest| self.rest = rest).is_some()
    }

    fn digits(&mut self) -> Result<(), Fault> {
        match self.rest.bytes().take_while(u8::is_ascii_digit).count() {
            0 => return Err(self.expected("a digit")),
            count => self.rest = &self.rest[count..],
        }
        Ok(())
    }
}
