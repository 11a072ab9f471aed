//! The languages that can be stemmed, and the stop words of English.

use frostem::{Algorithm, Stemmer};
use pennon_format::{Error, Result};

#[derive(Clone, Copy)]
pub(super) struct Language(&'static str, Algorithm);

const LANGUAGES: [Language; 18] = [
    Language("Arabic", Algorithm::Arabic),
    Language("Danish", Algorithm::Danish),
    Language("Dutch", Algorithm::Dutch),
    Language("English", Algorithm::English),
    Language("Finnish", Algorithm::Finnish),
    Language("French", Algorithm::French),
    Language("German", Algorithm::German),
    Language("Greek", Algorithm::Greek),
    Language("Hungarian", Algorithm::Hungarian),
    Language("Italian", Algorithm::Italian),
    Language("Norwegian", Algorithm::Norwegian),
    Language("Portuguese", Algorithm::Portuguese),
    Language("Romanian", Algorithm::Romanian),
    Language("Russian", Algorithm::Russian),
    Language("Spanish", Algorithm::Spanish),
    Language("Swedish", Algorithm::Swedish),
    Language("Tamil", Algorithm::Tamil),
    Language("Turkish", Algorithm::Turkish),
];

/// NLTK's English list, less its negations and most pieces of contractions.
const ENGLISH_STOP_WORDS: &str = "\
    a about above after again against all am an and any are as at be because been before being \
    below between both but by can did do does doing down during each few for from further had \
    has have having he he'd he'll he's her here hers herself him himself his how i i'd i'll i'm \
    i've if in into is it it'd it'll it's its itself just me more most my myself now of off on \
    once only or other our ours ourselves out over own re same she she'd she'll she's should \
    should've so some such than that that'll the their theirs them themselves then there these \
    they they'd they'll they're they've this those through to too under until up very was we \
    we'd we'll we're we've were what when where which while who whom why will with you you'd \
    you'll you're you've your yours yourself yourselves";

pub(super) fn find(name: &str) -> Result<Language> {
    LANGUAGES.into_iter().find(|language| language.0 == name).ok_or_else(|| {
        let known = LANGUAGES.map(|language| language.0).join(", ");
        Error::unsupported(format_args!("language {name:?} is not supported; use one of {known}"))
    })
}

impl Language {
    pub fn stemmer(self) -> Stemmer {
        Stemmer::new(self.1)
    }

    /// Lance's lists for the other languages are its own, and a near match would lose results.
    pub fn stop_words(self) -> Result<impl Iterator<Item = &'static str>> {
        match self.1 {
            Algorithm::English => Ok(ENGLISH_STOP_WORDS.split(' ')),
            _ => Err(Error::unsupported(format_args!(
                "language {:?} has no built-in stop words in pennon; \
                 give custom_stop_words or turn off remove_stop_words",
                self.0
            ))),
        }
    }
}
