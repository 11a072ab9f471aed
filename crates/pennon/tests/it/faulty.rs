//! A store in memory whose next put of a manifest goes wrong, whose next delete is overtaken, or
//! whose requests wait for the test.

use std::fmt;
use std::sync::{Arc, Mutex};

use async_trait::async_trait;
use futures::future::{BoxFuture, OptionFuture};
use futures::stream::BoxStream;
use futures::{FutureExt, StreamExt};
use pennon::object_store::memory::InMemory;
use pennon::object_store::path::Path;
use pennon::object_store::*;
use tokio::sync::{mpsc, oneshot};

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
    pub inner: Arc<InMemory>,
    pub gate: Mutex<Option<mpsc::UnboundedSender<Request>>>,
    pub next: Mutex<Option<Fault>>,
    pub before_delete: Interlude,
}

/// Such as `put data`. It goes on when this is dropped, and fails if it is sent a word.
pub type Request = (String, oneshot::Sender<()>);

impl Faulty {
    fn pass(&self, verb: &str, at: Option<&Path>) -> BoxFuture<'static, Result<()>> {
        let place = at.and_then(|at| match at.extension() {
            Some("json") => Some("hint".to_owned()),
            _ => at.parts().nth(1).map(|folder| folder.as_ref().to_owned()),
        });
        let name = place.map_or(verb.into(), |place| format!("{verb} {place}"));
        let (verdict, told) = oneshot::channel();
        let request = (name, verdict);
        // The hint is read beside a listing, and so adds no round.
        match &*self.gate.lock().unwrap() {
            Some(gate) if request.0 != "get hint" => drop(gate.send(request)),
            _ => drop(request),
        }
        let failed = |()| Err(Error::Generic { store: "faulty", source: "failed".into() });
        told.map(move |told| told.map_or(Ok(()), failed)).boxed()
    }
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
        self.pass("put", Some(at)).await?;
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
        self.pass("get", Some(at)).await?;
        self.inner.get_opts(at, how).await
    }

    fn delete_stream(
        &self,
        at: BoxStream<'static, Result<Path>>,
    ) -> BoxStream<'static, Result<Path>> {
        let interlude = OptionFuture::from(self.before_delete.0.lock().unwrap().take());
        let ahead = self.pass("delete", None).then(|_| interlude);
        self.inner.delete_stream(ahead.map(|_| at).flatten_stream().boxed())
    }

    fn list(&self, prefix: Option<&Path>) -> BoxStream<'static, Result<ObjectMeta>> {
        let (inner, folder) = (self.inner.clone(), prefix.cloned());
        self.pass("list", prefix).map(move |_| inner.list(folder.as_ref())).flatten_stream().boxed()
    }

    async fn list_with_delimiter(&self, prefix: Option<&Path>) -> Result<ListResult> {
        self.pass("list", prefix).await?;
        self.inner.list_with_delimiter(prefix).await
    }

    async fn copy_opts(&self, from: &Path, to: &Path, how: CopyOptions) -> Result<()> {
        self.inner.copy_opts(from, to, how).await
    }
}
