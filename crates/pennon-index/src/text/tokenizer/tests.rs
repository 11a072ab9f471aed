use fastrand::Rng;

use super::*;

fn tokens(settings: &TextSettings, text: &str) -> String {
    let tokens = Tokenizer::new(settings).unwrap().tokens(text);
    tokens.iter().map(|t| format!("{}@{}", t.text, t.position)).collect::<Vec<_>>().join(" ")
}

#[test]
fn default_tokens_are_those_of_pylance() {
    for (text, expected) in [
        ("The Quick-foxes don't", "quick@1 fox@2 don@3 t@4"),
        ("Café cafés naïve ﬁne ½", "cafe@0 cafe@1 naiv@2 fine@3 12@4"),
        ("STRASSE Straße ΟΔΟΣ й 한글", "strass@0 strasse@1 οδοσ@2 й@3 한글@4"),
        ("İstanbul", "i\u{307}stanbul@0"),
        ("a_b 3.14", "b@1 3@2 14@3"),
        ("university added organization", "universiti@0 add@1 organiz@2"),
        ("only willing cans thé", "onli@0 the@3"),
        (&format!("{} {}", "x".repeat(40), "7".repeat(39)), &format!("{}@1", "7".repeat(39))),
    ] {
        assert_eq!(tokens(&TextSettings::default(), text), expected);
    }
}

#[test]
fn other_settings_give_the_tokens_of_pylance() {
    let base = |name: &str| TextSettings { base_tokenizer: name.into(), ..Default::default() };
    assert_eq!(tokens(&base("whitespace"), "a\x0bb\x0cc\u{a0}d\re The"), "a\x0bb@0 c d@1 e@2");
    assert_eq!(tokens(&base("raw"), " The x"), " the x@0");
    assert_eq!(tokens(&base("raw"), ""), "@0");
    let custom_stop_words = Some(vec!["Foo".into(), "run".into()]);
    let custom = TextSettings { custom_stop_words, ..Default::default() };
    assert_eq!(tokens(&custom, "the Foo running"), "the@0 foo@1");
    let dutch = TextSettings { language: "Dutch".into(), ..custom };
    assert_eq!(tokens(&dutch, "lopen fietsen"), "loop@0 fiets@1");
}

#[test]
fn what_cannot_be_reproduced_is_refused() {
    for (settings, named) in [
        (TextSettings { base_tokenizer: "icu".into(), ..Default::default() }, "icu"),
        (TextSettings { language: "Klingon".into(), ..Default::default() }, "Klingon"),
        (TextSettings { language: "French".into(), ..Default::default() }, "custom_stop_words"),
    ] {
        let error = Tokenizer::new(&settings).unwrap_err();
        assert!(matches!(&error, Error::Unsupported { message } if message.contains(named)));
    }
}

fn random_text(rng: &mut Rng) -> String {
    let pieces =
        ["a", "Z", "9", "the", "ing", "é", "語", "𝒜", "\0", " ", "\n", "—", "😀", "_", "{"];
    let variety = rng.usize(1..=pieces.len());
    (0..rng.usize(..150)).map(|_| pieces[rng.usize(..variety)]).collect()
}

#[test]
fn masks_find_the_words_that_a_plain_split_finds() {
    let mut rng = Rng::with_seed(1);
    for text in (0..2000).map(|_| random_text(&mut rng)) {
        let words = |splitter: Splitter| {
            let mut words = Vec::new();
            splitter.split(&text, |word, _| words.push(&text[word]));
            words
        };
        let plain = text.split(|c: char| !c.is_alphanumeric()).filter(|word| !word.is_empty());
        assert_eq!(words(Splitter::Simple), plain.collect::<Vec<_>>());
        assert_eq!(words(Splitter::Whitespace), text.split_ascii_whitespace().collect::<Vec<_>>());
    }
}

#[test]
fn a_vocabulary_gives_the_tokens_of_its_tokenizer() {
    let mut rng = Rng::with_seed(2);
    for base in ["simple", "whitespace", "raw"] {
        let settings = TextSettings { base_tokenizer: base.into(), ..Default::default() };
        let tokenizer = Tokenizer::new(&settings).unwrap();
        let mut vocabulary = Vocabulary::new(tokenizer.clone());
        for text in (0..500).map(|_| random_text(&mut rng)) {
            let mut found = Vec::new();
            vocabulary.read(&text, |id, position| found.push((id, position)));
            let token = |(id, position): (u32, u32)| Token {
                text: vocabulary.tokens()[id as usize].to_string(),
                position,
            };
            assert_eq!(found.into_iter().map(token).collect::<Vec<_>>(), tokenizer.tokens(&text));
        }
    }
}
