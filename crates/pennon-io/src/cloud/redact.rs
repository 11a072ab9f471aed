//! Says what a store answered, without credentials.

use std::error::Error;

/// The error and its causes, as text. S3 quotes a request that it rejects, with a token that may
/// not be among `secrets`, so only the code and the message of an XML answer are kept.
pub(super) fn describe<'a>(error: &dyn Error, secrets: impl Iterator<Item = &'a str>) -> String {
    let mut text = error.to_string();
    for cause in std::iter::successors(error.source(), |&cause| cause.source()) {
        let cause = cause.to_string();
        if !text.contains(&cause) {
            text = format!("{text}: {cause}");
        }
    }
    if let Some(start) = text.find("<?xml").or_else(|| text.find("<Error")) {
        let answer = text.split_off(start);
        let kept: Vec<_> = ["Code", "Message"].iter().filter_map(|n| element(&answer, n)).collect();
        text += &kept.join(": ");
    }
    let text = secrets.fold(text, |text, secret| text.replace(secret, "[hidden]"));
    text.replace(char::is_control, " ")
}

fn element<'a>(xml: &'a str, name: &str) -> Option<&'a str> {
    xml.split_once(&format!("<{name}>"))?.1.split('<').next()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn neither_known_nor_quoted_credentials_are_left() {
        let error = std::io::Error::other(
            "403: <?xml?>\n<Error><Code>Denied</Code><Message>not for AKIA1</Message>\
             <CanonicalRequest>x-amz-security-token:temporary</CanonicalRequest></Error>",
        );
        assert_eq!(describe(&error, ["AKIA1"].into_iter()), "403: Denied: not for [hidden]");
    }
}
