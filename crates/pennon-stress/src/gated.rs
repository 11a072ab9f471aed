//! An object store in memory that asks a [`Gate`] about each request.

use std::fmt;
use std::sync::Arc;

use async_trait::async_trait;
use futures::future::BoxFuture;
use futures::stream::{self, BoxStream};
use futures::{StreamExt, TryStreamExt};
use pennon::Store;
use pennon::object_store::memory::InMemory;
use pennon::object_store::path::Path;
use pennon::object_store::*;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Verb {
    Get,
    List,
    Put,
    Delete,
}

/// What becomes of a request.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Fate {
    Served,
    Failed,
    /// It takes effect, and the caller gets an error.
    ReplyLost,
}

pub(crate) trait Gate: Send + Sync + 'static {
    fn admit(&self, verb: Verb, path: &str) -> BoxFuture<'_, Fate>;

    /// A put has taken effect.
    fn stored(&self, _path: &Path, _bytes: PutPayload, _mode: &PutMode) {}

    /// May put a listing in another order.
    fn arrange(&self, _files: &mut [ObjectMeta]) {}
}

#[derive(Clone)]
pub(crate) struct Gated {
    memory: Arc<InMemory>,
    gate: Arc<dyn Gate>,
}

impl Gated {
    pub(crate) fn store(memory: Arc<InMemory>, gate: Arc<dyn Gate>) -> Store {
        Store::from_object_store(Arc::new(Self { memory, gate }), "")
    }

    async fn serve<T>(
        &self,
        verb: Verb,
        path: &Path,
        request: impl Future<Output = Result<T>>,
    ) -> Result<T> {
        match self.gate.admit(verb, path.as_ref()).await {
            Fate::Served => return request.await,
            Fate::Failed => {}
            Fate::ReplyLost => drop(request.await),
        }
        Err(Error::Generic { store: "gated", source: "injected failure".into() })
    }
}

#[async_trait]
impl ObjectStore for Gated {
    async fn put_opts(&self, at: &Path, bytes: PutPayload, how: PutOptions) -> Result<PutResult> {
        let put = async {
            let done = self.memory.put_opts(at, bytes.clone(), how.clone()).await?;
            self.gate.stored(at, bytes, &how.mode);
            Ok(done)
        };
        self.serve(Verb::Put, at, put).await
    }

    async fn put_multipart_opts(
        &self,
        at: &Path,
        _: PutMultipartOptions,
    ) -> Result<Box<dyn MultipartUpload>> {
        panic!("{at} is too small to need parts")
    }

    async fn get_opts(&self, at: &Path, how: GetOptions) -> Result<GetResult> {
        self.serve(Verb::Get, at, self.memory.get_opts(at, how)).await
    }

    fn delete_stream(
        &self,
        paths: BoxStream<'static, Result<Path>>,
    ) -> BoxStream<'static, Result<Path>> {
        let this = self.clone();
        let delete = move |at: Path| {
            let this = this.clone();
            async move { this.serve(Verb::Delete, &at, this.memory.delete(&at)).await.map(|()| at) }
        };
        paths.and_then(delete).boxed()
    }

    fn list(&self, prefix: Option<&Path>) -> BoxStream<'static, Result<ObjectMeta>> {
        let (this, at) = (self.clone(), prefix.cloned().unwrap_or_default());
        let listed = async move {
            let all = async { this.memory.list(Some(&at)).try_collect::<Vec<_>>().await };
            let mut files = this.serve(Verb::List, &at, all).await?;
            this.gate.arrange(&mut files);
            Result::<_>::Ok(stream::iter(files).map(Ok))
        };
        stream::once(listed).try_flatten().boxed()
    }

    async fn list_with_delimiter(&self, prefix: Option<&Path>) -> Result<ListResult> {
        let at = prefix.cloned().unwrap_or_default();
        self.serve(Verb::List, &at, self.memory.list_with_delimiter(prefix)).await
    }

    async fn copy_opts(&self, from: &Path, _: &Path, _: CopyOptions) -> Result<()> {
        panic!("{from} was copied, which no operation is known to do")
    }
}

impl fmt::Display for Gated {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("gated")
    }
}

impl fmt::Debug for Gated {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}
