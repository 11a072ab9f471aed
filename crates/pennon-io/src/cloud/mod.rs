//! A bucket that is named by a URL. Its errors hold no credentials, and each process has its own
//! connections to it.

mod providers;
mod redact;
mod settings;

use std::collections::BTreeSet;
use std::sync::{Mutex, PoisonError};
use std::{io, mem, process};

use object_store::path::Path;
use pennon_format::{Error, Result};

pub(crate) use self::providers::Provider;
use self::settings::Settings;
use crate::StorageOptions;
use crate::remote::Client;

/// The endpoints and buckets that have been seen to refuse a second put of one name.
static PROVEN: Mutex<BTreeSet<(String, String)>> = Mutex::new(BTreeSet::new());

pub(crate) struct Cloud {
    /// Such as `s3://bucket`.
    pub(crate) url: String,
    pub(crate) options: StorageOptions,
    provider: &'static Provider,
    settings: Settings,
    /// With the process that made it.
    client: Mutex<Option<(u32, Client)>>,
}

impl Cloud {
    /// The bucket and the prefix that `rest`, the URL after its `://`, names.
    pub(crate) fn new(
        provider: &'static Provider,
        scheme: &str,
        rest: &str,
        options: &StorageOptions,
    ) -> Result<(Self, Path)> {
        let (bucket, prefix) = rest.split_once('/').unwrap_or((rest, ""));
        // Azure has `container@account.dfs.core.windows.net`.
        let parts = if provider.prefix == "azure_" { 2 } else { 1 };
        if !bucket.splitn(parts, '@').all(is_name) || prefix.contains(['?', '#']) {
            return Err(Error::invalid(format_args!(
                "expected {scheme}://bucket/path, with no query; credentials go in storage options"
            )));
        }
        let prefix = Path::from_url_path(prefix).map_err(|_| {
            Error::invalid("the path has an empty part, a dot as a part or a control character")
        })?;
        let environment = std::env::vars_os().filter_map(|(name, value)| {
            Some((name.into_string().ok()?, value.into_string().ok()?))
        });
        let cloud = Self {
            url: format!("{scheme}://{bucket}"),
            options: options.clone(),
            provider,
            settings: Settings::new(provider, options, environment)?,
            client: Mutex::default(),
        };
        cloud.client().map_err(Error::invalid)?;
        Ok((cloud, prefix))
    }

    pub(crate) fn client(&self) -> io::Result<Client> {
        let mut slot = self.client.lock().unwrap_or_else(PoisonError::into_inner);
        forget_inherited(&mut slot);
        if let Some((_, client)) = &*slot {
            return Ok(client.clone());
        }
        #[allow(deprecated, reason = "for lack of post-quantum key exchange; ring builds fastest")]
        let ring = rustls::crypto::ring::default_provider();
        // This fails if the program has chosen a provider, which then serves here too.
        drop(ring.install_default());
        let store = (self.provider.build)(&self.url, &self.settings);
        let client = Client::new(store.map_err(|error| io::Error::other(self.describe(&error)))?);
        *slot = Some((process::id(), client.clone()));
        Ok(client)
    }

    pub(crate) fn describe(&self, error: &object_store::Error) -> String {
        redact::describe(error, self.settings.secrets())
    }

    /// A directory bucket, whose listings are in no order. S3 reserves these ends of names for them.
    pub(crate) fn is_s3_express(&self) -> bool {
        ["--x-s3", "--xa-s3"].iter().any(|end| self.url.ends_with(end))
    }

    /// Whether the server might ignore the condition of a put. The providers' own do not.
    pub(crate) fn is_unproven(&self) -> bool {
        self.server()
            .is_some_and(|it| !PROVEN.lock().unwrap_or_else(PoisonError::into_inner).contains(&it))
    }

    pub(crate) fn set_proven(&self) {
        PROVEN.lock().unwrap_or_else(PoisonError::into_inner).extend(self.server());
    }

    fn server(&self) -> Option<(String, String)> {
        Some((self.settings.endpoint()?.to_owned(), self.url.clone()))
    }
}

/// After a fork, the parent's connections must be neither used nor closed.
fn forget_inherited(slot: &mut Option<(u32, Client)>) {
    mem::forget(slot.take_if(|(owner, _)| *owner != process::id()));
}

fn is_name(text: &str) -> bool {
    text.starts_with(|first: char| first.is_ascii_alphanumeric() || first == '$')
        && text.chars().all(|each| each.is_ascii_alphanumeric() || "-._$".contains(each))
}

impl Drop for Cloud {
    fn drop(&mut self) {
        forget_inherited(self.client.get_mut().unwrap_or_else(PoisonError::into_inner));
    }
}

impl PartialEq for Cloud {
    fn eq(&self, other: &Self) -> bool {
        std::ptr::eq(self, other) || (self.url == other.url && self.settings == other.settings)
    }
}
