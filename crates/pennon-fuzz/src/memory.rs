//! Turns a huge allocation into a crash, which a fuzzer notices even if the memory is never used.

use std::alloc::{GlobalAlloc, Layout, System};

/// No input has more than a few hundred kilobytes.
const MOST_BYTES: usize = 640 << 20;

struct Bounded;

#[global_allocator]
static ALLOCATOR: Bounded = Bounded;

// SAFETY: each call goes to the system's allocator unchanged, or fails as any allocation may.
unsafe impl GlobalAlloc for Bounded {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        check(layout.size());
        // SAFETY: the caller's promises are passed on.
        unsafe { System.alloc(layout) }
    }

    unsafe fn alloc_zeroed(&self, layout: Layout) -> *mut u8 {
        check(layout.size());
        // SAFETY: the caller's promises are passed on.
        unsafe { System.alloc_zeroed(layout) }
    }

    unsafe fn realloc(&self, old: *mut u8, layout: Layout, size: usize) -> *mut u8 {
        check(size);
        // SAFETY: the caller's promises are passed on.
        unsafe { System.realloc(old, layout, size) }
    }

    unsafe fn dealloc(&self, old: *mut u8, layout: Layout) {
        // SAFETY: the caller's promises are passed on.
        unsafe { System.dealloc(old, layout) }
    }
}

fn check(size: usize) {
    if size > MOST_BYTES {
        eprintln!("an allocation of {size} bytes\n{}", std::backtrace::Backtrace::force_capture());
        std::process::abort();
    }
}
