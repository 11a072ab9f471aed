//! Merges storage options with the environment, and checks what `object_store` would panic on.
//!
//! No error here repeats a value.

use std::collections::BTreeMap;
use std::time::Duration;

use object_store::RetryConfig;
use pennon_format::{Error, Result};

use super::Provider;
use crate::StorageOptions;

const MAX_RETRIES: &str = "client_max_retries";
const RETRY_TIMEOUT: &str = "client_retry_timeout";
/// Names that pylance has and `object_store` lacks.
const ALIASES: [(&str, &str); 2] =
    [("request_timeout", "timeout"), ("google_storage_token", "google_bearer_token")];
/// How the names start that are for another provider, or that only tune pylance's own client.
const IGNORED: [&str; 8] = [
    "aws_",
    "azure_",
    "google_",
    "download_retry_count",
    "expires_at_millis",
    "lance_",
    "refresh_offset_millis",
    "use_opendal",
];
/// Each says who the caller is.
const CREDENTIALS: [&str; 12] = [
    "aws_secret_access_key",
    "aws_session_token",
    "azure_fabric_session_token",
    "azure_federated_token_file",
    "azure_storage_account_key",
    "azure_storage_client_secret",
    "azure_storage_sas_key",
    "azure_storage_token",
    "google_application_credentials",
    "google_bearer_token",
    "google_service_account",
    "google_service_account_key",
];
const OTHER_SECRETS: [&str; 4] = [
    "aws_access_key_id",
    "aws_sse_customer_key_base64",
    "azure_storage_encryption_key",
    "proxy_url",
];
/// Credentials that are paths, which an error has to name.
const FILES: [&str; 3] =
    ["azure_federated_token_file", "google_application_credentials", "google_service_account"];
/// Of two that are set, `object_store` takes the earlier.
const ENDPOINTS: [&str; 4] =
    ["aws_endpoint_url_s3", "aws_endpoint", "azure_storage_endpoint", "google_base_url"];
const REGIONS: [&str; 2] = ["aws_region", "aws_default_region"];
const MULTILINE: [&str; 2] = ["google_service_account_key", "proxy_ca_certificate"];

/// Values by the main names of their options.
#[derive(PartialEq, Eq)]
pub(super) struct Settings(BTreeMap<String, String>);

impl Settings {
    pub(super) fn new(
        provider: &Provider,
        options: &StorageOptions,
        environment: impl Iterator<Item = (String, String)>,
    ) -> Result<Self> {
        let main_name = |name: &str| match name {
            MAX_RETRIES | RETRY_TIMEOUT => Some(name.to_owned()),
            _ => (provider.main_name)(renamed(&ALIASES, name).unwrap_or(name)),
        };
        let mut given = BTreeMap::new();
        for (name, value) in options.iter() {
            let name = name.to_ascii_lowercase();
            let is_ignored = |start: &&str| *start != provider.prefix && name.starts_with(start);
            let Some(main) = main_name(&name) else {
                if IGNORED.iter().any(is_ignored) {
                    continue;
                }
                return Err(Error::invalid(format_args!("there is no storage option {name:?}")));
            };
            if given.insert(main.clone(), value.to_owned()).is_some_and(|other| other != value) {
                return Err(Error::invalid(format_args!("{main} is given twice, by two names")));
            }
        }
        // An option hides its whole family, so that no key is sent with another's token.
        let is_hidden = |name: &String| {
            [&CREDENTIALS[..], &ENDPOINTS, &REGIONS].iter().any(|family| {
                family.contains(&name.as_str()) && family.iter().any(|it| given.contains_key(*it))
            })
        };
        let mut all: BTreeMap<_, _> = environment
            .filter_map(|(name, value)| {
                let name = name.to_ascii_lowercase();
                let name = (renamed(provider.variables, &name))
                    .or(name.strip_prefix("object_store_"))
                    .or(name.starts_with(provider.prefix).then_some(&name))?;
                Some((main_name(name)?, value))
            })
            .filter(|(name, _)| !is_hidden(name))
            .collect();
        all.extend(given);
        all.retain(|_, value| !value.is_empty());
        let mut settings = Self(all);
        settings.check()?;
        settings.add_defaults(provider);
        Ok(settings)
    }

