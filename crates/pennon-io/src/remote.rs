//! Requests to an object store.

use std::sync::Arc;
use std::{fmt, io};

use arrow_buffer::Buffer;
use bytes::Bytes;
use futures::{StreamExt, TryStreamExt, stream};
use object_store::path::Path;
use object_store::{ObjectStore, ObjectStoreExt, PutMode};
use pennon_format::ByteRange;
use tokio::sync::Semaphore;

use crate::{Listed, StorageOptions, background};

/// The bytes that one store may have asked for and not yet got.
const BYTES_IN_FLIGHT: u32 = 256 << 20;
/// The requests that one store may have under way, however small they are.
const REQUESTS_IN_FLIGHT: u32 = 128;
/// The names that S3 and Google Cloud Storage list in one answer.
const PAGE: usize = 1000;

#[derive(Clone)]
pub(crate) struct Client {
    store: Arc<dyn ObjectStore>,
    in_flight: Arc<Semaphore>,
}

impl Client {
    pub(crate) fn new(store: Arc<dyn ObjectStore>) -> Self {
        Self { store, in_flight: Arc::new(Semaphore::new(BYTES_IN_FLIGHT as usize)) }
    }
}

#[derive(Clone)]
pub(crate) enum Remote {
    /// A store that the caller has made.
    Given(Client),
    #[cfg(feature = "cloud")]
    Cloud(Arc<crate::cloud::Cloud>),
}

impl Remote {
    fn client(&self) -> io::Result<Client> {
        match self {
            Self::Given(client) => Ok(client.clone()),
            #[cfg(feature = "cloud")]
            Self::Cloud(cloud) => cloud.client(),
        }
    }

    pub(crate) fn store(&self) -> io::Result<Arc<dyn ObjectStore>> {
        Ok(self.client()?.store)
    }

    pub(crate) fn options(&self) -> Option<&StorageOptions> {
        match self {
            Self::Given(_) => None,
            #[cfg(feature = "cloud")]
            Self::Cloud(cloud) => Some(&cloud.options),
        }
    }

    /// Whether listings come in order, as far as is known.
    pub(crate) fn sorts(&self) -> bool {
        match self {
            Self::Given(_) => true,
            #[cfg(feature = "cloud")]
            Self::Cloud(cloud) => !cloud.is_s3_express(),
        }
    }

    /// Every answer of the store goes through here, which keeps credentials out of errors.
    pub(crate) fn checked<T>(&self, answer: object_store::Result<T>) -> io::Result<T> {
        answer.map_err(|error| match self {
            Self::Given(_) => io::Error::new(kind_of(&error), error),
            #[cfg(feature = "cloud")]
            Self::Cloud(cloud) => io::Error::new(kind_of(&error), cloud.describe(&error)),
        })
    }

    /// Consoles and Hadoop mark a folder with an empty object of its name, which is no file in it.
    pub(crate) async fn list(&self, folder: &Path) -> io::Result<Vec<String>> {
        let listed = self.checked(self.store()?.list_with_delimiter(Some(folder)).await)?;
        Ok(listed
            .objects
            .iter()
            .filter(|file| file.location != *folder)
            .filter_map(|file| file.location.filename().map(Into::into))
            .collect())
    }

    /// Stops after the first page if that has a `wanted` name and shows that the store sorts.
    pub(crate) async fn list_start(
        &self,
        folder: &Path,
        wanted: fn(&str) -> bool,
    ) -> io::Result<Vec<String>> {
        let (mut files, mut names) = (self.store()?.list(Some(folder)), Vec::<String>::new());
        let depth = folder.parts().count() + 1;
        while let Some(file) = self.checked(files.try_next().await)? {
            let is_direct = file.location.parts().count() == depth;
            names.extend(file.location.filename().filter(|_| is_direct).map(Into::into));
            if names.len() == PAGE && names.is_sorted() && names.iter().any(|name| wanted(name)) {
                break;
            }
        }
        Ok(names)
    }

    /// The files below a folder, with paths from it.
    pub(crate) async fn walk(&self, folder: &Path) -> io::Result<Vec<Listed>> {
        let describe = |file: object_store::ObjectMeta| {
            let below = file.location.prefix_match(folder).map(Path::from_iter);
            let below = below.filter(|_| file.location != *folder);
            let (size, modified) = (file.size, file.last_modified.into());
            let listed = below.map(|path| Listed { path: path.into(), size, modified });
            std::future::ready(Ok(listed))
        };
        self.checked(self.store()?.list(Some(folder)).try_filter_map(describe).try_collect().await)
    }

    pub(crate) async fn size(&self, path: &Path) -> io::Result<u64> {
        Ok(self.checked(self.store()?.head(path).await)?.size)
    }

    pub(crate) async fn read(&self, path: &Path) -> io::Result<Bytes> {
        self.checked(self.checked(self.store()?.get(path).await)?.bytes().await)
    }

