//! A store in memory whose next put of a manifest goes wrong, or whose next delete is overtaken.

use std::fmt;
use std::sync::Mutex;

use async_trait::async_trait;
use futures::future::{BoxFuture, OptionFuture};
use futures::stream::BoxStream;
use futures::{FutureExt, StreamExt};
use pennon::object_store::memory::InMemory;
use pennon::object_store::path::Path;
use pennon::object_store::*;

#[derive(Clone, Copy, Debug)]
pub enum Fault {
    /// The put takes effect, but its answer is lost.
    AnswerLost,
    /// The put times out, and has not taken effect so far.
    TimedOut,
    Forbidden,
}

#[derive(Debug, Default)]
pub struct Faulty {
    inner: InMemory,
    pub next: Mutex<Option<Fault>>,
    pub before_delete: Interlude,
}

/// Work that runs once, just ahead of a request.
#[derive(Default)]
pub struct Interlude(pub Mutex<Option<BoxFuture<'static, ()>>>);

impl fmt::Debug for Interlude {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Interlude")
    }
}

impl fmt::Display for Faulty {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("faulty")
    }
}

#[async_trait]
impl ObjectStore for Faulty {
    async fn put_opts(&self, at: &Path, bytes: PutPayload, how: PutOptions) -> Result<PutResult> {
        let fault = self.next.lock().unwrap().take_if(|_| at.extension() == Some("manifest"));
        let timed_out = Error::Generic { store: "faulty", source: "timed out".into() };
        match fault {
            None => self.inner.put_opts(at, bytes, how).await,
            Some(Fault::AnswerLost) => {
                self.inner.put_opts(at, bytes, how).await.and(Err(timed_out))
            }
            Some(Fault::TimedOut) => Err(timed_out),
            Some(Fault::Forbidden) => {
                Err(Error::PermissionDenied { path: at.to_string(), source: "no".into() })
            }
        }
    }

    async fn put_multipart_opts(
        &self,
        at: &Path,
        how: PutMultipartOptions,
    ) -> Result<Box<dyn MultipartUpload>> {
        self.inner.put_multipart_opts(at, how).await
    }

    async fn get_opts(&self, at: &Path, how: GetOptions) -> Result<GetResult> {
        self.inner.get_opts(at, how).await
    }

    fn delete_stream(
        &self,
        at: BoxStream<'static, Result<Path>>,
    ) -> BoxStream<'static, Result<Path>> {
        let interlude = OptionFuture::from(self.before_delete.0.lock().unwrap().take());
        self.inner.delete_stream(interlude.map(|_| at).flatten_stream().boxed())
    }

    fn list(&self, prefix: Option<&Path>) -> BoxStream<'static, Result<ObjectMeta>> {
        self.inner.list(prefix)
    }

    async fn list_with_delimiter(&self, prefix: Option<&Path>) -> Result<ListResult> {
        self.inner.list_with_delimiter(prefix).await
    }

    async fn copy_opts(&self, from: &Path, to: &Path, how: CopyOptions) -> Result<()> {
        self.inner.copy_opts(from, to, how).await
    }
}
