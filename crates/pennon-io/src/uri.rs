//! Turns a path or a URL into a store. A URL may hold credentials, so no error repeats a remote one.

use pennon_format::Error as Fault;

use crate::{Error, Result, StorageOptions, Store};

/// The schemes of object stores, by the cargo feature that each needs.
const FEATURES: [(&str, &[&str]); 3] =
    [("aws", &["s3", "s3a"]), ("azure", &["az", "abfs", "abfss"]), ("gcp", &["gs"])];

impl Store {
    /// The store at a local path, or at a `file://`, `s3://`, `gs://` or `az://` URL. The last
    /// three need the features `aws`, `gcp` and `azure`, and take their settings from the
    /// environment. Nothing needs to be there yet, and no request is made.
    pub fn from_uri(uri: &str) -> Result<Self> {
        Self::from_uri_with(uri, &StorageOptions::default())
    }

    /// Like [`Store::from_uri`], with options that override the environment. A local store
    /// ignores them.
    #[cfg_attr(not(feature = "cloud"), expect(unused_variables))]
    pub fn from_uri_with(uri: &str, options: &StorageOptions) -> Result<Self> {
        let Some((scheme, rest)) = split_scheme(uri) else { return Self::local(uri) };
        let scheme = scheme.to_ascii_lowercase();
        if scheme == "file" {
            return from_file_url(uri, rest);
        }
        let refuse = |fault| Error::format(format_args!("{scheme}://..."), fault);
        let Some((feature, _)) = FEATURES.iter().find(|(_, all)| all.contains(&&*scheme)) else {
            let instead = "use a local path, or a file://, s3://, gs:// or az:// URL";
            let message = format!("{scheme}:// is not supported; {instead}");
            return Err(refuse(Fault::unsupported(message)));
        };
        #[cfg(feature = "cloud")]
        if let Some(provider) = crate::cloud::Provider::of(feature) {
            let (cloud, prefix) =
                crate::cloud::Cloud::new(provider, &scheme, rest, options).map_err(refuse)?;
            return Ok(Self::remote(crate::remote::Remote::Cloud(cloud.into()), prefix));
        }
        let message = format!("{scheme}:// is not built in; it needs the cargo feature {feature}");
        Err(refuse(Fault::unsupported(message)))
    }
}

fn from_file_url(uri: &str, rest: &str) -> Result<Store> {
    let invalid = |message| Error::format(uri, Fault::invalid(message));
    let path = rest.strip_prefix("localhost").unwrap_or(rest);
    if !path.starts_with('/') {
        return Err(invalid("a file URL needs an absolute path, as in file:///data/table"));
    }
    let path = if cfg!(windows) { &path[1..] } else { path };
    let decoded = percent_encoding::percent_decode_str(path).decode_utf8();
    Store::local(&*decoded.map_err(|_| invalid("the URL does not decode to UTF-8"))?)
}

/// The scheme of a URL and what follows its `://`.
fn split_scheme(uri: &str) -> Option<(&str, &str)> {
    uri.split_once("://").filter(|(scheme, _)| {
        scheme.len() > 1
            && scheme.starts_with(|first: char| first.is_ascii_alphabetic())
            && scheme.chars().all(|each| each.is_ascii_alphanumeric() || "+-.".contains(each))
    })
}
