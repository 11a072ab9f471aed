//! Opening stores by URL, as far as that makes no request. The Python suite has a server.

use pennon_io::{StorageOptions, Store};
use rstest::rstest;

const SECRET: &str = "c2VjcmV0LXZhbHVl";
const SERVER: &str = "https://127.0.0.1:1";
type Pairs<'a> = &'a [(&'a str, &'a str)];
const S3: Pairs =
    &[("access_key_id", "dummy"), ("secret_access_key", SECRET), ("endpoint", SERVER)];
const GCS: Pairs = &[("google_storage_token", SECRET), ("google_base_url", SERVER)];
const AZURE: Pairs = &[("account_name", "dummy"), ("account_key", SECRET), ("endpoint", SERVER)];

fn open(uri: &str, options: Pairs, more: Pairs) -> pennon_io::Result<Store> {
    let options: StorageOptions = options.iter().chain(more).copied().collect();
    assert!(!format!("{options:?}").contains(SECRET));
    Store::from_uri_with(uri, &options)
}

#[rstest]
#[case("s3://bucket/a/t.lance", S3)]
#[case("gs://bucket/t.lance", GCS)]
#[case("az://container/t.lance", AZURE)]
#[case("abfss://container@account.dfs.core.windows.net/t.lance", AZURE)]
fn a_store_shows_its_url_and_no_credential(#[case] uri: &str, #[case] options: Pairs) {
    let store = open(uri, options, &[]).unwrap();
    assert_eq!(store.to_string(), uri);
    assert!(!format!("{store:?}").contains(SECRET));
    assert_eq!(store, Store::from_uri_with(uri, store.storage_options().unwrap()).unwrap());
    assert_ne!(store, open(uri, options, &[("request_timeout", "1s")]).unwrap());
}

#[rstest]
#[case("s3://id:c2VjcmV0LXZhbHVl@bucket/t", S3, &[], "expected s3://bucket/path")]
#[case("az://container/t?sig=c2VjcmV0LXZhbHVl", AZURE, &[], "no query")]
#[case("s3+ddb://bucket/t?x=c2VjcmV0LXZhbHVl", S3, &[], "s3+ddb:// is not supported")]
#[case("s3:///t", S3, &[], "expected s3://bucket/path")]
#[case("s3://bucket/a/../t", S3, &[], "a dot as a part")]
#[case("s3://bucket/t", S3, &[("aws_endpont", SECRET)], "no storage option \"aws_endpont\"")]
#[case("s3://bucket/t", S3, &[("endpoint", "127.0.0.1:1")], "must be a URL")]
#[case("s3://bucket/t", S3, &[("aws_endpoint", "https://127.0.0.1:2")], "given twice")]
#[case("s3://bucket/t", S3, &[("token", "c2VjcmV0LXZhbHVl\n")], "line breaks")]
#[case("s3://bucket/t", S3, &[("client_max_retries", "many")], "a whole number")]
#[case("s3://bucket/t", S3, &[("timeout", "soon")], "soon")]
#[case("gs://bucket/t", GCS, &[("service_account_key", "\"c2VjcmV0LXZhbHVl\"")], "service account")]
#[case("az://container/t", AZURE, &[("account_key", "c2VjcmV0LXZhbHVl!")], "Access Key")]
fn bad_settings_are_refused_without_credentials(
    #[case] uri: &str,
    #[case] options: Pairs,
    #[case] more: Pairs,
    #[case] reason: &str,
) {
    let error = open(uri, options, more).unwrap_err();
    assert!(error.to_string().contains(reason), "{error}");
    assert!(!format!("{error} {error:?}").contains(SECRET), "{error:?}");
}
