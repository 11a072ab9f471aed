//! CRC-32C, the one checksum that pennon writes.

use crc_fast::{CrcAlgorithm, Digest};

/// The CRC-32C (Castagnoli) of `bytes`.
#[inline]
pub fn crc32c(bytes: &[u8]) -> u32 {
    crc_fast::crc32_iscsi(bytes)
}

/// The CRC-32C of `parts` laid end to end.
pub fn crc32c_of(parts: &[&[u8]]) -> u32 {
    let mut digest = Digest::new(CrcAlgorithm::Crc32Iscsi);
    parts.iter().for_each(|part| digest.update(part));
    digest.finalize() as u32
}

/// Returns [`Error::Corrupt`](crate::Error::Corrupt) with the formatted message unless the
/// condition, a comparison of checksums, holds.
#[macro_export]
macro_rules! ensure_checksum {
    ($condition:expr, $($message:tt)+) => {
        $crate::ensure_intact!($condition || $crate::probe::ignores_checksums(), $($message)+)
    };
}

/// Lets a fuzzer reach the parsers behind the checksums.
pub mod probe {
    use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

    static IGNORES: AtomicBool = AtomicBool::new(false);

    /// From now on no checksum fails in this process.
    #[cfg(feature = "probe")]
    pub fn ignore_checksums() {
        IGNORES.store(true, Relaxed);
    }

    /// Never, without the `probe` feature.
    pub fn ignores_checksums() -> bool {
        cfg!(feature = "probe") && IGNORES.load(Relaxed)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn gives_the_published_check_value() {
        assert_eq!(crc32c(b"123456789"), 0xe306_9283);
        assert_eq!(crc32c_of(&[b"1234", b"", b"56789"]), 0xe306_9283);
    }
}
