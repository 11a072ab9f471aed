//! The tokens within a Levenshtein distance of a word, counted in characters.

use fst::Automaton;

use crate::text::query::Fuzziness;

/// Accepts the UTF-8 of the tokens that are near a word.
#[derive(Clone, Debug)]
pub(super) struct Near {
    word: Vec<char>,
    /// So many of the word's characters have to be there as they are.
    prefix: usize,
    edits: u32,
}

/// What has been read of a token that may still be near.
#[derive(Clone)]
pub(super) struct Progress {
    /// Its distance from each prefix of the word.
    distances: Vec<u32>,
    characters: usize,
    /// The bits of an unfinished character, and how many bytes it lacks.
    pending: (u32, u32),
}

impl Near {
    pub(super) fn new(word: &str, fuzziness: Fuzziness) -> Self {
        let word: Vec<_> = word.chars().collect();
        Self { prefix: word.len().min(fuzziness.prefix as usize), word, edits: fuzziness.edits }
    }

    pub(super) fn accepts(&self, token: &str) -> bool {
        if token.chars().count().abs_diff(self.word.len()) > self.edits as usize {
            return false;
        }
        let mut progress = self.nothing();
        token.chars().all(|next| self.step(&mut progress, next.into())) && self.is_near(&progress)
    }

    fn nothing(&self) -> Progress {
        Progress {
            distances: (0..=self.word.len() as u32).collect(),
            characters: 0,
            pending: (0, 0),
        }
    }

    /// Reads a character. False if no token that starts so is near.
    fn step(&self, progress: &mut Progress, next: u32) -> bool {
        let Progress { distances, characters, .. } = progress;
        if *characters < self.prefix && u32::from(self.word[*characters]) != next {
            return false;
        }
        *characters += 1;
        let mut diagonal = distances[0];
        distances[0] += 1;
        for (at, own) in self.word.iter().enumerate() {
            let replaced = diagonal + u32::from(u32::from(*own) != next);
            diagonal = distances[at + 1];
            distances[at + 1] = replaced.min(diagonal + 1).min(distances[at] + 1);
        }
        distances.iter().any(|distance| *distance <= self.edits)
    }

    fn is_near(&self, progress: &Progress) -> bool {
        progress.characters >= self.prefix && progress.distances[self.word.len()] <= self.edits
    }
}

impl Automaton for Near {
    type State = Option<Progress>;

    fn start(&self) -> Self::State {
        Some(self.nothing())
    }

    fn is_match(&self, state: &Self::State) -> bool {
        state.as_ref().is_some_and(|progress| progress.pending.1 == 0 && self.is_near(progress))
    }

    fn can_match(&self, state: &Self::State) -> bool {
        state.is_some()
    }

    fn accept(&self, state: &Self::State, byte: u8) -> Self::State {
        let mut progress = state.clone()?;
        progress.pending = match (progress.pending, byte.leading_ones()) {
            ((_, 0), 0) => (byte.into(), 0),
            ((_, 0), length @ 2..=4) => (u32::from(byte) & (0x7f >> length), length - 1),
            ((bits, lacking @ 1..), 1) => (bits << 6 | u32::from(byte & 0x3f), lacking - 1),
            _ => return None,
        };
        let (next, lacking) = progress.pending;
        (lacking > 0 || self.step(&mut progress, next)).then_some(progress)
    }
}
