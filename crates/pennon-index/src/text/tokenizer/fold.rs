//! Replaces characters with their nearest ASCII.

use icu_normalizer::DecomposingNormalizerBorrowed;

/// Each character becomes the ASCII in its compatibility decomposition, or stays if there is none.
pub(super) fn fold(token: &str) -> String {
    let nfkd = const { DecomposingNormalizerBorrowed::new_nfkd() };
    let mut folded = String::with_capacity(token.len());
    for character in token.chars() {
        let before = folded.len();
        if !push_ascii(character, &mut folded) {
            for part in nfkd.normalize_iter(std::iter::once(character)) {
                push_ascii(part, &mut folded);
            }
        }
        if folded.len() == before {
            folded.push(character);
        }
    }
    folded
}

/// Appends an ASCII character, or the spelling of a letter that does not decompose to ASCII.
fn push_ascii(character: char, out: &mut String) -> bool {
    let mut buffer = [0; 4];
    out.push_str(match character {
        '\0'..='\x7f' => character.encode_utf8(&mut buffer),
        'Æ' => "AE",
        'æ' => "ae",
        'Ð' | 'Đ' => "D",
        'ð' | 'đ' => "d",
        'Ħ' => "H",
        'ħ' => "h",
        'ı' => "i",
        'ĸ' => "k",
        'Ł' => "L",
        'ł' => "l",
        'Ŋ' => "N",
        'ŋ' => "n",
        'Ø' => "O",
        'ø' => "o",
        'Œ' => "OE",
        'œ' => "oe",
        'ſ' => "s",
        'ẞ' => "SS",
        'ß' => "ss",
        'Ŧ' => "T",
        'ŧ' => "t",
        'Þ' => "TH",
        'þ' => "th",
        _ => return false,
    });
    true
}
