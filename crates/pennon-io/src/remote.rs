//! Every call that pennon makes to an object store.

use std::collections::VecDeque;
use std::io;
use std::sync::Arc;

use arrow_buffer::Buffer;
use bytes::Bytes;
use futures::{StreamExt, TryStreamExt, stream};
use object_store::path::Path;
use object_store::{MultipartUpload, ObjectStore, ObjectStoreExt, PutMode, PutPayloadMut};
use pennon_format::ByteRange;
use tokio::runtime::Handle;
use tokio::sync::Semaphore;
use tokio::task::JoinHandle;

use crate::Listed;

/// The bytes that one store may have asked for and not yet got.
const BYTES_IN_FLIGHT: u32 = 256 << 20;
/// The requests that one store may have under way, however small they are.
const REQUESTS_IN_FLIGHT: u32 = 128;
/// Some stores want parts of equal size, and S3 takes 10,000 of them: 156 GiB a file.
const PART_BYTES: usize = 16 << 20;
const PARTS_IN_FLIGHT: usize = 4;

#[derive(Clone, Debug)]
pub(crate) struct Remote {
    pub(crate) store: Arc<dyn ObjectStore>,
    in_flight: Arc<Semaphore>,
}

impl Remote {
    pub(crate) fn new(store: Arc<dyn ObjectStore>) -> Self {
        Self { store, in_flight: Arc::new(Semaphore::new(BYTES_IN_FLIGHT as usize)) }
    }

    pub(crate) async fn list(&self, folder: &Path) -> io::Result<Vec<String>> {
        let listed = self.store.list_with_delimiter(Some(folder)).await.map_err(to_io)?;
        Ok(listed
            .objects
            .iter()
            .filter_map(|file| file.location.filename().map(Into::into))
            .collect())
    }

    /// The files below a folder, with paths from it.
    pub(crate) async fn walk(&self, folder: &Path) -> io::Result<Vec<Listed>> {
        let describe = |file: object_store::ObjectMeta| {
            let below = file.location.prefix_match(folder).map(Path::from_iter);
            let (size, modified) = (file.size, file.last_modified.into());
            let listed = below.map(|path| Listed { path: path.into(), size, modified });
            std::future::ready(Ok(listed))
        };
        self.store.list(Some(folder)).try_filter_map(describe).try_collect().await.map_err(to_io)
    }

    pub(crate) async fn size(&self, path: &Path) -> io::Result<u64> {
        Ok(self.store.head(path).await.map_err(to_io)?.size)
    }

    pub(crate) async fn read(&self, path: &Path) -> io::Result<Bytes> {
        self.store.get(path).await.map_err(to_io)?.bytes().await.map_err(to_io)
    }

    pub(crate) async fn put(&self, path: &Path, bytes: Bytes, mode: PutMode) -> io::Result<()> {
        self.store.put_opts(path, bytes.into(), mode.into()).await.map(drop).map_err(to_io)
    }

    pub(crate) async fn delete(&self, path: &Path) -> io::Result<()> {
        self.store.delete(path).await.map_err(to_io)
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

    async fn read_one(&self, read: ByteRange) -> io::Result<Buffer> {
        let least = BYTES_IN_FLIGHT / REQUESTS_IN_FLIGHT;
        let share = read.len.clamp(least.into(), BYTES_IN_FLIGHT.into()) as u32;
        let _share = self.remote.in_flight.acquire_many(share).await.map_err(io::Error::other)?;
        let request = self.remote.store.get_range(&self.path, read.offset..read.end());
        let bytes = request.await.map_err(to_io)?;
        if bytes.len() as u64 != read.len {
            return Err(io::ErrorKind::UnexpectedEof.into());
        }
        Ok(bytes.into())
    }
}

/// A file on its way to a store: one put if it is small, else parts. Its methods block.
#[derive(Debug)]
pub(crate) struct Upload {
    file: RemoteFile,
    runtime: Handle,
    part: PutPayloadMut,
    multipart: Option<Box<dyn MultipartUpload>>,
    sending: VecDeque<JoinHandle<object_store::Result<()>>>,
}

impl Upload {
    pub(crate) fn new(file: RemoteFile) -> io::Result<Self> {
        let runtime = Handle::try_current().map_err(io::Error::other)?;
        Ok(Self {
            file,
            runtime,
            part: Self::new_part(),
            multipart: None,
            sending: VecDeque::new(),
        })
    }

    fn new_part() -> PutPayloadMut {
        PutPayloadMut::new().with_block_size(256 << 10)
    }

    pub(crate) fn write_all(&mut self, mut bytes: &[u8]) -> io::Result<()> {
        while !bytes.is_empty() {
            if self.part.content_length() == PART_BYTES {
                self.send_part()?;
            }
            let (now, later) =
                bytes.split_at(bytes.len().min(PART_BYTES - self.part.content_length()));
            self.part.extend_from_slice(now);
            bytes = later;
        }
        Ok(())
    }

    fn send_part(&mut self) -> io::Result<()> {
        self.wait_until(PARTS_IN_FLIGHT - 1)?;
        let multipart = match &mut self.multipart {
            Some(multipart) => multipart,
            none => {
                let started = self.file.remote.store.put_multipart(&self.file.path);
                none.insert(self.runtime.block_on(started).map_err(to_io)?)
            }
        };
        let part = std::mem::replace(&mut self.part, Self::new_part());
        self.sending.push_back(self.runtime.spawn(multipart.put_part(part.freeze())));
        Ok(())
    }

    fn wait_until(&mut self, sending: usize) -> io::Result<()> {
        while self.sending.len() > sending
            && let Some(oldest) = self.sending.pop_front()
        {
            self.runtime.block_on(oldest)?.map_err(to_io)?;
        }
        Ok(())
    }

    pub(crate) fn finish(mut self) -> io::Result<()> {
        if self.multipart.is_some() {
            self.send_part()?;
            self.wait_until(0)?;
        }
        let whole = std::mem::take(&mut self.part).freeze();
        match &mut self.multipart {
            Some(multipart) => self.runtime.block_on(multipart.complete()),
            None => self.runtime.block_on(self.file.remote.store.put(&self.file.path, whole)),
        }
        .map_err(to_io)?;
        self.multipart = None;
        Ok(())
    }
}

impl Drop for Upload {
    fn drop(&mut self) {
        self.sending.iter().for_each(JoinHandle::abort);
        if let Some(mut multipart) = self.multipart.take() {
            self.runtime.spawn(async move { multipart.abort().await });
        }
    }
}

fn to_io(error: object_store::Error) -> io::Error {
    use object_store::Error::*;
    let kind = match &error {
        NotFound { .. } => io::ErrorKind::NotFound,
        AlreadyExists { .. } => io::ErrorKind::AlreadyExists,
        PermissionDenied { .. } | Unauthenticated { .. } => io::ErrorKind::PermissionDenied,
        NotSupported { .. } | NotImplemented { .. } => io::ErrorKind::Unsupported,
        _ => io::ErrorKind::Other,
    };
    io::Error::new(kind, error)
}
