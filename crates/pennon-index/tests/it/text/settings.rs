//! Settings, and their stored forms.

use pennon_format::Error;
use rstest::rstest;

use super::*;

#[test]
fn default_details_are_those_of_pylance() {
    let hex: String = params("{}").details().iter().map(|byte| format!("{byte:02x}")).collect();
    let expected = "0a0673696d706c65120922456e676c6973682220282801300138014001480350036080017802";
    assert_eq!(hex, expected);
}

#[test]
fn json_keeps_every_setting() {
    let json = r#"{
        "base_tokenizer": "raw", "language": "French", "with_position": true, "stem": false,
        "max_token_length": null, "lower_case": false, "custom_stop_words": ["le"],
        "ascii_folding": false, "format_version": 3, "block_size": 256, "max_ngram_length": 5
    }"#;
    let settings = TextSettings::from_json(json).unwrap();
    assert_eq!((settings.max_token_length, settings.index_version()), (None, 3));
    assert_eq!(TextSettings::from_json(&settings.to_json()).unwrap(), settings);
}

#[rstest]
#[case(r#"{"base_tokenizer": "ngram"}"#, true, "ngram")]
#[case(r#"{"lance_tokenizer": "json"}"#, true, "lance_tokenizer")]
#[case(r#"{"split_identifiers": true}"#, true, "split_identifiers")]
#[case(r#"{"stemm": false}"#, true, "stemm")]
#[case(r#"{"stem": "no"}"#, false, "stem must be true or false")]
#[case(r#"{"max_token_length": -1}"#, false, "max_token_length must be")]
#[case(r#"{"block_size": 64}"#, false, "128 or 256")]
#[case(r#"{"block_size": 256, "format_version": 2}"#, false, "needs format_version 3")]
#[case("[]", false, "a JSON object")]
fn bad_settings_are_named(#[case] json: &str, #[case] unsupported: bool, #[case] named: &str) {
    let error = TextSettings::from_json(json).unwrap_err();
    assert_eq!(matches!(error, Error::Unsupported { .. }), unsupported, "{error}");
    assert!(error.to_string().contains(named), "{error}");
}

#[test]
fn only_text_is_indexed() {
    assert!(params("{}").check(&DataType::new_large_list(DataType::LargeUtf8, true)).is_ok());
    let error = params("{}").check(&DataType::Binary).unwrap_err();
    assert_eq!(error.to_string(), "INVERTED needs strings or lists of strings, not Binary");
}
