//! What differs between S3, Google Cloud Storage and Azure.

use std::sync::Arc;

use object_store::{ObjectStore, Result};

use super::settings::Settings;

pub(crate) struct Provider {
    feature: &'static str,
    /// How its own options and environment variables start.
    pub(super) prefix: &'static str,
    /// Variables that lack the prefix, each with its option.
    pub(super) variables: &'static [(&'static str, &'static str)],
    /// The main name of an option that it knows.
    pub(super) main_name: fn(&str) -> Option<String>,
    pub(super) build: fn(&str, &Settings) -> Result<Arc<dyn ObjectStore>>,
}

/// `object_store`'s builders have the same methods, and no trait for them.
macro_rules! provider {
    ($feature:literal, $prefix:literal, $builder:ty, $key:ty, $variables:expr) => {
        Provider {
            feature: $feature,
            prefix: $prefix,
            variables: $variables,
            main_name: |name| Some(name.parse::<$key>().ok()?.as_ref().to_owned()),
            build: |url, settings| {
                let mut builder = <$builder>::new().with_url(url).with_retry(settings.retries());
                for (name, value) in settings.for_builder() {
                    builder = builder.with_config(name.parse()?, value);
                }
                Ok(Arc::new(builder.build()?))
            },
        }
    };
}

static PROVIDERS: &[Provider] = &[
    #[cfg(feature = "aws")]
    provider!(
        "aws",
        "aws_",
        object_store::aws::AmazonS3Builder,
        object_store::aws::AmazonS3ConfigKey,
        &[]
    ),
    #[cfg(feature = "azure")]
    provider!(
        "azure",
        "azure_",
        object_store::azure::MicrosoftAzureBuilder,
        object_store::azure::AzureConfigKey,
        &[("identity_endpoint", "azure_msi_endpoint"), ("azure_storage_allow_http", "allow_http")]
    ),
    #[cfg(feature = "gcp")]
    provider!(
        "gcp",
        "google_",
        object_store::gcp::GoogleCloudStorageBuilder,
        object_store::gcp::GoogleConfigKey,
        &[("service_account", "google_service_account")]
    ),
];

impl Provider {
    /// `None` if the feature is off.
    pub(crate) fn of(feature: &str) -> Option<&'static Self> {
        PROVIDERS.iter().find(|provider| provider.feature == feature)
    }
}
