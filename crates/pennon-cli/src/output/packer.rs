//! Compresses a whole file as it is written.

use std::io::{self, Write};

use flate2::write::GzEncoder;

use crate::format::Compression;

pub(crate) enum Packer<W: Write> {
    Plain(W),
    Gzip(GzEncoder<Latch<W>>),
    Zstd(zstd::Encoder<'static, W>),
}

/// Refuses writes once it is shut. A gzip encoder that is dropped ends its stream, which would
/// make the output of a failed export look whole.
pub(crate) struct Latch<W>(Option<W>);

impl<W: Write> Packer<W> {
    pub fn new(out: W, compression: Option<Compression>) -> io::Result<Self> {
        Ok(match compression {
            None => Self::Plain(out),
            Some(Compression::Gzip) => {
                Self::Gzip(GzEncoder::new(Latch(Some(out)), Default::default()))
            }
            Some(Compression::Zstd) => {
                let mut encoder = zstd::Encoder::new(out, zstd::DEFAULT_COMPRESSION_LEVEL)?;
                encoder.include_checksum(true)?;
                Self::Zstd(encoder)
            }
        })
    }

    /// Ends the stream, and flushes.
    pub fn finish(mut self) -> io::Result<()> {
        match &mut self {
            Self::Plain(out) => out.flush(),
            Self::Gzip(encoder) => encoder.try_finish().and_then(|()| encoder.get_mut().flush()),
            Self::Zstd(encoder) => encoder.do_finish().and_then(|()| encoder.get_mut().flush()),
        }
    }

    fn inner(&mut self) -> &mut dyn Write {
        match self {
            Self::Plain(out) => out,
            Self::Gzip(encoder) => encoder,
            Self::Zstd(encoder) => encoder,
        }
    }
}

impl<W: Write> Drop for Packer<W> {
    fn drop(&mut self) {
        if let Self::Gzip(encoder) = self {
            encoder.get_mut().0 = None;
        }
    }
}

impl<W: Write> Write for Packer<W> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.inner().write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        self.inner().flush()
    }
}

impl<W: Write> Write for Latch<W> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.0.as_mut().ok_or(io::ErrorKind::NotConnected)?.write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        self.0.as_mut().map_or(Ok(()), Write::flush)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_stream_that_was_not_finished_does_not_look_whole() {
        let mut packed = Vec::new();
        let mut packer = Packer::new(&mut packed, Some(Compression::Gzip)).unwrap();
        packer.write_all(b"a,b\n").and_then(|()| packer.flush()).unwrap();
        drop(packer);
        assert!(io::read_to_string(flate2::read::GzDecoder::new(&*packed)).is_err());
    }
}
