//! Warm reads into memory that each thread uses again and again.
//!
//! Fresh memory costs a page fault for every 4 KiB, which is several times the cost of the read.

use std::cell::Cell;
use std::io;
use std::mem::MaybeUninit;
use std::sync::Arc;

use arrow_buffer::Buffer;
use pennon_format::{ByteRange, Fetched};

use super::file::{Descriptor, LocalFile, Wait};
use crate::IoStats;
use crate::coalesce::{Coalescing, ReadPlan};

/// A byte's address equals its position in the file modulo this, so what is aligned there is here.
const ALIGNMENT: usize = 64;
/// An idle thread keeps no more than this.
const IDLE_BYTES: usize = 32 << 20;

thread_local!(static IDLE: Cell<Option<Box<Memory>>> = const { Cell::new(None) });

#[derive(Default)]
struct Memory {
    bytes: Box<[MaybeUninit<u8>]>,
    plan: ReadPlan,
    /// Where each read of the plan went.
    places: Vec<Place>,
}

enum Place {
    At(usize),
    Own(Buffer),
}

/// The calling thread's memory, for reads of one file. Dropping it gives the memory back.
pub(crate) struct Scratch {
    memory: Option<Box<Memory>>,
    descriptor: Option<Arc<Descriptor>>,
}

impl Scratch {
    pub(crate) fn borrow() -> Self {
        Self { memory: IDLE.try_with(Cell::take).ok().flatten(), descriptor: None }
    }

    /// Hands the bytes of `ranges` to `consume`, or gives `None` if getting them would mean waiting.
    pub(crate) fn read_warm<R>(
        &mut self,
        file: &Arc<LocalFile>,
        ranges: &[ByteRange],
        stats: &mut IoStats,
        consume: impl FnOnce(&[Fetched<'_>]) -> R,
    ) -> io::Result<Option<R>> {
        let descriptor = match &mut self.descriptor {
            Some(descriptor) => descriptor,
            none => none.insert(file.descriptor()?),
        };
        let memory = self.memory.get_or_insert_default();
        memory.plan.fill(ranges, Coalescing::LOCAL);
        let result = match memory.read(descriptor) {
            Ok(()) => {
                stats.reads += memory.plan.reads.len() as u64;
                stats.bytes_read += memory.plan.bytes();
                let part = |index| memory.part(index, &ranges[index]);
                Ok(Some(match ranges.len() {
                    1 => consume(&[part(0)]),
                    count => consume(&(0..count).map(part).collect::<Vec<_>>()),
                }))
            }
            Err(error) if error.kind() == io::ErrorKind::WouldBlock => Ok(None),
            Err(error) => Err(error),
        };
        memory.places.clear();
        result
    }
}

impl Memory {
    fn read(&mut self, descriptor: &Descriptor) -> io::Result<()> {
        self.places.clear();
        let borrowed = self.plan.reads.iter().filter(|read| !read.keep);
        let room = borrowed
            .fold(0u64, |sum, read| sum.saturating_add(read.len).saturating_add(ALIGNMENT as u64));
        if room > self.bytes.len() as u64 {
            self.grow(usize::try_from(room).map_err(|_| io::ErrorKind::OutOfMemory)?)?;
        }
        let mut next = 0;
        for read in &self.plan.reads {
            if read.keep {
                self.places.push(Place::Own(descriptor.read_owned(read, Wait::No)?));
                continue;
            }
            let address = self.bytes.as_ptr().addr() + next;
            let start = next + (read.offset as usize).wrapping_sub(address) % ALIGNMENT;
            next = start + read.len as usize;
            descriptor.fill(&mut self.bytes[start..next], read.offset, Wait::No)?;
            self.places.push(Place::At(start));
        }
        Ok(())
    }

    #[cold]
    fn grow(&mut self, room: usize) -> io::Result<()> {
        self.bytes = Box::default();
        let len = if room < IDLE_BYTES { room.next_power_of_two().max(1 << 20) } else { room };
        let mut bytes = Vec::new();
        bytes.try_reserve_exact(len).map_err(|_| io::ErrorKind::OutOfMemory)?;
        // SAFETY: there is room for `len` elements, and `MaybeUninit` needs no initialising.
        unsafe { bytes.set_len(len) };
        self.bytes = bytes.into_boxed_slice();
        Ok(())
    }

    /// The bytes of the planned range number `index`, after a successful `read`.
    fn part(&self, index: usize, range: &ByteRange) -> Fetched<'_> {
        if range.len == 0 {
            return Fetched::Borrowed(&[]);
        }
        let read = self.plan.read_of[index];
        match &self.places[read] {
            Place::Own(buffer) => Fetched::Shared(buffer.clone()),
            Place::At(start) => {
                let read = &self.plan.reads[read];
                // SAFETY: a read has a place only once `fill` has initialised all its bytes there.
                let bytes = unsafe { self.bytes[*start..][..read.len as usize].assume_init_ref() };
                let skipped = (range.offset - read.offset) as usize;
                Fetched::Borrowed(&bytes[skipped..][..range.len as usize])
            }
        }
    }
}

impl Drop for Scratch {
    fn drop(&mut self) {
        let modest = |memory: &Memory| {
            let plan =
                memory.plan.read_of.capacity() * (size_of::<ByteRange>() + size_of::<Place>());
            memory.bytes.len().max(plan) <= IDLE_BYTES
        };
        if let Some(memory) = self.memory.take().filter(|memory| modest(memory)) {
            // A thread that is ending has nowhere to keep it.
            let _ = IDLE.try_with(|idle| idle.set(Some(memory)));
        }
    }
}