    fn check(&self) -> Result<()> {
        for (name, value) in &self.0 {
            let name = name.as_str();
            let wanted = match name {
                MAX_RETRIES | RETRY_TIMEOUT if value.parse::<u32>().is_err() => "a whole number",
                _ if ENDPOINTS.contains(&name) && !is_plain_url(value) => {
                    "a URL such as https://host:9000, with no user and no query"
                }
                _ if REGIONS.contains(&name) && !super::is_name(value) => "a region's name",
                _ if !MULTILINE.contains(&name) && value.contains(char::is_control) => {
                    "free of line breaks and other control characters"
                }
                _ => continue,
            };
            return Err(Error::invalid(format_args!("the storage option {name} must be {wanted}")));
        }
        if self.is_unencrypted() && !self.0.contains_key("allow_http") {
            return Err(Error::invalid("an http:// endpoint needs the storage option allow_http"));
        }
        Ok(())
    }

    fn add_defaults(&mut self, provider: &Provider) {
        // With fixed keys nothing else is called, and loading certificates takes milliseconds.
        let needs_no_tls = self.is_unencrypted()
            && self.0.contains_key("aws_secret_access_key")
            && !self.0.contains_key("proxy_url");
        // Files go one at a time, and not every server has the bulk call.
        let is_s3 = provider.prefix == "aws_";
        let defaults =
            [("disable_system_certificates", needs_no_tls), ("aws_disable_bulk_delete", is_s3)];
        for (name, _) in defaults.into_iter().filter(|(_, applies)| *applies) {
            self.0.entry(name.into()).or_insert_with(|| "true".into());
        }
    }

    fn is_unencrypted(&self) -> bool {
        self.endpoint().is_some_and(|url| url.starts_with("http://"))
    }

    /// The server, unless it is the provider's own.
    pub(super) fn endpoint(&self) -> Option<&str> {
        ENDPOINTS.iter().find_map(|name| self.0.get(*name)).map(String::as_str)
    }

    pub(super) fn retries(&self) -> RetryConfig {
        let number = |name| self.0.get(name).and_then(|value| value.parse::<u32>().ok());
        let usual = RetryConfig::default();
        RetryConfig {
            max_retries: number(MAX_RETRIES).map_or(usual.max_retries, |count| count as usize),
            retry_timeout: (number(RETRY_TIMEOUT))
                .map_or(usual.retry_timeout, |seconds| Duration::from_secs(seconds.into())),
            ..usual
        }
    }

    pub(super) fn for_builder(&self) -> impl Iterator<Item = (&String, &String)> {
        self.0.iter().filter(|(name, _)| ![MAX_RETRIES, RETRY_TIMEOUT].contains(&name.as_str()))
    }

    /// The values that no message may hold.
    pub(super) fn secrets(&self) -> impl Iterator<Item = &str> {
        let names = CREDENTIALS.iter().chain(&OTHER_SECRETS).filter(|name| !FILES.contains(name));
        names.filter_map(|name| Some(self.0.get(*name)?.trim())).filter(|it| !it.is_empty())
    }
}

fn renamed(names: &[(&str, &'static str)], name: &str) -> Option<&'static str> {
    names.iter().find(|(from, _)| *from == name).map(|(_, to)| *to)
}

fn is_plain_url(text: &str) -> bool {
    (text.starts_with("http://") || text.starts_with("https://"))
        && text.chars().all(|each| each.is_ascii_alphanumeric() || "-._~:/[]%".contains(each))
        && reqwest::Url::parse(text).is_ok()
        && !text.contains(":///")
}

#[cfg(all(test, feature = "aws"))]
mod tests {
    use super::*;

    #[test]
    fn options_hide_their_families_in_the_environment() {
        let environment = [
            ("AWS_ACCESS_KEY_ID", "theirs"),
            ("AWS_SESSION_TOKEN", "theirs"),
            ("AWS_ENDPOINT_URL_S3", "https://theirs"),
            ("AWS_REGION", "theirs"),
            ("AWS_TIMEOUT", "9s"),
            ("AWS_PAGER", "less"),
            ("OBJECT_STORE_CLIENT_MAX_RETRIES", "2"),
            ("TOKEN", "unrelated"),
        ];
        let options = StorageOptions::from([
            ("ACCESS_KEY_ID", "id"),
            ("secret_access_key", "key"),
            ("endpoint", "https://ours"),
            ("default_region", "ours"),
            ("azure_storage_account_name", "unrelated"),
        ]);
        let environment = environment.into_iter().map(|(name, value)| (name.into(), value.into()));
        let settings = Settings::new(Provider::of("aws").unwrap(), &options, environment).unwrap();
        let passed: Vec<_> = settings.for_builder().map(|(k, v)| format!("{k}={v}")).collect();
        assert_eq!(
            passed.join(" "),
            "aws_access_key_id=id aws_default_region=ours aws_disable_bulk_delete=true \
             aws_endpoint=https://ours aws_secret_access_key=key timeout=9s"
        );
        assert_eq!(settings.retries().max_retries, 2);
    }
}