    pub(crate) async fn put(&self, path: &Path, bytes: Bytes, mode: PutMode) -> io::Result<()> {
        let answer = self.store()?.put_opts(path, bytes.into(), mode.into()).await;
        // That a retry was refused says nothing of the attempts before it. `object_store` tells of
        // those only in its text, which hiding credentials may garble.
        let was_retried = answer.as_ref().is_err_and(|it| it.to_string().contains(" retries, "));
        self.checked(answer).map(drop).map_err(|error| {
            let is_open = was_retried && error.kind() != io::ErrorKind::AlreadyExists;
            if is_open { io::Error::other(error) } else { error }
        })
    }

    pub(crate) async fn delete(&self, path: &Path) -> io::Result<()> {
        self.checked(self.store()?.delete(path).await)
    }

    pub(crate) async fn delete_soon(self, path: Path) {
        background::detach(async move { drop(self.delete(&path).await) }).await;
    }

    /// Some servers accept a put's condition and ignore it. This finds them out, by creating a
    /// file in `folder` twice.
    #[cfg(feature = "cloud")]
    pub(crate) async fn check_conditions(&self, folder: &Path) -> io::Result<()> {
        let Self::Cloud(cloud) = self else { return Ok(()) };
        if !cloud.is_unproven() {
            return Ok(());
        }
        let name = format!(".probe-{}", uuid::Uuid::new_v4());
        let path: Path = folder.parts().chain([name.into()]).collect();
        let create = || self.put(&path, Bytes::from_static(b"probe"), PutMode::Create);
        let twice = match create().await {
            Err(error) if error.kind() != io::ErrorKind::AlreadyExists => Err(error),
            // The name is new, so if it seems taken, a retry has met the attempt before it.
            _ => create().await,
        };
        self.clone().delete_soon(path).await;
        match twice {
            Err(error) if error.kind() == io::ErrorKind::AlreadyExists => cloud.set_proven(),
            Err(error) => return Err(error),
            Ok(()) => {
                let why = "the server ignores the condition of a put, so commits could be lost";
                return Err(io::Error::new(io::ErrorKind::Unsupported, why));
            }
        }
        Ok(())
    }
}

impl fmt::Display for Remote {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Given(client) => write!(f, "{}", client.store),
            #[cfg(feature = "cloud")]
            Self::Cloud(cloud) => f.write_str(&cloud.url),
        }
    }
}

/// The `Debug` of `object_store`'s clients shows credentials.
impl fmt::Debug for Remote {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

impl PartialEq for Remote {
    fn eq(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::Given(a), Self::Given(b)) => Arc::ptr_eq(&a.store, &b.store),
            #[cfg(feature = "cloud")]
            (Self::Cloud(a), Self::Cloud(b)) => a == b,
            #[cfg(feature = "cloud")]
            _ => false,
        }
    }
}

#[derive(Debug)]
pub(crate) struct RemoteFile {
    pub(crate) remote: Remote,
    pub(crate) path: Path,
}

impl RemoteFile {
    pub(crate) async fn read(&self, reads: &[ByteRange]) -> io::Result<Vec<Buffer>> {
        // Unordered, since a request that is not polled would keep its share of the budget.
        let mut buffers: Vec<_> = stream::iter(0..reads.len())
            .map(|index| async move { io::Result::Ok((index, self.read_one(reads[index]).await?)) })
            .buffer_unordered(REQUESTS_IN_FLIGHT as usize)
            .try_collect()
            .await?;
        buffers.sort_unstable_by_key(|(index, _)| *index);
        Ok(buffers.into_iter().map(|(_, buffer)| buffer).collect())
    }

    pub(crate) async fn read_one(&self, read: ByteRange) -> io::Result<Buffer> {
        // HTTP has no way to ask for no bytes.
        if read.len == 0 {
            return Ok(Buffer::default());
        }
        let least = BYTES_IN_FLIGHT / REQUESTS_IN_FLIGHT;
        let share = read.len.clamp(least.into(), BYTES_IN_FLIGHT.into()) as u32;
        let client = self.remote.client()?;
        let _share = client.in_flight.acquire_many(share).await.map_err(io::Error::other)?;
        let request = client.store.get_range(&self.path, read.offset..read.end());
        let bytes = self.remote.checked(request.await)?;
        if bytes.len() as u64 != read.len {
            return Err(io::ErrorKind::UnexpectedEof.into());
        }
        Ok(bytes.into())
    }
}

fn kind_of(error: &object_store::Error) -> io::ErrorKind {
    use object_store::Error::*;
    match error {
        NotFound { .. } => io::ErrorKind::NotFound,
        AlreadyExists { .. } => io::ErrorKind::AlreadyExists,
        PermissionDenied { .. } | Unauthenticated { .. } => io::ErrorKind::PermissionDenied,
        NotSupported { .. } | NotImplemented { .. } => io::ErrorKind::Unsupported,
        _ => io::ErrorKind::Other,
    }
}
