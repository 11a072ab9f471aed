//! Standard output, as a place for rows.

use std::io::{self, IsTerminal, Write};

use crate::interrupt;
use crate::progress::Meter;

/// Keeps a meter out of the way of the rows, and Ctrl-C working while their reader stalls.
pub(crate) struct Stdout {
    /// Shown throughout for a file, until the first rows for a terminal, and not at all for a
    /// pipe, whose reader may be using the terminal.
    meter: Option<Meter>,
    is_file: bool,
}

impl Stdout {
    pub fn new(meter: Meter) -> Self {
        let is_file = std::fs::metadata("/dev/stdout").is_ok_and(|found| found.is_file());
        Self { meter: (is_file || io::stdout().is_terminal()).then_some(meter), is_file }
    }
}

impl Write for Stdout {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        if self.is_file {
            interrupt::leaves("the output is incomplete".into());
        } else {
            drop(self.meter.take());
            interrupt::at_once();
        }
        io::stdout().write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        io::stdout().flush()
    }
}
